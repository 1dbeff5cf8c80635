"""The compiled loops of the tree search. They share a file because Numba's cache watches only one.

Each game has a tree. A round takes every tree down to an untried step (`descend`), has the simulator make
those steps, adds the results (`grow`), has them estimated, and passes the estimates up (`settle`).
"""

import math
from typing import Any

import numpy as np
from numba import njit

compiled = njit(cache=True, nogil=True, error_model="numpy")
inlined = njit(inline="always", error_model="numpy")


def _record(ints: str, floats: str) -> np.dtype:
    return np.dtype([(name, "i4") for name in ints.split()] + [(name, "f4") for name in floats.split()])


# `node` and `edge` are where the present simulation stands; `low` and `high` bound the returns seen.
TREE = _record("nodes edges simulations node edge", "low high")
# A node's edges are `count` from `first`. The outcomes of one edge are linked by `sibling`, and each has
# come up `draws` times. `value` is the mean return of the seat in `turn`, and `estimate` its first.
NODE = _record("parent edge first count turn visits sibling draws is_proven", "value estimate")
# `value` is the mean return of the seat that takes the edge, or the exact one once it is proven.
EDGE = _record("action visits child outcomes by_chance is_proven", "prior value")
RULE = _record("branch budget is_decisive", "exploration discount")
REWARD, EXACT = range(2)  # a node's `returns`: paid on the way in, and still to come if it is proven
UCT, PUCT, HALVING = range(3)
NONE = -1
UNTRIED_PENALTY = 0.1  # PUCT takes an untried edge to be this much worse than its node, in spans of return
VISIT_OFFSET, VALUE_SCALE = 50.0, 0.3  # how far Gumbel's rule trusts values over the prior


@inlined
def _is_worth_a_visit(node: Any, edge: Any) -> bool:
    """A proven edge still weighs in its node's value, but nothing needs the root's."""
    return node.parent != NONE or not edge.is_proven


@inlined
def _uct(tree: Any, node: Any, edges: Any, rule: Any, luck: float) -> int:
    """Each edge once, from a random one on, and then the best upper bound."""
    best, best_score, start = node.first, -math.inf, int(luck * node.count)
    reach = rule.exploration * (tree.high - tree.low + 1e-9) * math.sqrt(math.log(node.visits))
    for i in range(start, start + node.count):
        at = node.first + (i if i < node.count else i - node.count)
        edge = edges[at]
        if edge.visits == 0:
            return at
        score = edge.value if edge.is_proven else edge.value + reach / math.sqrt(edge.visits)
        if score > best_score and _is_worth_a_visit(node, edge):
            best, best_score = at, score
    return best


@inlined
def _puct(tree: Any, node: Any, edges: Any, rule: Any) -> int:
    best, best_score, span = node.first, -math.inf, tree.high - tree.low + 1e-9
    reach, untried = rule.exploration * span * math.sqrt(node.visits), node.value - UNTRIED_PENALTY * span
    for at in range(node.first, node.first + node.count):
        edge = edges[at]
        score = edge.value if edge.visits else untried
        if not edge.is_proven:
            score += reach * edge.prior / (1 + edge.visits)
        elif rule.is_decisive and score < 0:
            score -= span  # anything is better than a sure loss
        if score > best_score and _is_worth_a_visit(node, edge):
            best, best_score = at, score
    return best


@inlined
def _halving(tree: Any, root: Any, edges: Any, noise: Any, schedule: Any) -> int:
    """Gumbel's sequential halving: the best of the edges that have had the visits which are now due."""
    due, most = schedule[min(root.count, len(schedule) - 1), tree.simulations], 0
    for at in range(root.count):
        most = max(most, edges[at].visits)
    trust = (VISIT_OFFSET + most) * VALUE_SCALE / (tree.high - tree.low + 1e-9)
    best, best_score = 0, -math.inf
    for at in range(root.count):
        edge = edges[at]
        score = noise[edge.action] + math.log(edge.prior + 1e-30) + trust * edge.value
        if edge.visits == due and score > best_score:
            best, best_score = at, score
    return best


@inlined
def _known_outcome(edge: Any, nodes: Any, luck: float) -> int:
    """The child to go on to, or NONE to step again. Chance gets more outcomes as its visits grow."""
    if not edge.by_chance:
        return edge.child
    if edge.outcomes**2 <= 4 * edge.visits:
        return NONE
    total, child = 0, edge.child
    while child != NONE:
        total, child = total + nodes[child].draws, nodes[child].sibling
    left, child = int(luck * total), edge.child
    while left >= nodes[child].draws:
        left, child = left - nodes[child].draws, nodes[child].sibling
    return child


@inlined
def _back_up(tree: Any, nodes: Any, edges: Any, returns: Any, rule: Any, at: int, values: Any) -> None:
    """Passes `values`, by seat, from a node to the root, and with them whatever has been proven."""
    while True:
        node = nodes[at]
        node.visits += 1
        node.value += (values[node.turn] - node.value) / node.visits
        if node.parent == NONE:
            return
        edge, parent = edges[node.edge], nodes[node.parent]
        for seat in range(len(values)):
            values[seat] = returns[at, REWARD, seat] + rule.discount * values[seat]
        value = values[parent.turn]
        tree.low, tree.high = min(tree.low, value), max(tree.high, value)
        edge.visits += 1
        edge.value += (value - edge.value) / edge.visits
        if node.is_proven and not edge.by_chance:
            edge.is_proven, edge.value = True, value
            best, all_proven = node.edge, True
            for other in range(parent.first, parent.first + parent.count):
                if not edges[other].is_proven:
                    all_proven = False
                elif edges[other].value > edges[best].value:
                    best = other
            if all_proven or (rule.is_decisive and value > 0):
                parent.is_proven, child = True, edges[best].child
                for seat in range(len(values)):
                    values[seat] = returns[child, REWARD, seat] + rule.discount * returns[child, EXACT, seat]
                    returns[node.parent, EXACT, seat] = values[seat]
        at = node.parent


@compiled
def descend(
    trees: Any, all_nodes: Any, all_edges: Any, all_returns: Any, all_states: Any, rules: Any,
    noise: Any, schedule: Any, luck: Any, games: Any, states: Any, actions: Any,
) -> int:  # fmt: skip
    """Fills in a game, state and action for each tree with simulations left, and says how many there are."""
    rule, count, values = rules[0], 0, np.empty(all_returns.shape[3])
    for game in range(len(trees)):
        tree, nodes, edges, returns = trees[game], all_nodes[game], all_edges[game], all_returns[game]
        chance = luck[game]
        while tree.simulations < rule.budget and not nodes[0].is_proven:
            node = nodes[tree.node]
            if node.is_proven:
                for seat in range(len(values)):
                    values[seat] = returns[tree.node, EXACT, seat]
                _back_up(tree, nodes, edges, returns, rule, tree.node, values)
                tree.simulations, tree.node = tree.simulations + 1, 0
                continue
            chance = (chance * 9821.0 + 0.211327) % 1.0  # enough to break ties and to pick known outcomes
            if rule.branch == UCT:
                tree.edge = _uct(tree, node, edges, rule, chance)
            elif rule.branch == HALVING and tree.node == 0:
                tree.edge = _halving(tree, node, edges, noise[game], schedule)
            else:
                tree.edge = _puct(tree, node, edges, rule)
            child = _known_outcome(edges[tree.edge], nodes, chance)
            if child == NONE:
                games[count], actions[count] = game, edges[tree.edge].action
                for word in range(states.shape[1]):
                    states[count, word] = all_states[game, tree.node, word]
                count += 1
                break
            tree.node = child
    return count


@inlined
def _is_same(left: Any, right: Any) -> bool:
    at = 0
    while at < len(left) and left[at] == right[at]:
        at += 1
    return at == len(left)


@compiled
def grow(
    trees: Any, all_nodes: Any, all_edges: Any, all_returns: Any, all_states: Any, games: Any,
    states: Any, drew: Any, masks: Any, turn: Any, rewards: Any, ended: Any, leaves: Any,
) -> int:  # fmt: skip
    """Adds a node for each new state. Fills in the rows that need an estimate, and says how many."""
    count = 0
    for row, game in enumerate(games):
        tree, nodes, edges, returns = trees[game], all_nodes[game], all_edges[game], all_returns[game]
        at, sibling = tree.nodes, NONE
        if at > 0:
            edge = edges[tree.edge]
            known = sibling = edge.child
            while known != NONE and not (
                _is_same(all_states[game, known], states[row])
                and _is_same(returns[known, REWARD], rewards[row])
            ):
                known = nodes[known].sibling
            if known != NONE:
                nodes[known].draws += 1
                tree.node = known
                continue
            edge.child, edge.outcomes, edge.by_chance = at, edge.outcomes + 1, drew[row]
        node = nodes[at]
        node.parent, node.edge, node.sibling = tree.node if at else NONE, tree.edge, sibling
        node.turn, node.is_proven, node.visits, node.draws = turn[row], ended[row], 0, 1
        node.first, node.value, node.estimate = tree.edges, 0.0, 0.0
        for word in range(states.shape[1]):
            all_states[game, at, word] = states[row, word]
        for seat in range(rewards.shape[1]):
            returns[at, REWARD, seat], returns[at, EXACT, seat] = rewards[row, seat], 0.0
        for action in range(0 if ended[row] else masks.shape[2]):
            if masks[row, turn[row], action]:
                new = edges[tree.edges]
                new.action, new.child, new.visits, new.outcomes = action, NONE, 0, 0
                new.by_chance, new.is_proven, new.value, new.prior = False, False, 0.0, 1.0
                tree.edges += 1
        node.count, tree.node, tree.nodes = tree.edges - node.first, at, at + 1
        if not ended[row]:
            leaves[count], count = row, count + 1
    return count


@compiled
def settle(
    trees: Any,
    all_nodes: Any,
    all_edges: Any,
    all_returns: Any,
    rules: Any,
    games: Any,
    logits: Any,
    values: Any,
) -> None:
    """Gives each new leaf its priors, if there are `logits`, and passes its values up."""
    for row, game in enumerate(games):
        tree, nodes, edges = trees[game], all_nodes[game], all_edges[game]
        node = nodes[tree.node]
        if len(logits):
            top, total = -math.inf, 0.0
            for at in range(node.first, node.first + node.count):
                top = max(top, logits[row, edges[at].action])
            for at in range(node.first, node.first + node.count):
                edges[at].prior = math.exp(logits[row, edges[at].action] - top)
                total += edges[at].prior
            for at in range(node.first, node.first + node.count):
                edges[at].prior /= total
        node.estimate = values[row, node.turn]
        _back_up(tree, nodes, edges, all_returns[game], rules[0], tree.node, values[row])
        tree.simulations, tree.node = tree.simulations + (tree.node > 0), 0
