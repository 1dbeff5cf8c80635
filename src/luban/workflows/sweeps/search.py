"""Searches a space with Optuna. Each trial's folder holds all that is needed to go on after a stop."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

import optuna
from optuna.trial import TrialState

from luban.training.storage import read_json, reading, write_json, writing
from luban.workflows.sweeps import ranking
from luban.workflows.sweeps.grid import Variant
from luban.workflows.sweeps.job import SCORE, STAGES, Job, Pruner
from luban.workflows.sweeps.ranking import Trial
from luban.workflows.sweeps.space import Budget, Space

VALUES = "values.json"
RANDOM_TRIALS = 8  # before the sampler has enough to go on
LEAST_TO_COMPARE = 3  # trials that have reached a stage, before any is stopped there
MOST_FAILURES = 5  # at first, and for each trial that works


class Search:
    def __init__(
        self,
        space: Space,
        budget: Budget,
        home: Path,
        job_for: Callable[[Variant, Path], Job],
        measure: str | None,
        lowest: bool,
    ) -> None:
        self.space, self.budget, self.home, self.job_for = space, budget, home, job_for
        self.measure, self.lowest = measure, lowest
        self.trials: list[Trial] = []
        self._running: dict[Path, tuple[optuna.Trial, Variant]] = {}
        self._failed = 0
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        seed = len(list(home.glob(f"trial-*/{VALUES}")))  # so that a resumed search draws new values
        sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed, constant_liar=True)
        self._study = optuna.create_study(direction="minimize" if lowest else "maximize", sampler=sampler)

    def jobs(self) -> Iterator[Job]:
        """Each is drawn only when it is asked for, from the trials that have ended by then."""
        for number in range(1, self.budget.trials + 1):
            place = self.home / f"trial-{number}"
            if (place / VALUES).is_file():
                with reading(place / VALUES):
                    self._study.enqueue_trial(read_json(place / VALUES)["values"])
            elif self._is_spent():
                return
            trial = self._study.ask(self.space.distributions)
            with writing(place):
                place.mkdir(exist_ok=True)
            write_json(place / VALUES, {"values": trial.params})
            job = self.job_for(variant := self.space.variant(trial.params), place)
            self._running[job.folder] = trial, variant
            if job.is_finished:
                self.tell(job, "")
            else:  # returns under different settings do not compare until they are measured alike
                yield job if job.score_with else replace(job, pruner=self._pruner())

    def tell(self, job: Job, problem: str) -> str:
        """Take in a trial that has ended, and return its label."""
        trial, variant = self._running.pop(job.folder)
        if problem:
            self._failed += 1
            self._study.tell(trial, state=TrialState.FAIL)
            return variant.label
        self.measure, [row] = ranking.rank([(variant, [job.folder])], self.measure, self.lowest)
        with reading(job.folder / SCORE):
            stored = read_json(job.folder / SCORE)
            stages, stopped = stored.get("stages", {}), stored.get("stopped", False)
            self.trials.append(Trial(variant, job.folder, row.mean, stored["seconds"], stopped, stages))
        if stopped:
            trial.report(row.mean, len(stages))
        self._study.tell(trial, None if stopped else row.mean, TrialState.PRUNED if stopped else None)
        return variant.label

    def ranked(self) -> list[Trial]:
        """Best first, with those that were stopped last."""
        return sorted(
            self.trials, key=lambda trial: (trial.stopped, trial.score * (1 if self.lowest else -1))
        )

    def _is_spent(self) -> bool:
        is_hopeless = self._failed >= MOST_FAILURES * (1 + len(self.trials))
        return is_hopeless or sum(trial.seconds for trial in self.trials) >= self.budget.seconds

    def _pruner(self) -> Pruner:
        seen = {stage: [t.stages[stage] for t in self.trials if stage in t.stages] for stage in STAGES}
        bars = {stage: median(scores) for stage, scores in seen.items() if len(scores) >= LEAST_TO_COMPARE}
        return Pruner(self.measure, self.lowest, bars)
