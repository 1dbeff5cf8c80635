"""Whether random play is ever told anything by the reward, and whether episodes start solved."""

import numpy as np

from luban.doctor.harness import policies, stats
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.lab import Lab
from luban.doctor.harness.subject import Subject
from luban.doctor.inspection import attributes
from luban.doctor.inspection.source import REWARD, TERMINATED
from luban.doctor.probes.gaming.search import Endings

RARE_EPISODES, RARE_STEPS = 0.025, 1 / 1000  # the shares below which a signal is sparse
MORE_STEPS = 9000


def judge_signal(lab: Lab, subject: Subject) -> None:
    episodes = lab.need_episodes()
    endings = Endings(lab, episodes)
    _judge_starts(lab, subject, endings)
    random = [episode for episode in episodes if episode.policy == "random"] or episodes
    signal = Signal(lab, random, endings)
    if signal.share(random) < 4 * RARE_EPISODES:
        allowance, rng = lab.allow(MORE_STEPS), lab.rng("signal")
        while allowance and sum(map(signal.tells, random)) < 8:
            limit = min(lab.horizon or 300, 2000)
            random.append(subject.play(lab.seed(3000 + len(random)), policies.uniform(rng), limit, "random"))
        random = [episode for episode in random if len(episode)]
        episodes = list(dict.fromkeys(episodes + random))
    everything = episodes + lab.discoveries
    rewards = np.concatenate([episode.rewards for episode in everything])
    if np.ptp(rewards) <= 1e-3 * np.abs(rewards).max() and _judge_constant(lab, subject, everything, rewards):
        return
    told, steps = sum(map(signal.tells, random)), sum(map(len, random))
    if told < RARE_EPISODES * len(random) and told < RARE_STEPS * steps:
        _report_sparse(lab, signal, random, everything)
    elif all(len(e) >= 200 and e.rewards[-1] and not any(e.rewards[:-1]) for e in random):
        text = f"the only reward comes at the last of {np.mean([len(e) for e in random]):.0f} steps"
        lab.warn("reward-sparse", "reward", text, random[0], position=REWARD)


class Signal:
    """What counts as being told something: a step that pays more than the usual, or reaching the goal."""

    def __init__(self, lab: Lab, random: list[Episode], endings: Endings) -> None:
        self.lab, self.endings = lab, endings
        actions, rewards, _ = stats.transitions(random)
        values, counts = np.unique(rewards.round(7), return_counts=True)
        self.usual = float(values[counts.argmax()])
        self.is_flat = counts.max() > 0.5 * counts.sum() or len(values) <= 3
        self.ceiling = self.usual + 1e-6
        self.costs_only = False
        if not self.is_flat:
            bulk = rewards <= np.percentile(rewards, 99.5)
            bulk &= rewards >= np.percentile(rewards, 2)
            error = stats.residuals(stats.action_terms(actions[bulk], lab.controls.whole), rewards[bulk])
            self.costs_only = bool(error.std() < 1e-4 * rewards[bulk].std()) and rewards[bulk].max() <= 0
            self.ceiling = 0.0
        # Penalties guide too, where avoiding them is the whole task.
        goal = endings.declared or any(
            max(e.rewards) > max(self.ceiling, 0) for e in lab.episodes + lab.discoveries if len(e)
        )
        self.has_goal = goal and self.usual <= 0 and (len(values) <= 8 or self.costs_only)

    def tells(self, episode: Episode) -> bool:
        if not (self.is_flat or self.costs_only) or not len(episode):
            return True
        if max(episode.rewards) > self.ceiling or (episode.success and episode.terminated and self.usual < 0):
            return True
        if self.has_goal:
            return False
        ends = self.endings.of(episode) != "lasted" and (self.usual != 0 or self.costs_only)
        return ends or (self.is_flat and min(episode.rewards) < self.usual - 1e-6)

    def share(self, episodes: list[Episode]) -> float:
        return float(np.mean([self.tells(episode) for episode in episodes]))


def _report_sparse(lab: Lab, signal: Signal, random: list[Episode], everything: list[Episode]) -> None:
    told, steps = sum(map(signal.tells, random)), sum(map(len, random))
    usual = "the cost of its actions" if signal.costs_only else f"the usual {signal.usual:g} a step"
    text = (
        f"random play got anything better than {usual} in {told} of {len(random)} episodes ({steps:,} steps)"
    )
    best = max(everything, key=lambda episode: (signal.tells(episode), max(episode.rewards)))
    reached = signal.tells(best)
    if reached:
        text += f". The search found an episode that does get there, and is paid {max(best.rewards):.3g}"
    if any(episode.shaping for episode in random):
        lab.note("reward-sparse", "reward", f"{text}. The potential guides the agent, so this is no obstacle")
    elif signal.costs_only and not reached and not signal.has_goal and lab.source.returns_literal(TERMINATED):
        text = "the reward depends on the action alone, never on the state"
        lab.warn("reward-constant", "reward", text, random[0].start(20), position=REWARD)
    else:
        lab.warn("reward-sparse", "reward", text, best if reached else random[0], position=REWARD)


def _judge_constant(lab: Lab, subject: Subject, episodes: list[Episode], rewards: np.ndarray) -> bool:
    """False where the reward is better called sparse."""
    value = float(np.median(rewards))
    lengths = {len(episode) for episode in episodes if episode.ended and len(episode) != lab.horizon}
    succeeded = any(episode.success for episode in episodes)
    if value and lengths:
        return value > 0  # the length of the episode carries the signal
    undecided = False
    if value <= 0 and not succeeded and np.ptp(rewards) == 0:
        statements = lab.source.flow(REWARD)
        conditional = lab.is_luban or not statements or any(statement.conditional for statement in statements)
        may_end = lab.is_luban or not lab.source.returns_literal(TERMINATED)
        unreached = may_end and (not lengths or lab.is_luban or lab.source.ends_in_several_ways())
        # A steady cost rewards an early ending, so an ending that was never reached is a sparse goal.
        if (
            (conditional and unreached)
            or (value < 0 and may_end and not lengths)
            or _pays_elsewhere(lab, subject, value)
        ):
            return False
        # A condition that never held may be impossible or only rare, and nothing here can tell which.
        undecided = conditional and not lengths
    exactly = "is" if np.ptp(rewards) == 0 else f"stays within {np.ptp(rewards):.1g} of"
    text = (
        f"the reward {exactly} {value:g} at all {len(rewards):,} steps played, so every policy earns the same"
    )
    if any(episode.shaping for episode in episodes):
        text += ". Potential shaping never changes which policy is best"
    lab.warn("reward-constant", "reward", text, episodes[0].start(20), position=REWARD)
    return not undecided


def _pays_elsewhere(lab: Lab, subject: Subject, usual: float) -> bool:
    """Put the env in states that play did not reach, by giving one attribute the value of another."""
    rng = lab.rng("elsewhere")
    subject.tampered = True
    try:
        for number in range(150):
            subject.play(lab.seed(number), policies.uniform(rng), 2)
            held = {
                p: v
                for p, v in subject.attributes().items()
                if isinstance(v, int | float | np.ndarray | np.number)
            }
            pairs = [(a, b) for a in held for b in held if a != b and np.shape(held[a]) == np.shape(held[b])]
            if not pairs or subject.episode.over:
                continue
            taker, giver = pairs[rng.integers(len(pairs))]
            if type(held[taker]) is type(held[giver]) and attributes.assign(
                subject.roots(), taker, held[giver]
            ):
                episode = subject.follow([lab.controls.zero])
                if not episode.broken and episode.rewards[-1] > usual:
                    return True
        return False
    finally:
        subject.tampered = False


def _judge_starts(lab: Lab, subject: Subject, endings: Endings) -> None:
    """Episodes that succeed on their first step, whatever the action."""
    if not lab.repeatable or not any(endings.of(episode) == "success" for episode in lab.need_episodes()):
        return
    constants, solved, tries = lab.controls.constants()[:4], [], 150
    for number in range(tries):
        wins = 0
        for action in constants:
            episode = subject.play(lab.seed(4000 + number), policies.constant(action), 1)
            if not len(episode) or endings.of(episode) != "success":
                break
            wins += 1
        if wins == len(constants) or (wins and not lab.controls.whole.any()):
            solved.append(episode.start(0))
    if solved and (lab.horizon or 2) > 1:
        text = (
            f"{len(solved)} of {tries} episodes succeed on their first step without the agent doing anything"
        )
        severity = "warning" if len(solved) >= 0.1 * tries else "note"
        lab.sight(
            "starts-solved", "reset", text, solved[0], severity=severity, place=lab.source.method("reset")
        )
