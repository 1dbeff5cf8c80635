"""Scores the doctor beside Gymnasium's and Stable-Baselines3's checkers, on the same faulty and healthy envs.

    python benchmarks/doctor.py first            # one or more sets of cases; all of them by default
    python benchmarks/doctor.py first --no-peers --verbose
    python benchmarks/doctor.py --published      # 31 envs from PyPI, where they are installed

Luban scores only for an error or warning under the labelled rule. A peer has no rule names, so it scores for
any exception or warning that the healthy env does not also get.
"""

import argparse
import copy
import inspect
import os
import random
import re
import statistics
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil

from luban.adapters.targets import load_target
from luban.doctor import check
from luban.errors import InputError
from luban.render.window import NO_DEVICES

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "doctor"))
import casebook

PUBLISHED = """
cliffcircular:CliffCircular-v1 crosswalk_env:crosswalk-v1 food_distribution_gym:FoodDistribution-v0
gym_electric_motor:Cont-CC-PMSM-v0 gymnasium_2048:gymnasium_2048/TwentyFortyEight-v0 Acrobot-v1 Blackjack-v1
CartPole-v1 CliffWalking-v1 FrozenLake-v1 MountainCarContinuous-v0 MountainCar-v0 Pendulum-v1 Taxi-v4
gymnasium_hardmaze:HardMaze-v0 gymnasium_mars_lander:gymnasium_mars_lander/MarsLander-v1
highway_env:highway-fast-v0 icu_sepsis:Sepsis/ICU-Sepsis-v2 kaist_or_gym:kaist-or/TrafficControlEnv-v0
kraken_crossing:KrakenCrossing-v0 mo_gymnasium:deep-sea-treasure-v0 mo_gymnasium:four-room-v0
mo_gymnasium:minecart-v0 mo_gymnasium:water-reservoir-v0 pickomino_env:Pickomino-v0
tetris_gymnasium.envs:tetris_gymnasium/Tetris minigrid:BabyAI-GoToLocal-v0 minigrid:MiniGrid-DoorKey-8x8-v0
minigrid:MiniGrid-Dynamic-Obstacles-8x8-v0 minatar.gym:MinAtar/Asterix-v1 minatar.gym:MinAtar/Breakout-v1
""".split()  # noqa: SIM905


def peers():
    from gymnasium.utils.env_checker import check_env as gymnasium_check
    from stable_baselines3.common.env_checker import check_env as sb3_check

    return {
        "Gymnasium": gymnasium_check,
        "Stable-Baselines3": lambda env: sb3_check(env, skip_render_check=False),
    }


def complaints(checker, target):
    """What a peer says about an env, without the numbers, and without its advice to register the env."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            creator = load_target(target).creator
            drawn = "rgb_array" in getattr(creator, "metadata", {}).get("render_modes", ())
            checker(creator(render_mode="rgb_array") if drawn else creator())
        except Exception as error:
            warnings.warn(repr(error), stacklevel=1)
    for child in psutil.Process().children():
        child.kill()
    return {
        re.sub(r"[-\d.]+", "", str(each.message))[:80]
        for each in said
        if "having a spec" not in str(each.message)
    }


def score_peers(cases, targets):
    verdicts, healthy = {}, [case for case in cases if not case.rule]
    for name, checker in peers().items():
        said = {case: complaints(checker, target) for case, target in zip(cases, targets, strict=True)}

        def twin(case):
            stem = re.split(r"-|_[ab]$", case.name)[0]
            return next(other for other in healthy if other.name.startswith(stem))

        verdicts[name] = {
            case: bool(said[case] - (said[twin(case)] if case.rule else set())) for case in cases
        }
    verdicts["either peer"] = {case: any(peer[case] for peer in verdicts.values()) for case in cases}
    return verdicts


def score(name, options):
    cases = [case for case in casebook.load(name) if re.search(options.only, f"{case.name} {case.rule}")]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        targets = [case.write(folder) for case in cases]
        reports = dict(
            zip(
                cases,
                pool.map(lambda target: check(target, seed=options.seed, budget=options.budget), targets),
                strict=True,
            )
        )
        others = {} if options.no_peers else score_peers(cases, targets)
    faulty, healthy = [case for case in cases if case.rule], [case for case in cases if not case.rule]
    for case, report in reports.items():
        wrong = case.unrelated(report) or (case.rule and not case.named(report))
        failed = [skip for skip in report.skipped if "failed with" in skip.reason]
        if options.verbose and (wrong or failed or options.only):
            print(
                f"{case.name} (expected {case.rule}, {case.culprit}; {report.seconds} s)",
                *failed[:1],
                file=sys.stderr,
            )
            for finding in report.findings:
                print(f"    {finding.severity} {finding.rule}: {finding.message}", file=sys.stderr)

    def count(group, test):
        return f"{sum(bool(test(case)) for case in group)} / {len(group)}"

    seconds = [report.seconds for report in reports.values()]
    row = [
        count(faulty, lambda case: case.found(reports[case])),
        count(healthy, lambda case: case.unrelated(reports[case])),
        count(faulty, lambda case: case.named(reports[case])),
        count(faulty, lambda case: case.unrelated(reports[case])),
        f"{statistics.median(seconds):.1f} / {max(seconds):.1f}",
    ]
    print(f"| {name} | Luban | {' | '.join(row)} |", flush=True)
    for peer, verdict in others.items():
        print(
            f"| {name} | {peer} | {count(faulty, verdict.get)} | {count(healthy, verdict.get)} | | | |",
            flush=True,
        )


def reproduces(name, settings, finding):
    """Whether an error shows with Gymnasium alone; None where there is no recipe for that."""
    load_target(name)  # registers the id

    def make(**more):
        return gym.make(name.rpartition(":")[2], disable_env_checker=True, **settings | more)

    def replay(env, seed=finding.seed or 0, actions=finding.actions or ()):
        results = [env.reset(seed=seed)]
        results += [env.step(as_sampled(env.action_space, action)) for action in actions]
        return results

    def play(env, seed=0, steps=300):
        env.action_space.seed(0)
        seen = [copy.deepcopy(env.reset(seed=seed)[0])]
        for _ in range(steps):
            observation, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            seen.append(copy.deepcopy((observation, reward)))
            if terminated or truncated:
                break
        return repr(seen)

    def raises(call):
        try:
            call()
        except Exception:
            return True
        return False

    env = make()
    match finding.rule:
        case "obs-out-of-bounds" | "obs-dtype" | "obs-shape":
            observation = replay(env)[-1][0]
            is_list = finding.rule == "obs-dtype" and isinstance(observation, list | tuple)
            return is_list or not env.observation_space.contains(observation)
        case "bad-return":
            _, reward, *flags, _ = replay(env)[-1]
            return not (np.isscalar(reward) and all(isinstance(flag, bool | np.bool_) for flag in flags))
        case "non-finite":
            observation, reward, *_ = replay(env)[-1]
            return not np.isfinite(np.append(observation, reward)).all()
        case "obs-aliasing":
            first = env.reset(seed=0)[0]
            kept = repr(first)
            play(env)
            second = env.reset(seed=0)[0]
            for _ in range(3):
                env.step(env.action_space.sample())
            return kept not in (repr(first), repr(second)) or repr(first) != repr(second)
        case "action-crash" | "reset-crash":
            return raises(lambda: replay(env))
        case "legacy-api":
            return raises(lambda: env.unwrapped.reset(seed=0, options=None))
        case "global-rng":
            before = repr((np.random.get_state(), random.getstate()))
            replay(make())
            return repr((np.random.get_state(), random.getstate())) != before
        case "seed-ignored" | "reset-leak":
            runs = {play(each, finding.seed or 0) for each in (env, env, env, make(), make())}
            later = {repr([each.reset(seed=1), each.reset()]) for each in (make(), make())}
            same = {repr([result[0] for result in replay(make())]) for _ in range(3)}
            for seed in range(8):  # after other episodes
                play(env, seed)
                same.add(repr([result[0] for result in replay(env)]))
            return (
                max(len(runs), len(later), len(same)) > 1
                or len({play(make(), seed) for seed in range(8)}) == 1
            )
        case "unpicklable":
            replay(env)
            return raises(lambda: copy.deepcopy(env))
        case "copy-differs":
            defaults = inspect.signature(type(env.unwrapped)).parameters
            env = make(**{k: 0.75 * p.default for k, p in defaults.items() if type(p.default) is float})
            return play(copy.deepcopy(env)) != play(env)
        case "render-broken":
            frames = []

            def draw():
                drawn = make(render_mode=finding.culprit)
                replay(drawn)
                frames.append(drawn.render())

            kind = {"rgb_array": np.ndarray, "ansi": str}.get(finding.culprit, object)
            return (
                raises(draw) or not isinstance(frames[0], kind) or getattr(frames[0], "dtype", "u1") != "u1"
            )
    return None


def as_sampled(space, action):
    """An action from a finding's JSON, in the types that `space.sample()` gives."""
    if isinstance(space, gym.spaces.Dict):
        return {key: as_sampled(part, action[key]) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(map(as_sampled, space, action))
    return np.asarray(action, space.dtype)[()]


def published(options):
    os.environ.update(NO_DEVICES, MPLBACKEND="Agg")
    print("| Env | Errors | Warnings | Errors reproduced | Unfinished | Seconds |\n|---|---|---|---|---|---|")
    totals = Counter()
    for name in filter(re.compile(options.only).search, PUBLISHED):
        settings = {"render_mode": None} if "cliffcircular" in name else {}  # it opens a window by default
        try:
            report = check(name, settings, seed=options.seed, budget=options.budget)
        except InputError as error:
            print(f"| {name} | not loaded: {error} | | | | |")
            continue
        rules = [
            sorted({f.rule for f in report.findings if f.severity == level}) for level in ("error", "warning")
        ]
        with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
            missed = [error.rule for error in report.errors if not reproduces(name, settings, error)]
        confirmed = f"{len(report.errors) - len(missed)} / {len(report.errors)} {' '.join(missed)}"
        cells = [name, *map(", ".join, rules), confirmed, len(report.unfinished), f"{report.seconds:.0f}"]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
        totals.update(envs=1, errors=len(report.errors), reproduced=len(report.errors) - len(missed))
        totals.update(warnings=len(report.problems) - len(report.errors))
        if options.verbose:
            print(report, file=sys.stderr)
    print(dict(totals))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sets", nargs="*", default=casebook.set_names())
    parser.add_argument("--published", action="store_true")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--only", default="", help="a pattern for the names of the cases or their rules")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--budget", type=float, default=60.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--verbose", action="store_true", help="show the findings for each case that is scored wrong"
    )
    options = parser.parse_args()
    if options.published:
        return published(options)
    print(
        "| Set | Checker | Faults found | False alarms | Culprit named "
        "| Unrelated warnings | Seconds, median / most |"
    )
    print("|---|---|---|---|---|---|---|")
    for name in options.sets:
        score(name, options)


if __name__ == "__main__":
    main()
