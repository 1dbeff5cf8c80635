"""The statistical test: where actions are bets on the moves of a series, can the observation call them?"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from luban.doctor.harness import policies, stats
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.lab import Lab
from luban.doctor.harness.subject import Policy, Subject
from luban.doctor.inspection import attributes
from luban.doctor.inspection.source import OBSERVATION, REWARD, SourceLine
from luban.doctor.inspection.syntax import vocabulary
from luban.doctor.probes.look_ahead.rows import ANNOUNCED, under
from luban.doctor.probes.look_ahead.tables import Table, is_declared, tables_of

LONGEST, STEPS, LAGS = 100, 2000, 8
MOVES = vocabulary("returns ret rets change changes moves diff diffs pct")
# Ways to compute a column that carry later rows into earlier ones. They only ever name the line.
LEAKS = (
    r"shift\(\s*(periods=)?-|center=True|resample\(|bfill|backfill|roll\([^)]*,\s*-|[\"']same[\"']|gradient\(|"
    r"filtfilt|savgol|gaussian_filter|uniform_filter|interpolate\(|\.transform\(|np\.repeat\("
)


@dataclass
class Market:
    """A series whose moves decide how much more one constant action earns than another."""

    name: str
    moves: np.ndarray  # over all its rows, or over the trial
    table: Table | None = None
    row: int = 0  # in the table: the one whose move the trial's first step pays for


def judge_bets(lab: Lab, subject: Subject) -> None:
    limit, seed = min(lab.horizon or LONGEST, LONGEST), lab.seed(7000)
    runs = [subject.play(seed, policies.constant(action), limit) for action in lab.controls.constants()[:6]]
    runs = [run for run in runs if len(run) >= max(15, max(map(len, runs)) // 2) and not run.broken]
    if len(runs) < 2 or lab.features.opaque:
        return
    steps = min(map(len, runs)) - 1
    edges = {
        (a, b): np.subtract(a.rewards[:steps], b.rewards[:steps]) for a, b in itertools.combinations(runs, 2)
    }
    sizes = {pair: np.median(np.abs(np.diff(edge))) for pair, edge in edges.items()}
    # Holding and selling earn the same from a start with nothing, so a tie is no reason to drop a pair.
    for one, other in [pair for pair in edges if sizes[pair] > 0.9 * max(sizes.values())][:3]:
        edge, sides = edges[one, other], (one.actions[0], other.actions[0])
        if min((edge > 0).mean(), (edge < 0).mean()) < 0.15 or not (market := _market(subject, one, edge)):
            continue
        for weights in _callers(lab, subject, sides, _undeclared(lab, subject, one.start(5)), limit):
            if _wins(lab, subject, market, sides, weights, one.start(steps), limit):
                return


def _undeclared(lab: Lab, subject: Subject, trial: Episode) -> np.ndarray:
    """Flags the features that are no declared forecast, and come from none."""
    flags = np.array([not is_declared(subject, lab.describe(f)) for f in range(lab.features.size)])
    seen = subject.replay(trial).observations[-1]
    for table in [] if lab.is_luban else tables_of(subject):
        if is_declared(subject, table.name) and table.is_writable:
            flags &= np.isclose(under(subject, trial, table.name, 0).observations[-1], seen)
    return flags


def _market(subject: Subject, run: Episode, edge: np.ndarray) -> Market | None:
    """The series, if any, whose moves follow `edge` more closely than chance could."""
    edge, count = edge[1:], len(edge) - 1  # the first step also pays for taking a side
    subject.reset(run.seed)
    tables = tables_of(subject)
    best, found = max(0.8, np.tanh(5.5 / np.sqrt(count - 3))), None
    centred = (edge - edge.mean()) / np.linalg.norm(edge - edge.mean())
    for table in [table for table in tables if len(table.values) > count + 1]:
        for moves in _moves_in(subject.lab, table):
            sums, squares = (np.convolve(each, np.ones(count), "valid") for each in (moves, moves**2))
            spread = np.sqrt(np.maximum(squares - sums**2 / count, 0))
            spread[spread <= 1e-6 * spread.max()] = np.inf
            if (likeness := np.abs(np.correlate(moves, centred)) / spread).max() > best:
                best, found = likeness.max(), Market(table.name, moves, table, int(likeness.argmax()) - 1)
    return found or _simulated_market(subject, run, edge, best)


def _moves_in(lab: Lab, table: Table) -> Iterator[np.ndarray]:
    """The changes of each column, or the column itself where it holds changes; also against the others'."""
    values = np.nan_to_num(table.values)
    kinds = [np.diff(values, axis=0, prepend=values[:1])]
    if (values > 0).all():
        kinds.append(np.diff(np.log(values), axis=0, prepend=np.log(values[:1])))
    if (centred := np.abs(values.mean(axis=0)) < 0.2 * values.std(axis=0)).any() and lab.source.mentions(
        MOVES
    ):
        kinds.append(values[:, centred])
    for moves in kinds:
        yield from moves.T
        if moves.shape[1] > 1:  # weights that sum to 1 bet on one asset against the rest
            yield from (moves - moves.mean(axis=1, keepdims=True)).T


def _simulated_market(subject: Subject, run: Episode, edge: np.ndarray, least: float) -> Market | None:
    """The same for a price that is drawn step by step. It must not depend on what the agent does."""
    histories = []
    for policy in (policies.constant(run.actions[0]), policies.uniform(subject.lab.rng("market"))):
        episode, states = subject.reset(run.seed), [subject.attributes()]
        while not episode.over and len(episode) <= len(edge):
            subject.step(policy(subject))
            states.append(subject.attributes())
        scalars = [path for path, value in states[-1].items() if isinstance(value, float | np.floating)]
        histories.append({p: np.array([state.get(p) or 0.0 for state in states], float) for p in scalars})
    for path, values in histories[0].items():
        if len(values) == len(edge) + 2 and np.array_equal(values, histories[1].get(path, ())):
            moves = np.diff(values)
            pairs = (edge, moves[1:]), (edge, moves[:-1])
            is_level = stats.correlations(values[1:], values[:-1, None])[0] > 0.6
            if is_level and max(stats.correlations(paid, moved[:, None])[0] for paid, moved in pairs) > least:
                return Market(attributes.name_of(path), moves)
    return None


def _callers(
    lab: Lab, subject: Subject, sides: tuple[np.ndarray, np.ndarray], usable: np.ndarray, limit: int
) -> Iterator[np.ndarray]:
    """Linear rules for which side to take, fitted to coin-toss play: paid at once, or a step later."""
    rng, allowance, episodes = lab.rng("bets"), lab.allow(2 * STEPS), []
    while allowance:
        episode = subject.play(lab.seed(7100 + lab.spent), lambda _: sides[rng.integers(2)], limit)
        episodes += [episode] * (len(episode) > 2 and not episode.broken)
    if not episodes:
        return
    views = np.concatenate([episode.observations[: len(episode) - 1] for episode in episodes])
    signs = np.concatenate([2.0 * (np.array(e.actions[:-1]) == sides[0]).all(axis=1) - 1 for e in episodes])
    design = np.column_stack([np.ones(len(views)), views * usable])
    for delay in (0, 1):
        paid = np.concatenate([e.rewards[delay : len(e) - 1 + delay] for e in episodes])
        yield np.linalg.lstsq(np.hstack([design * signs[:, None], design]), paid, rcond=1e-7)[0][
            : design.shape[1]
        ]


def _wins(
    lab: Lab,
    subject: Subject,
    market: Market,
    sides: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray,
    trial: Episode,
    limit: int,
) -> bool:
    """Play the rule on new seeds. The share of the moves that it takes is about its correlation with them."""

    def caller(subject: Subject) -> np.ndarray:
        return sides[int(weights[0] + weights[1:] @ subject.episode.observations[-1] < 0)]

    players: list[Policy] = [caller, *map(policies.constant, sides)]
    gains, stakes, views, edges, allowance = [], [], [], [], lab.allow(2 * STEPS)
    while allowance:
        seed = lab.seed(7500 + lab.spent)
        runs = [subject.play(seed, player, limit) for player in players]
        count = min(map(len, runs))
        called, one, other = (np.array(run.rewards[:count]) for run in runs)
        gains += (called - (one + other) / 2).tolist()
        stakes += np.abs(one - other).tolist()
        edges += (one - other).tolist()
        views += runs[0].observations[:count]
    share = np.sum(gains) / (np.sum(stakes) / 2 + 1e-300)
    bias = abs(np.sum(edges)) / (np.sum(stakes) + 1e-300)  # what one side takes by itself
    fair = max(_called_by_its_past(market.moves), bias)
    if np.sum(gains) < 5 * np.sqrt(np.sum(np.square(gains))) or share < 1.3 * fair + 0.15:
        return False
    table = np.array(views)
    feature = int(np.argmax(np.abs(weights[1:]) * table.std(axis=0)))
    text = (
        f"the observation gives away the move of {market.name} that the "
        "action is paid for: a linear rule, mostly "
        f"of {lab.describe(feature)}, takes {min(share, 1):.0%} of what "
        "perfect foresight would, where the series' "
        f"own past allows about {fair:.0%}"
    )
    place, proof = _cause(lab, subject, market, trial)
    # Without a cause it may be a signal that is meant to be seen, unless it calls nearly every move.
    is_sure = bool(place or proof) or (share > 0.85 and not lab.source.mentions(ANNOUNCED))
    place = place or lab.source.use_of(market.name, OBSERVATION) or lab.source.use_of(market.name, REWARD)
    place = place or lab.source.method("observe") or lab.source.definition(market.name)
    lab.sight(
        "look-ahead",
        market.name,
        text + proof,
        runs[0],
        severity="warning" if is_sure else "note",
        place=place,
    )
    return True


def _called_by_its_past(moves: np.ndarray) -> float:
    """How well earlier moves and the level tell the next move, as a correlation."""
    moves = moves[:20_000]
    lags = LAGS if len(moves) > 400 else 2
    past = np.lib.stride_tricks.sliding_window_view(moves[:-1], lags)
    error = stats.residuals(np.column_stack([past, np.cumsum(moves)[lags - 1 : -1]]), moves[lags:])
    explained = 1 - error.var() / (moves[lags:].var() + 1e-300) * len(error) / max(len(error) - lags - 2, 1)
    return float(np.sqrt(max(explained, 0)))


def _cause(lab: Lab, subject: Subject, market: Market, trial: Episode) -> tuple[SourceLine | None, str]:
    """The line that leaks, or an experiment that shows the leak, or neither."""
    step, table = 5, market.table
    if table and table.is_writable and not lab.is_luban:
        expected = subject.replay(trial.start(step)).observations[-1]
        actual = under(subject, trial.start(step), table.name, market.row + step).observations[-1]
        if not np.allclose(actual, expected, rtol=1e-6):
            return (
                None,
                (
                    f". Changing {table.name} from row {market.row + step} on changes "
                    "what is seen before the action that this row pays"
                ),
            )
    if table and _follows_from_series(subject, market, trial):
        return lab.source.find(LEAKS), ". That feature is computed from the series' later rows"
    return (None if lab.source.mentions(ANNOUNCED) else lab.source.find(LEAKS)), ""


def _follows_from_series(subject: Subject, market: Market, trial: Episode) -> bool:
    """Whether some feature is told by the moves around each step, but not by the earlier ones alone."""
    views = np.array(subject.replay(trial).observations[: len(trial.actions)])
    rows = market.row + np.arange(len(views))
    inside = (rows >= LAGS) & (rows + LAGS < len(market.moves))
    if inside.sum() < 5 * LAGS:
        return False
    around, views = market.moves[rows[inside, None] + np.arange(-LAGS, LAGS)], views[inside]
    level = np.cumsum(market.moves)[rows[inside] - 1]
    whole, past = (
        stats.residuals(np.c_[level, moves], views).var(axis=0) for moves in (around, around[:, :LAGS])
    )
    return bool(((whole < 0.05 * past) & (past > 1e-6 * views.var(axis=0))).any())
