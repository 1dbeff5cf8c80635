"""Scores the doctor beside Gymnasium's and Stable-Baselines3's checkers, on the same faulty and healthy envs.

    python benchmarks/doctor.py first            # one or more sets of cases; all of them by default
    python benchmarks/doctor.py first --no-peers --verbose
    python benchmarks/doctor.py --published      # the envs of Gymnasium and highway-env

Luban scores only for an error or warning under the labelled rule. A peer has no rule names, so it scores for
any exception or warning that the healthy env does not also get.
"""

import argparse
import copy
import re
import statistics
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from luban.adapters.targets import load_target
from luban.doctor import check
from luban.errors import InputError

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "doctor"))
import casebook

PUBLISHED = """
CartPole-v1 MountainCar-v0 MountainCarContinuous-v0 Pendulum-v1 Acrobot-v1
Blackjack-v1 FrozenLake-v1 FrozenLake8x8-v1 CliffWalking-v1 Taxi
LunarLander-v3 LunarLanderContinuous-v3 BipedalWalker-v3 CarRacing-v3
InvertedPendulum-v5 InvertedDoublePendulum-v5 Reacher-v5 Pusher-v5 Swimmer-v5 Hopper-v5 Walker2d-v5
HalfCheetah-v5 Ant-v5 Humanoid-v5 HumanoidStandup-v5
highway_env:highway-fast highway_env:merge highway_env:roundabout highway_env:parking highway_env:intersection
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
            zip(cases, pool.map(lambda target: check(target, seed=options.seed), targets), strict=True)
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
        count(healthy, lambda case: reports[case].problems),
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


def reproduces(name, finding):
    """Whether an error shows on a plain instance; None where there is no recipe for that."""
    env = load_target(name).make()

    def replay():
        observation = env.reset(seed=finding.seed)[0]
        for action in finding.actions:
            observation = env.step(np.asarray(action, env.action_space.dtype)[()])[0]
        return observation

    if finding.rule in ("obs-out-of-bounds", "obs-dtype") and finding.seed is not None:
        return not env.observation_space.contains(replay())
    if finding.rule == "reset-leak" and finding.seed is not None:
        first = replay()
        return any(not np.array_equal(first, replay()) for _ in range(5))
    if finding.rule == "copy-differs":
        env = load_target(name).make(reset_noise_scale=0.5)
        return not np.array_equal(copy.deepcopy(env).reset(seed=0)[0], env.reset(seed=0)[0])
    return None


def published(options):
    print(
        "| Env | Errors | Warnings | Errors reproduced | Rules skipped | Seconds |\n|---|---|---|---|---|---|"
    )
    for name in filter(re.compile(options.only).search, PUBLISHED):
        try:
            report = check(name, seed=options.seed)
        except InputError as error:
            print(f"| {name} | not loaded: {error} | | | |")
            continue
        rules = [
            sorted({f.rule for f in report.findings if f.severity == level}) for level in ("error", "warning")
        ]
        confirmed = f"{sum(bool(reproduces(name, error)) for error in report.errors)} / {len(report.errors)}"
        cells = [name, *map(", ".join, rules), confirmed, len(report.skipped), f"{report.seconds:.0f}"]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
        if options.verbose:
            print(report, file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sets", nargs="*", default=casebook.set_names())
    parser.add_argument("--published", action="store_true")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--only", default="", help="a pattern for the names of the cases or their rules")
    parser.add_argument("--jobs", type=int, default=1)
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
