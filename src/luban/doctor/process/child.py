"""The process in which the env runs: `python -m luban.doctor.process.child FOLDER`."""

import ctypes
import json
import pickle
import sys
import warnings
from pathlib import Path
from typing import IO

import numpy as np

from luban.doctor.examination import examine
from luban.doctor.harness.lab import Lab, Stop, Watchdog
from luban.doctor.process import job as files
from luban.doctor.process.job import Assignment
from luban.doctor.process.journal import Journal
from luban.doctor.report import Report
from luban.errors import LubanError
from luban.processes import die_with_parent, parents_pipe

PR_SET_CHILD_SUBREAPER = 36


def examine_with(job: Assignment, journal: Journal, stack: IO[str]) -> Report:
    """Takes over this process for good. `stack` gets the traceback of a hang or a crash."""
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    return examine(Lab(job, journal, Watchdog(stack, job.patience)))


def main(folder: Path) -> None:
    lifeline = die_with_parent(parents_pipe().read)
    if sys.platform == "linux":  # adopt orphans, so that a process that detaches itself is still found
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    job: Assignment = pickle.loads((folder / files.JOB).read_bytes())
    with (folder / files.STACK).open("w") as stack:
        try:
            result = examine_with(job, Journal(folder / files.JOURNAL), stack).to_dict()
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
