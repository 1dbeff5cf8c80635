"""The MOBA ladder: Duel's speed, its bots, the shipped policy, and learning on the sub-tasks.

python benchmarks/moba.py [speed] [bots] [policy] [learning] [RUNG ...]

`policy` measures the shipped one. It was made by `luban train luban/Duel-v0`, which takes half an hour.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import print_table

import luban
from luban.envs.moba.duel import Duel

DUEL = "luban/Duel-v0"
SUB_TASKS = ["AimLead", "AimFlash", "AimAmmo", "LastHit", "Kite", "Tower"]
MATCHES = [
    ("easy", "random"),
    ("medium", "easy"),
    ("hard", "medium"),
    *[("hard", weak) for weak in ("easy", "random", "idle", "pusher")],
]


def speed():
    """Replays recorded mid-game play of `hard` against itself, so that only `step` is timed."""

    def row(count):
        games = luban.make_games(DUEL, count)
        games.reset(seed=0)
        for _ in range(1000):
            games.step(games.suggest("hard"))
        start, actions, units = games.snapshot(), [], []
        for _ in range(100):  # from the arrival of a wave
            actions.append(games.suggest("hard"))
            assert not games.step(actions[-1])[2].any()
            units.append(games.get("units.alive").sum(1))
        times = []
        for _ in range(7):
            games.restore(start)
            began = time.perf_counter()
            for action in actions:
                games.step(action)
            times.append(time.perf_counter() - began)
        rate = 2 * count * len(actions) / np.median(times)
        return (
            count,
            f"{np.mean(units):.1f}",
            f"{rate / 1e6:.2f}M",
            f"{games.batch.blueprint.record.dtype.itemsize:,}",
        )

    print_table(
        ["Games", "Live units", "Agent-steps/s, one core", "Bytes a game"], map(row, (1, 16, 64, 256, 1024))
    )


def play(first, second, count):
    """The last info of `count` games, and their lengths."""
    games = luban.make_games(DUEL, count)
    games.reset(seed=1)
    names, lengths, ended = np.array([[first, second]] * count, object), 0, np.zeros(count, bool)
    while not ended.all():
        lengths += ~ended
        _, _, terminated, truncated, info = games.step(games.suggest(names))
        ended = terminated | truncated
    return info, lengths


def bots():
    def row(first, second, count=200):
        info, lengths = play(first, second, count)
        shares = [f"{np.mean(info['outcome'][:, 0] == outcome):.1%}" for outcome in (1, 0, -1)]
        hits, missed = info["last_hits"][:, 0].sum(), info["missed_hits"][:, 0].sum()
        kills = "{:.1f} to {:.1f}".format(*info["kills"].mean(0))
        return (
            first,
            second,
            count,
            *shares,
            f"{lengths.mean() / 600:.1f}",
            kills,
            f"{hits / (hits + missed):.0%}",
        )

    mirrors = [(name, name, 400) for name in ("easy", "medium", "hard")]
    headings = [
        "Blue",
        "Red",
        "Games",
        "Blue wins",
        "Draws",
        "Red wins",
        "Minutes",
        "Kills",
        "Blue's last hits",
    ]
    print_table(headings, (row(*match) for match in MATCHES + mirrors))


def policy(count=500):
    """The shipped policy, from each seat in half of the games."""

    def row(bot):
        result = luban.evaluate(Duel.trained["champion"], count, opponent=bot, target=DUEL)
        shares = [f"{share:.1%}" for share in (result.win_rate, result.draw_rate, result.loss_rate)]
        fights = "{kills:.1f} to {deaths:.1f}".format(**result.metrics)
        return bot, count, *shares, f"{result.length_mean / 600:.1f}", fights

    headings = ["`champion` against", "Games", "Wins", "Draws", "Losses", "Minutes", "Kills to deaths"]
    print_table(headings, map(row, ("easy", "medium", "hard")))


def bot_return(target, bot, count=4096):
    env = luban.make_vec(target, count, autoreset_mode="Disabled")
    env.reset(seed=1)
    total, ended = np.zeros(count), np.zeros(count, bool)
    while not ended.all():
        _, reward, terminated, truncated, _ = env.step(env.suggest(bot))
        total += reward * ~ended
        ended |= terminated | truncated
    return total.mean()


def learning(rungs):
    def row(name):
        target = f"luban/{name}-v0"
        low, high = bot_return(target, "random"), bot_return(target, "expert")
        cells = [name, f"{low:.2f}", f"{high:.2f}"]
        for recommended in (True, False):
            with tempfile.TemporaryDirectory() as folder:
                began = time.perf_counter()
                result = luban.train(
                    target, out=Path(folder, "run"), recommended=recommended, media=False, quiet=True
                )
                closed = (result.evaluation.return_mean - low) / (high - low)
                cells += [f"{closed:.0%}", f"{time.perf_counter() - began:.0f} s"]
        return cells

    headings = ["Rung", "Random", "Expert", "Gap closed", "Time", "Without its options", "Time"]
    print_table(headings, map(row, rungs))


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["speed", "bots", "policy", "learning"]
    for part in (speed, bots, policy):
        if part.__name__ in wanted:
            part()
    if rungs := [name for name in SUB_TASKS if name in wanted or "learning" in wanted]:
        learning(rungs)
