"""Measures the policy as it trains: which is best so far, whether it is solved, whether it has settled."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from luban.adapters.playing import declared_limit
from luban.adapters.targets import Target
from luban.errors import InputError
from luban.training.footprint import affordable_copies
from luban.training.plan import Plan
from luban.training.policies.policy import Player, Policy
from luban.training.scoring.baselines import IdlePlayer, RandomPlayer
from luban.training.scoring.limits import SAFELY_BELOW, excess, limits_of, require_metrics, samples_in
from luban.training.scoring.players import require_setting
from luban.training.scoring.ratings import fit_ratings
from luban.training.scoring.scores import Evaluation, selected, standard_error
from luban.training.scoring.trials import Trials
from luban.training.seeds import Use, env_seed, generator
from luban.training.stepping.opening import World
from luban.training.stepping.pettingzoo import is_pettingzoo
from luban.training.stepping.stepper import Episodes, merged

SURE = 2.5  # standard errors; above the usual two, as the question is asked many times
MOST_CONFIRMING_EPISODES = 2048
LEAST_BEFORE_SETTLING = 0.08  # of the budget
SETTLED_GAIN = 0.01  # in a doubling of the steps, as a share of all that has been gained


@dataclass
class Findings:
    """What the judge has seen, as a checkpoint keeps it."""

    checks: list[dict[str, Any]] = field(default_factory=list)  # steps, score, error, and points by bot
    baselines: dict[str, dict[str, Any]] = field(default_factory=dict)
    best_steps: int = 0
    solved_steps: int | None = None
    next_check: float = 0
    prices: dict[str, list[float]] = field(default_factory=dict)  # of the limits


class Judge:
    """Plays the same starts at every check, which training and the final measurement never see."""

    def __init__(self, world: World, plan: Plan, findings: Findings) -> None:
        options, compiled, self_play = plan.options, plan.compiled, plan.self_play
        self.options, self.compiled, self.findings = options, compiled, findings
        # Over sets, random play is so poor that the last hundredth of the gain is most of what matters.
        self.settled_gain = SETTLED_GAIN / 5 if plan.spec.interface.sets else SETTLED_GAIN
        self.bots = options.bots if self_play else ()
        self.threshold = None if self_play else world.target.reward_threshold
        self.limits, self._world, self._trained = limits_of(options.limit), world, plan.spec.interface
        self.trials = self.trials_in(plan.periods["validation"])
        stepper = self.trials.stepper
        self.interface, self.rows = stepper.interface, len(stepper.sides)
        self.samples: dict[str, float] = {}  # what the last check was worth, for each limit
        require_metrics(self.limits, stepper.inner)
        for name, values in (options.tune or {}).items():
            require_setting(stepper, name)
            stepper.inner.batch.blueprint.settings[name].checked(values)
        self.longest = declared_limit(stepper.env) or 0

    def trials_in(self, target: Target) -> Trials:
        world, seed = self._world.of(target), self._seed(Use.VALIDATION)
        if self.bots:
            each = 64 if self.compiled else 32 if is_pettingzoo(target) else 2  # other games may be servers
            names = [name for name in self.bots for _ in range(each)]
            return Trials(world, world.match(len(names), seed, names))
        copies = (
            min(128, affordable_copies(self._trained)) if self.compiled else min(self.options.num_envs, 16)
        )
        stepper = world.solo(copies, seed)
        if self.options.split and stepper.interface.sensors != self._trained.sensors:
            raise InputError(
                "the env's observed ranges follow its table, so each period would be read differently. "
                "Write the ranges as numbers, or declare a luban.window"
            )
        return Trials(world, stepper)

    @property
    def episodes(self) -> int:
        """In one check. Where they are short, more of them steady it."""
        if self.bots or "random" not in self.findings.baselines:
            return max(self.rows, 0 if self.bots else 8)
        length = max(self.findings.baselines["random"]["length_mean"], self.longest / 4)
        affordable = min(512, 10_000 / length) if self.compiled else min(128, 1000 / length)
        affordable *= 8 if self.limits else 1  # a rare failure takes many episodes to count
        if self.trials.windows <= 8 * affordable:
            affordable = max(affordable, self.trials.windows)
        return max(self.rows, 8, int(affordable))

    def measure_baselines(self) -> None:
        interface, rng = self.interface, generator(self.options.seed, Use.EVALUATION)
        players: list[Player] = [RandomPlayer(interface, rng), IdlePlayer(interface)]
        baselines = {}
        for name, player in zip(("random", "do nothing"), players, strict=True):
            episodes = self._play(player, Use.EVALUATION, self.episodes)
            is_cheap = self._cost(episodes) < (5000 if self.compiled else 1000)
            if is_cheap and not self.bots:
                episodes = self._play(player, Use.EVALUATION, self.enough(episodes["length"].mean()))
            baselines[name] = Evaluation.of(episodes).to_json()
        self.findings.baselines = baselines

    def check(self, policy: Policy, steps: int) -> tuple[bool, dict[str, float]]:
        """Whether this policy is the one to keep, and what was measured."""
        findings = self.findings
        episodes, scores = self._validate(policy)
        check: dict[str, Any] = {
            "steps": steps,
            "score": float(scores.mean()),
            "error": standard_error(scores),
        }
        check["length"] = float(episodes["length"].mean())
        if self.limits:
            check["excess"] = excess(self.limits, episodes, SAFELY_BELOW)
            self.samples |= {str(limit): samples_in(limit, episodes) for limit in self.limits}
            check["kept"] = not excess(self.limits, episodes)
        record = max(findings.checks, key=_rank, default=check)
        findings.checks.append(check)
        # Later is better unless the evidence says otherwise: the record itself owes something to luck.
        is_best = check["score"] >= record["score"] - (2 if self.bots else 1) * min(
            record["error"], check["error"]
        )
        if check.get("excess") or record.get("excess"):
            is_best = _rank(check) >= _rank(record)
        report = {"eval/return": float(episodes["return"].mean())}
        report |= {
            f"eval/metric/{limit.metric}": float(limit.values(episodes).mean()) for limit in self.limits
        }
        if "success" in episodes:
            report["eval/success"] = float(np.nan_to_num(episodes["success"]).mean())
        if self.bots:
            check["points"] = {
                name: float((part["outcome"].mean() + 1) / 2) for name, part in self._by_bot(episodes)
            }
            report |= {f"eval/versus/{name}": points for name, points in check["points"].items()}
            report["eval/rating"] = self.ratings()["policies"][str(steps)]
        elif (
            findings.solved_steps is None
            and not check.get("excess")
            and self._confirms(policy, scores, steps)
        ):
            findings.solved_steps, is_best = steps, True
        if is_best:
            findings.best_steps = steps
        # Checks grow rarer as the run goes on, and never take more than a small share of it.
        gap = min(0.15 * steps, self.options.steps / 25)
        findings.next_check = steps + max(gap, (6 if self.compiled else 2) * self._cost(episodes))
        return is_best, report

    def scores_as_before(self, best: Policy) -> bool:
        checks = [check for check in self.findings.checks if check["steps"] == self.findings.best_steps]
        scores = self._validate(best)[1]
        if not checks:
            return True
        shift, errors = (
            abs(scores.mean() - checks[-1]["score"]),
            (standard_error(scores), checks[-1]["error"]),
        )
        return bool(shift <= 3 * np.hypot(*errors) + 1e-6 * abs(scores.mean()))

    def start_over(self, best: Policy) -> None:
        """Forget what was measured, and set the best policy as the one to beat."""
        findings = self.findings
        findings.checks, findings.baselines, findings.solved_steps = [], {}, None
        self.measure_baselines()
        self.check(best, findings.best_steps)

    def has_settled(self, steps: int) -> bool:
        """Whether the policy has left the baselines behind, and twice the steps would add almost nothing."""
        findings = self.findings
        recent = [(np.log2(c["steps"]), c["score"]) for c in findings.checks if c["steps"] >= 0.4 * steps]
        too_soon = findings.solved_steps is None and steps < LEAST_BEFORE_SETTLING * self.options.steps
        if self.bots or too_soon or len(recent) < 5:
            return False
        record = max(findings.checks, key=lambda check: check["score"])
        gain = record["score"] - max(baseline["return_mean"] for baseline in findings.baselines.values())
        if self.threshold is not None and self.threshold - record["score"] > SETTLED_GAIN * gain:
            return False
        doublings, scores = np.transpose(recent)
        (slope, _), covariance = np.polyfit(doublings, scores, 1, cov=True)
        is_steady = slope + np.sqrt(covariance[0, 0]) <= self.settled_gain * gain
        return bool(gain > 4 * record["error"] and is_steady and record["score"] - scores.mean() < gain / 10)

    def measure(self, policy: Policy) -> list[Evaluation]:
        """On fresh seeds, against each bot."""
        rounds = -(-self.final_episodes(self.trials) * len(self.bots) // self.rows)
        episodes = self._play(policy, Use.EVALUATION, rounds * self.rows)
        return [Evaluation.of(part, name) for name, part in self._by_bot(episodes)]

    def final_episodes(self, trials: Trials) -> int:
        count = self.enough(length := max(check["length"] for check in self.findings.checks[-3:]))
        if self.options.eval_episodes:
            return count
        affordable = int((3e6 if self.compiled else 1e5) / length)
        return max(count, min(max(trials.windows, 4 * count * bool(self.limits)), affordable))

    def ratings(self) -> dict[str, dict[str, float]]:
        checks = self.findings.checks
        policies, bots = fit_ratings([check["points"] for check in checks], self.rows // len(self.bots))
        return {"bots": bots, "policies": {str(c["steps"]): r for c, r in zip(checks, policies, strict=True)}}

    def enough(self, length: float) -> int:
        """Episodes for a final measurement: many, unless they are long."""
        most, steps = (1000, 300_000) if self.compiled else (100, 25_000)
        return self.options.eval_episodes or int(np.clip(steps / length, most // 10, most))

    def _confirms(self, policy: Policy, returns: np.ndarray, steps: int) -> bool:
        """Plays fresh episodes until the mean is surely above the threshold, or seems not to be."""
        if self.threshold is None or returns.mean() + standard_error(returns) < self.threshold:
            return False
        fresh: Episodes = {}
        count = max(32, self.episodes)
        while count <= MOST_CONFIRMING_EPISODES // 2:
            fresh = merged(
                [fresh, self._play(policy, Use.CONFIRMATION, count, steps, len(fresh.get("row", ())))]
            )
            returns, count = fresh["return"], len(fresh["row"])
            margin, error = returns.mean() - self.threshold, standard_error(returns)
            if margin >= SURE * error and count >= 64:
                return True
            if margin < error * (count >= 256) / 2 or (self._cost(fresh) > 2 * steps and count >= 64):
                return False
        return False

    def _validate(self, policy: Policy) -> tuple[Episodes, np.ndarray]:
        """The episodes of a check, and the score of each."""
        episodes = self._play(policy, Use.VALIDATION, self.episodes)
        return episodes, (episodes["outcome"] + 1) / 2 if self.bots else episodes["return"]

    def _play(self, player: Player, use: Use, episodes: int, *salt: int) -> Episodes:
        if isinstance(player, Policy):
            player.rng = generator(self.options.seed, use, *salt)
        return self.trials.play(player, episodes, self._seed(use, *salt))

    def _seed(self, use: Use, *salt: int) -> int:
        return env_seed(self.options.seed, use, *salt)

    def _by_bot(self, episodes: Episodes) -> list[tuple[str, Episodes]]:
        bot = episodes["game"] // (self.rows // len(self.bots))
        return [(name, selected(episodes, bot == index)) for index, name in enumerate(self.bots)]

    @staticmethod
    def _cost(episodes: Episodes) -> int:
        return int(episodes["length"].sum())


def _rank(check: dict[str, Any]) -> tuple[float, float]:
    """Keeping the limits, or coming nearest to that, counts before the score."""
    return -check.get("excess", 0), check["score"]
