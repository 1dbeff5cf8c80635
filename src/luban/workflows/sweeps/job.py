"""One run of a sweep, as a worker carries it out."""

import shutil
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from luban.adapters.targets.portable import Portable
from luban.errors import LubanError
from luban.training import runs
from luban.training.storage import write_json

SCORE = "score.json"  # written last, so it marks a finished run


def share_of_machine(cores: float) -> dict[str, str]:
    """The variables that keep a worker's JAX to its own cores, and from reserving a GPU that others use."""
    return {"PJRT_NPROC": str(max(1, int(cores) // 2)), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


@dataclass(frozen=True)
class Job:
    target: Portable
    options: dict[str, Any]
    score_with: dict[str, Any]
    folder: Path

    @property
    def is_finished(self) -> bool:
        return (self.folder / SCORE).is_file()

    def attempt(self, folder: Path) -> str:
        """Train into `folder`. Gives what went wrong, or nothing."""
        try:
            self._run(folder)
        except LubanError as error:
            return str(error)
        except (Exception, SystemExit) as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            return f"{type(error).__name__}: {error} ({Path(place.filename).name}, line {place.lineno})"
        return ""

    def _run(self, folder: Path) -> None:
        from luban.training.scoring.evaluation import evaluate
        from luban.training.train import train

        target = self.target.open()
        if runs.is_run(folder):
            stored = runs.read_record(folder)["settings"]
            unsaved = {
                name: value for name, value in target.settings.items() if "'unsaved'" in repr(stored[name])
            }
            result = train(target, resume=folder, settings=unsaved, quiet=True)
        else:
            shutil.rmtree(folder, ignore_errors=True)  # killed before its first checkpoint
            result = train(target, out=folder, quiet=True, **self.options)
        score = result.evaluation
        if self.score_with:
            settings = {**target.settings, **self.score_with}
            score = evaluate(
                folder, score.episodes, settings=settings, seed=self.options["seed"], target=target
            )
        write_json(
            folder / SCORE, {"steps": result.steps, "seconds": result.seconds, "score": score.to_json()}
        )
