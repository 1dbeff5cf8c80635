"""Search and AlphaZero. The games need `pip install open-spiel`, whose C++ tree search is the opponent.

python benchmarks/search.py playouts [SIMULATIONS [GAMES]]
python benchmarks/search.py exam RUN OPENSPIEL_GAME [THEIR_SIMULATIONS [OUR_SIMULATIONS [GAMES]]]
python benchmarks/search.py worst RUN
python benchmarks/search.py instances RUN SIMULATIONS [INSTANCES]

`exam` with 0 simulations of ours plays the policy alone. The two games must number their actions alike.
"""

import sys
import time
from pathlib import Path

import numpy as np

import luban
from luban.training import runs

FOUR = f"{Path(__file__).parents[1]}/examples/twins/four.py:Four"


def their_search(game, simulations, seed):
    import pyspiel

    return pyspiel.MCTSBot(
        game, pyspiel.RandomRolloutEvaluator(1, seed), 2.0, simulations, 100, True, seed, False
    )


def match(target, name, policy, ours, theirs, count):
    """Our share of the points and its standard error. The first two moves are random, so the games differ."""
    import pyspiel

    game, rng, table = pyspiel.load_game(name), np.random.default_rng(0), luban.make_games(target, count)
    obs, info = table.reset(seed=0)
    states = [game.new_initial_state() for _ in range(count)]
    bots = [their_search(game, theirs, number) for number in range(count)]
    planner, seats = ours and luban.Planner(table, policy, ours, seed=0), np.arange(count) % 2
    while live := [number for number, state in enumerate(states) if not state.is_terminal()]:
        moves, is_opening = np.zeros(count, int), len(states[live[0]].history()) < 2
        own = [
            number for number in live if states[number].current_player() == seats[number] and not is_opening
        ]
        if own:
            at = own, seats[own]
            moves[own] = planner.decide(own) if planner else policy(obs[at], info["action_mask"][at])
        for number in live:
            state = states[number]
            if number not in own:
                moves[number] = rng.choice(state.legal_actions()) if is_opening else bots[number].step(state)
            state.apply_action(int(moves[number]))
        obs, _, ended, _, info = table.step(np.c_[moves, moves])
        assert ended.tolist() == [state.is_terminal() for state in states], "the two games' rules differ"
    points = np.array([(state.returns()[seat] + 1) / 2 for state, seat in zip(states, seats, strict=True)])
    return (
        f"{points.mean():.1%} of the points (standard error {points.std() / count**0.5:.1%}) in {count} games"
    )


def cpu_seconds(call):
    call()
    times = []
    for _ in range(5):
        started = time.process_time()
        call()
        times.append(time.process_time() - started)
    return np.median(times)


def playouts(simulations=1000, games=200):
    """Four in a row with random playouts: simulations in a CPU-second from the empty board, then a match."""
    import pyspiel

    game = pyspiel.load_game("connect_four")
    bot = their_search(game, simulations, 0)
    print(f"OpenSpiel: {simulations / cpu_seconds(lambda: bot.step(game.new_initial_state())):,.0f} a second")
    for count in (1, 64, 512):
        table = luban.make_games(FOUR, count)
        table.reset(seed=0)
        rate = count * simulations / cpu_seconds(luban.Planner(table, None, simulations, seed=0))
        print(f"Luban, {count} at once: {rate:,.0f} a second")
    print(match(FOUR, "connect_four", None, simulations, simulations, games))


def exam(run, name, theirs=1000, ours=0, games=100):
    print(match(runs.open_target(run, None, None), name, luban.load(run), ours, theirs, games))


def worst(run):
    """A small game: the policy's worst outcome from each seat, against every way to play the other."""
    policy, target = luban.load(run), runs.open_target(run, None, None)
    for seat in (0, 1):
        table, outcomes = luban.make_games(target, 1), []
        obs, info = table.reset(seed=0)
        live = np.arange(1)
        while len(live):
            at = live, info["turn"][live]
            tried = info["action_mask"][at] > 0
            own = np.arange(tried.shape[1]) == policy(obs[at], tried)[:, None]
            rows, moves = np.nonzero(np.where(at[1][:, None] == seat, own, tried))
            before, table = table.snapshot(live[rows]), luban.make_games(target, len(rows))
            table.restore(before)
            obs, _, ended, _, info = table.step(np.c_[moves, moves])
            outcomes += info["outcome"][ended, seat].tolist() if ended.any() else []
            live = np.flatnonzero(~ended)
        print(f"seat {seat}: at worst {min(outcomes):+d} in {len(outcomes):,} games")


def instances(run, simulations, count=200):
    """A problem of one seat, such as a tour: the policy alone and with search, on the same instances."""
    for search in (None, simulations):
        luban.evaluate(run, 1, search=search)
        started = time.process_time()
        result = luban.evaluate(run, count, search=search)
        each = (time.process_time() - started) / count
        print(f"search {search}: return {result.return_mean:.3f}, {1000 * each:.1f} CPU-ms an instance")


if __name__ == "__main__":
    command, *words = sys.argv[1:] or ["playouts"]
    {"playouts": playouts, "exam": exam, "worst": worst, "instances": instances}[command](
        *(int(word) if word.isdigit() else word for word in words)
    )
