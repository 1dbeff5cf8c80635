"""One run of a sweep, as a worker carries it out."""

import shutil
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from luban.adapters.targets.portable import Portable
from luban.errors import LubanError
from luban.training import runs
from luban.training.options import OWN_PARTS
from luban.training.policies.own_parts import is_own
from luban.training.storage import write_json

SCORE = "score.json"  # written last, so it marks a finished run
STAGES = ("0.2", "0.4", "0.6")  # shares of a run's budget


def share_of_machine(cores: float) -> dict[str, str]:
    """The variables that keep a worker's JAX to its own cores, and from reserving a GPU that others use."""
    return {"PJRT_NPROC": str(max(1, int(cores) // 2)), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


@dataclass
class Pruner:
    """A callback that stops a run which is behind the middle one of earlier trials at the same stage."""

    measure: str | None
    lowest: bool
    bars: dict[str, float]
    stages: dict[str, float] = field(default_factory=dict)  # its own score at each
    stopped: bool = False

    def __call__(self, update: Any) -> bool:
        reached = [stage for stage in STAGES if float(stage) <= update.progress < float(stage) + 0.15]
        if reached and reached[0] not in self.stages and (score := self._score(update.metrics)) is not None:
            self.stages[reached[0]], bar = score, self.bars.get(reached[0], score)
            self.stopped = score > bar if self.lowest else score < bar
        return not self.stopped

    def _score(self, metrics: dict[str, float]) -> float | None:
        versus = [name for name in metrics if name.startswith("eval/versus/")]
        measure = self.measure or ("win" if versus or "win_rate" in metrics else "return")
        names = [*versus[-1:], "win_rate"] if measure == "win" else []
        names += [f"eval/{measure}", f"metric/{measure}", measure]
        return next((float(metrics[name]) for name in names if name in metrics), None)


@dataclass(frozen=True)
class Job:
    target: Portable
    options: dict[str, Any]
    score_with: dict[str, Any]
    folder: Path
    pruner: Pruner | None = None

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
            own = {name: self.options[name] for name in OWN_PARTS if is_own(self.options.get(name))}
            result = train(target, resume=folder, settings=unsaved, quiet=True, callback=self.pruner, **own)
        else:
            shutil.rmtree(folder, ignore_errors=True)  # killed before its first checkpoint
            result = train(target, out=folder, quiet=True, callback=self.pruner, **self.options)
        score = result.evaluation
        if self.score_with:
            settings = {**target.settings, **self.score_with}
            score = evaluate(
                folder, score.episodes, settings=settings, seed=self.options["seed"], target=target
            )
        record = {"steps": result.steps, "seconds": result.seconds, "score": score.to_json()}
        record |= {"stages": self.pruner.stages, "stopped": self.pruner.stopped} if self.pruner else {}
        write_json(folder / SCORE, record)
