"""Runs the probes on one env, and shares the time out among them."""

import gc
import os
import time
import traceback
from pathlib import Path

import numpy as np

from luban.doctor.catalogue import RULES
from luban.doctor.harness.lab import Halt, Inapplicable, Lab, OutOfTime, Stop
from luban.doctor.probes.intake import intake
from luban.doctor.probes.table import Probe, schedule
from luban.doctor.report import Report
from luban.doctor.verdict import verdict

ENOUGH = ((150, 2), (1000, 1))  # steps and endings, for the contract of a slow env to count as checked
BRIEF_REPLAYS = 60  # about how many episodes a brief probe plays
OUTSIDE = r"\bopen\(|socket|Popen|subprocess|connect\(|\.save|\.to_csv"  # two processes could collide there


def examine(lab: Lab) -> Report:
    gc.freeze()  # so that weighing memory need not walk through the libraries each time
    intake(lab)
    end = time.monotonic() + lab.job.seconds
    plan = schedule(set(RULES) - lab.job.ignore)
    if lab.job.is_second:
        plan = [probe for probe in plan if probe.apart]
    stops: dict[Probe, Stop] = {}
    for position, probe in enumerate(plan):
        later = [each for each in plan[position:] if not _is_handed_over(lab, each)]
        if probe not in later:
            continue
        whole = sum(each.share for each in plan)
        lab.journal.open_probe(probe.name, probe.doing, sum(each.share for each in plan[:position]) / whole)
        lab.deadline = (
            time.monotonic() + (end - time.monotonic()) * _share(lab, probe, later) if probe.share else np.inf
        )
        if stop := _run(lab, probe):
            stops[probe] = stop
        if isinstance(stop, Halt):
            del stops[probe]
            stops |= dict.fromkeys(plan[position + 1 :], stop)
            break
        if (
            probe.name == "pace"
            and lab.is_slow
            and (os.cpu_count() or 1) > 1
            and not lab.source.find(OUTSIDE)
        ):
            lab.journal.ask_for_second()
    if not any(map(len, lab.episodes)):
        stops = {
            probe: Stop("no episode could be played") for probe in plan if probe.name == "explore"
        } | stops
    theirs = _rules_of_second()
    listed = [rule for rule in RULES if rule in theirs or not lab.job.is_second]
    by_rule = {rule: [stops.get(probe) for probe in plan if rule in probe.rules.split()] for rule in listed}
    if lab.journal.wants_second:
        by_rule |= {rule: [Stop("the second process gave no report")] for rule in theirs}
    return verdict(lab, by_rule)


def _rules_of_second() -> set[str]:
    """The rules on which a second process has the last word."""
    plan = schedule(RULES)
    return {rule for probe in plan if probe.apart for rule in probe.rules.split()} - {
        rule for probe in plan if not probe.apart for rule in probe.rules.split()
    }


def _is_handed_over(lab: Lab, probe: Probe) -> bool:
    return lab.journal.wants_second and probe.apart and not probe.always


def _share(lab: Lab, probe: Probe, later: list[Probe]) -> float:
    """How much of the time that is left a probe may take."""
    share = probe.share / sum(each.share for each in later)
    if lab.journal.wants_second and probe.apart:  # only enough for the later probes to have episodes
        return 0.15
    if (
        lab.is_slow or lab.is_slow_to_build
    ) and probe.brief:  # better to finish the likely rules than to begin them all
        return max(share, 0.6)
    # Twice its share: most probes need less than theirs, and none may starve the rest.
    return min(2 * share, (1 + share) / 2)


def _run(lab: Lab, probe: Probe) -> Stop | None:
    """What cut the probe short, if anything did."""
    if probe.solo and lab.is_pettingzoo:
        return Inapplicable("it is not judged for one agent among others")
    steps, episodes = lab.steps, lab.episodes
    # Many experiments on the start of an episode find more than one on all of it.
    if probe.brief and lab.is_slow:
        length = (lab.deadline - time.monotonic()) / (BRIEF_REPLAYS * max(lab.step_seconds, 1e-4))
        lab.episodes = [episode.cut(int(np.clip(length, 3, 100))) for episode in episodes]
    given = lab.episodes
    try:
        probe.run(lab)
    except OutOfTime:
        lab.is_slow |= probe.name == "explore"
        if not (probe.name == "explore" and _explored_enough(lab)):
            return Stop(f"time ran out after {lab.steps - steps:,} steps")
    except Stop as stop:
        return stop
    except (Exception, SystemExit) as error:
        return _failure(lab, probe, error)
    finally:
        if lab.episodes is given:
            lab.episodes = episodes
    return None


def _explored_enough(lab: Lab) -> bool:
    if lab.journal.wants_second:
        return any(map(len, lab.episodes))
    steps, endings = sum(map(len, lab.episodes)), sum(episode.ended for episode in lab.episodes)
    return any(steps >= least and endings >= fewest for least, fewest in ENOUGH)


def _failure(lab: Lab, probe: Probe, error: BaseException) -> Stop:
    what = f"{type(error).__name__}: {error!s:.200}"
    if lab.journal.call == "constructor":
        text = f"a second instance cannot be built in the same process: {what}"
        lab.sight("shared-state", "constructor", text, place=lab.source.raised_at(error))
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return Stop(f"{probe.doing} failed with {what} ({Path(frame.filename).name}:{frame.lineno})")
