"""A run's last measurement: its best policy beside every baseline, on each period of the data."""

from dataclasses import replace
from typing import NamedTuple

from luban.training.plan import Plan
from luban.training.policies.policy import Policy
from luban.training.scoring.contest import IDLE, RANDOM, Contest, Tuned
from luban.training.scoring.judge import Judge
from luban.training.scoring.players import bots_of
from luban.training.scoring.scores import Evaluation, compared
from luban.training.scoring.trials import Trials
from luban.training.seeds import Use, env_seed


class Conclusion(NamedTuple):
    evaluations: list[Evaluation]
    baselines: dict[str, Evaluation]
    periods: dict[str, Evaluation]  # training and validation, where the data is split
    contest: Contest | None  # that of the test, where the policy has no opponents to take turns with


def conclude(plan: Plan, judge: Judge, policy: Policy) -> Conclusion:
    options = plan.options
    early = {name: Evaluation(**fields) for name, fields in judge.findings.baselines.items()}
    if plan.self_play:
        return Conclusion(judge.measure(policy), early, {}, None)
    bots = [name for name in bots_of(judge.trials.stepper) if name in (options.bots or [name])]

    def contest(period: str, trials: Trials, use: Use, tuned: Tuned) -> Contest:
        return Contest(trials, env_seed(options.seed, use), judge.limits, tuned, plan.periods.named(period))

    def measured(contest: Contest) -> Evaluation:
        # Where steps are dear and there is nothing else to compare, the baselines from the start will do.
        is_paired = bool(plan.compiled or bots or options.split)
        first = contest.measure(policy, count := judge.final_episodes(contest.trials), paired=is_paired)
        if not is_paired:
            return replace(first, against={name: compared(first, each) for name, each in early.items()})
        longest = max(each.length_mean for each in early.values())
        count = count if contest.trials.windows else min(count, judge.enough(longest))
        return contest.compare(first, {name: name for name in (*bots, RANDOM, IDLE)}, count)

    tuned: Tuned = {}
    if options.tune:
        tuned = contest("validation", judge.trials, Use.VALIDATION, {}).tune(
            options.tune, bots, judge.episodes
        )
    contests = {"test": contest("test", judge.trials, Use.EVALUATION, tuned)}
    for period in plan.periods.rows:
        trials = judge.trials if period == "validation" else judge.trials_in(plan.periods[period])
        contests[period] = contest(period, trials, Use.EVALUATION, tuned)
    results = {period: measured(each) for period, each in contests.items()}
    test = results.pop("test")
    return Conclusion([replace(test, against={})], test.against, results, contests["test"])
