"""The process in which the env runs: `python -m luban.doctor.process.child FOLDER`."""

import ctypes
import json
import pickle
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from luban.doctor.catalogue import RULES
from luban.doctor.harness.lab import Lab, Stop, Watchdog
from luban.doctor.probes.anatomy import anatomy
from luban.doctor.probes.copying import copying
from luban.doctor.probes.explore import explore
from luban.doctor.probes.gaming import search
from luban.doctor.probes.influence import influence
from luban.doctor.probes.intake import intake
from luban.doctor.probes.isolation import leaks, sharing
from luban.doctor.probes.rendering import rendering, try_graphics
from luban.doctor.probes.resources import memory, resources
from luban.doctor.probes.seeding import seeding
from luban.doctor.probes.survey import survey
from luban.doctor.probes.vector import vector
from luban.doctor.process import job as files
from luban.doctor.process.job import PROBES, Assignment
from luban.doctor.process.journal import Journal
from luban.doctor.report import Report
from luban.doctor.verdict import verdict
from luban.errors import LubanError
from luban.processes import die_with_parent, parents_pipe

RUNNERS: dict[str, Callable[[Lab], None]] = {
    probe.__name__: probe
    for probe in (
        vector,
        explore,
        seeding,
        leaks,
        sharing,
        resources,
        copying,
        rendering,
        anatomy,
        memory,
        search,
        influence,
    )
}
REPLAYING = ("seeding", "leaks", "sharing", "resources", "copying", "rendering")
PR_SET_CHILD_SUBREAPER = 36


def examine(lab: Lab) -> Report:
    intake(lab)
    end = time.monotonic() + lab.job.seconds
    needed = {probe for rule in RULES.values() if rule.name not in lab.job.ignore for probe in rule.probes}
    if needed & {"anatomy", "search", "influence"}:  # these learn how to repeat and copy an episode
        needed |= {"leaks", "sharing", "resources", "copying"}
    if needed & {"leaks", "sharing", "copying", "rendering"}:
        needed.add("seeding")
    plan = [name for name in RUNNERS if name in needed | {"explore"}]
    stopped: dict[str, Stop] = {}
    if "rendering" in plan:
        lab.journal.open_probe(list(PROBES).index("rendering"))
        _run(lab, "rendering", try_graphics, {})
    for position, name in enumerate(plan):
        lab.journal.open_probe(list(PROBES).index(name))
        share = PROBES[name][1] / sum(PROBES[later][1] for later in plan[position:])
        # Twice its share: most probes need less than theirs, and none may starve the rest.
        lab.deadline = time.monotonic() + (end - time.monotonic()) * min(2 * share, (1 + share) / 2)
        if name in REPLAYING and "time ran out" in str(stopped.get("explore")):
            _run_briefly(lab, name, stopped)
        else:
            _run(lab, name, RUNNERS[name], stopped)
        if name == "leaks" or (name == "explore" and "leaks" not in plan):
            _run(lab, "explore", survey, stopped)
        if lab.is_vector and lab.broke("vector-autoreset"):
            stopped |= dict.fromkeys(
                plan[1:], Stop("its episodes cannot be told apart until the autoreset is mended")
            )
            break
    return verdict(lab, stopped)


def _run(lab: Lab, name: str, probe: Callable[[Lab], None], stopped: dict[str, Stop]) -> None:
    steps = lab.steps
    try:
        probe(lab)
    except Stop as stop:
        stopped[name] = Stop(f"{stop} after {lab.steps - steps:,} steps") if "time" in str(stop) else stop
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(frame.filename).name}:{frame.lineno}"
        stopped[name] = Stop(
            f"{PROBES[name][0]} failed with {type(error).__name__}: {error!s:.200} ({where})"
        )
        if lab.journal.call == "constructor":
            text = (
                "a second instance cannot be built in the same process: "
                f"{type(error).__name__}: {error!s:.200}"
            )
            lab.sight("shared-state", "constructor", text, place=lab.source.raised_at(error))


def _run_briefly(lab: Lab, name: str, stopped: dict[str, Stop]) -> None:
    """On a slow env, many experiments on the start of an episode find more than one on all of it."""
    episodes = lab.episodes
    steps = max(3, sum(map(len, episodes)) // 100)
    lab.episodes = brief = [episode.cut(steps) for episode in episodes]
    _run(lab, name, RUNNERS[name], stopped)
    if lab.episodes is brief:
        lab.episodes = episodes
    if any(len(episode) > steps for episode in episodes):
        stopped.setdefault(name, Stop(f"there was only time for the first {steps} steps of each episode"))


def main(folder: Path) -> None:
    lifeline = die_with_parent(parents_pipe().read)
    if sys.platform == "linux":  # adopt orphans, so that a process that detaches itself is still found
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    job: Assignment = pickle.loads((folder / files.JOB).read_bytes())
    with (folder / files.STACK).open("w") as stack:
        lab = Lab(job, Journal(folder / files.JOURNAL), Watchdog(stack, job.patience))
        try:
            result = examine(lab).to_dict()
        except LubanError as error:
            result = {"error": str(error)}
        except (Exception, SystemExit, Stop) as error:
            result = {"error": f"cannot load the env: {type(error).__name__}: {error}"}
        sys.__stdout__.flush()  # type: ignore[union-attr]
        (draft := folder / "draft").write_text(json.dumps(result))
        draft.replace(folder / files.REPORT)
        lifeline.join()  # the parent ends this process together with whatever the env started


if __name__ == "__main__":
    main(Path(sys.argv[1]))
