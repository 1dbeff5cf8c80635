"""The training loop: update, log, check, save."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from os.path import getmtime
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from luban.training import runs
from luban.training.algorithms.algorithm import Learner, SelfPlay
from luban.training.budget import Budget
from luban.training.plan import Plan
from luban.training.policies.policy import Policy
from luban.training.runs.changes import warn
from luban.training.runs.metrics import Averages, MetricsLog
from luban.training.scoring.judge import Findings, Judge
from luban.training.scoring.limits import Multipliers
from luban.training.scoring.scores import selected
from luban.training.seeds import Use, env_seed, generator
from luban.training.stepping.opening import World
from luban.training.stepping.stepper import NotFiniteError, Stepper
from luban.training.storage import prefixed, read_tensors, reading, under, write_tensors

SECONDS_BETWEEN_CHECKPOINTS = 5
ROW_GROWTH = 0.015  # each row of metrics covers this share of the steps before it


@dataclass(frozen=True)
class Update:
    """What a callback is told after each update."""

    steps: int
    seconds: float
    progress: float  # from 0 to 1
    metrics: dict[str, float]  # the latest value of each column of metrics.csv
    env: Any  # the vector env or batch of games that is being trained on, unwrapped
    policy: Callable[[], Policy]  # makes a copy of the present policy


Callback = Callable[[Update], Any]


class Session:
    def __init__(self, plan: Plan, world: World, resume: Path | None = None) -> None:
        self.plan, self.options = plan, plan.options
        self.budget, findings = Budget(), Findings()
        if resume:
            saved, notes = read_tensors(resume / runs.CHECKPOINT)
            with reading(resume / runs.CHECKPOINT):
                self.budget, findings = Budget(**notes["budget"]), Findings(**notes["findings"])
        # A resumed run must not replay the episodes that it began with.
        seed = env_seed(self.options.seed, Use.TRAINING, self.budget.steps)
        self.rng = generator(self.options.seed, Use.TRAINING, self.budget.steps)
        self.league = None
        if plan.self_play and isinstance(self.options, SelfPlay):
            from luban.training.stepping.league import League

            self.league = League(world, self.options, seed, self.rng)
            self.stepper: Stepper = self.league.stepper
        else:
            self.stepper = (world.match if plan.self_play else world.solo)(self.options.num_envs, seed)
        self.env = getattr(self.stepper.env, "unwrapped", self.stepper.env)
        self.judge = Judge(world, plan, findings)
        self.learner = self._make_learner()
        if resume:
            with reading(resume / runs.CHECKPOINT):
                self.learner.restore(under("learner", saved))
                if self.league:
                    self.league.restore(under("league", saved), plan.spec)
        if self.options.curriculum:
            self._follow_curriculum()
            self.stepper.restart(seed)
        self.usual_length = 0
        self.multipliers: Multipliers | None = None
        self.latest: dict[str, float] = {}
        self.ending = "the budget was spent"

    def start_from(self, policy: Policy, checkpoint: Path) -> None:
        """Take a trained policy, and its critics too where its run still has them."""
        if checkpoint.is_file():
            saved, own = under("learner", read_tensors(checkpoint)[0]), self.learner.tensors()
            if all(name in saved and saved[name].shape == np.shape(array) for name, array in own.items()):
                self.learner.restore(saved)
        self.learner.adopt(policy)

    def review(self, folder: Path) -> None:
        """On a resume, measure the best policy and the baselines again if the env has changed."""
        judge = self.judge
        if not judge.findings.checks:
            judge.findings.baselines = {}
            return
        best = runs.load(folder / runs.BEST, discretise=self.plan.discretise)
        if not self.plan.changed_env:
            # Data files and libraries change an env too, and leave its code as it was.
            if judge.scores_as_before(best):
                return
            # After a kill, the best policy may be a later one than the checkpoint knows.
            if getmtime(folder / runs.BEST) <= getmtime(folder / runs.CHECKPOINT):
                warn(f"the best policy of {folder} no longer scores as it did, so the env may have changed")
        judge.start_over(best)

    def begin(self, folder: Path, trained: bool = False) -> None:
        """Save a first checkpoint, so that the run can be loaded and resumed from now on."""
        self.folder = folder
        policy = self.learner.policy()
        if self.league:
            self.league.start(policy)
        if not (folder / runs.BEST).exists():
            policy.save(folder / runs.BEST)
        self.save()
        self.log = MetricsLog(folder, self.budget.steps)
        self.check_first = trained

    def run(self, callbacks: list[Callback], may_settle: bool) -> None:
        options, budget, findings = self.options, self.budget, self.judge.findings
        started = time.perf_counter() - budget.seconds
        if not findings.baselines:
            self.judge.measure_baselines()
        if self.check_first:
            self.judge.check(self.learner.policy(), budget.steps)
        length = self.usual_length = round(findings.baselines["random"]["length_mean"])
        if self.plan.compiled:
            self.stepper.stagger(length, self.rng)
        if self.judge.limits:
            self.judge.samples |= dict.fromkeys(map(str, self.judge.limits), self.judge.episodes)
            self.multipliers = Multipliers(self.judge.limits, findings.prices, self.judge.samples)
            self.stepper.watcher = self.multipliers
        findings.next_check = findings.next_check or min(4 * length * self.judge.episodes, options.steps / 10)
        averages, logged = Averages(), (budget.steps, budget.seconds)
        next_row, next_save = 0.0, budget.seconds + SECONDS_BETWEEN_CHECKPOINTS
        ended = budget.progress(options) >= 1
        while not ended:
            self._update(averages)
            budget.seconds = time.perf_counter() - started
            progress = budget.progress(options)
            ended, row = progress >= 1, {}
            if ended or budget.steps >= findings.next_check:
                row = self._check(may_settle)
                ended = budget.progress(options) >= 1
            if row or budget.steps >= next_row:
                speed = (budget.steps - logged[0]) / max(budget.seconds - logged[1], 1e-9)
                row = {"steps": budget.steps, "seconds": budget.seconds, **averages.means(), **row}
                self.latest |= (row := row | {"steps_per_second": speed})
                self.log.write(row)
                averages, logged = Averages(), (budget.steps, budget.seconds)
                next_row = budget.steps * (1 + ROW_GROWTH)
            metrics = self.latest | averages.means()
            update = Update(budget.steps, budget.seconds, progress, metrics, self.env, self.learner.policy)
            # `is`, so that a callback which returns a number or an array stops nothing.
            if any([callback(update) is False for callback in callbacks]) and not ended:
                self.ending, ended = "the callback stopped it", True
                if "eval/return" not in row:
                    self.log.write({"steps": budget.steps, "seconds": budget.seconds, **self._check(False)})
            if ended or budget.seconds >= next_save:
                self.save()
                next_save = time.perf_counter() - started + SECONDS_BETWEEN_CHECKPOINTS

    def save(self) -> None:
        tensors = prefixed("learner", self.learner.tensors())
        if not all(np.isfinite(array).all() for array in tensors.values()):
            raise NotFiniteError(self._diagnosis("a weight"))
        if self.league:
            tensors |= prefixed("league", self.league.tensors())
        notes = {"budget": asdict(self.budget), "findings": asdict(self.judge.findings)}
        write_tensors(self.folder / runs.CHECKPOINT, tensors, notes | {"policy": self.plan.spec.to_json()})
        policy = self.learner.policy()
        policy.save(self.folder / runs.LATEST)
        if not self.judge.findings.checks:
            policy.save(self.folder / runs.BEST)

    def _update(self, averages: Averages) -> None:
        budget, progress = self.budget, self.budget.progress(self.options)
        if self.options.curriculum:
            self._follow_curriculum()
        with np.errstate(over="ignore", invalid="ignore"):  # reported below, with a cause
            steps, report = self.learner.update(budget.pace(self.options), progress)
        for name, value in report.items():
            if not math.isfinite(value):
                raise NotFiniteError(self._diagnosis(f"the {name.replace('_', ' ')}"))
        budget.steps += steps
        episodes = self.stepper.drain()
        if self.league:
            report |= self.league.advance(episodes, self.learner.policy, budget.steps, progress)
            if (
                episodes and self.league.stepper.opposed
            ):  # against itself it wins half, whatever it has learnt
                episodes = selected(episodes, episodes["game"] < self.league.stepper.opposed)
        elif self.plan.self_play:
            episodes.pop("outcome", None)
        if self.stepper.clock >= self.usual_length:  # until then, only the short episodes have ended
            averages.add_episodes(episodes)
            report |= self.multipliers.adjust(episodes, progress) if self.multipliers else {}
        averages.add(report)

    def _check(self, may_settle: bool) -> dict[str, float]:
        options, budget, policy = self.options, self.budget, self.learner.policy()
        if not all(np.isfinite(array).all() for array in policy.weights.values()):
            raise NotFiniteError(self._diagnosis("a weight"))
        is_best, report = self.judge.check(policy, budget.steps)
        if is_best:
            policy.save(self.folder / runs.BEST)
        if not options.early_stop or budget.progress(options) >= 1:
            return report
        solved = self.judge.findings.solved_steps is not None
        if solved and not (self.plan.compiled and self.plan.target.luban_class):
            self.ending, budget.last_step = "it was solved", budget.steps
        elif may_settle and not budget.last_step and self.judge.has_settled(budget.steps):
            budget.cool_down(options)
            self.ending = "it had stopped improving" if budget.last_step else self.ending
        return report

    def _follow_curriculum(self) -> None:
        share = min(1.0, 2 * self.budget.progress(self.options))
        settings = {}
        for name, (start, end) in self.options.curriculum.items():
            value = start + (end - start) * share
            settings[name] = round(value) if isinstance(start, int) and isinstance(end, int) else value
        self.env.configure(**settings)

    def _diagnosis(self, what: str) -> str:
        options = self.options
        largest = max(float(np.abs(part).max()) for part in self.stepper.obs)
        returns = np.r_[
            self.stepper.returns, self.stepper.drain().get("return", []), self.latest.get("return", 0)
        ]
        reward = np.abs(returns).max()
        if reward > (1e15 if options.normalise else 1e4):
            cause = f"rewards that add up to {reward:.3g}. Scale them to about 1"
        elif largest > (1e15 if self.plan.spec.normalise else 1e4):
            cause = f"observations as large as {largest:.3g}. Scale them to about 1, or normalise them"
        else:
            cause = f"a learning rate that is too high. Try a tenth of {options.learning_rate:g}"
        return f"{what} stopped being finite after {self.budget.steps:,} steps. The likely cause: {cause}"

    def _make_learner(self) -> Learner:
        options = self.options
        learner = resolve_name(options.learner) if isinstance(options.learner, str) else options.learner
        more = [self.plan.discretise] if options.discretises else []
        return learner(self.plan.spec, options, self.rng, self.stepper, *more)
