"""Whether every part of the action does something, and whether the mask tells the truth."""

import itertools
from collections.abc import Callable

import numpy as np

from luban.doctor.harness import policies, stats
from luban.doctor.harness.episode import Episode, varied
from luban.doctor.harness.lab import Lab
from luban.doctor.harness.subject import Bookmark, Subject

MOST_CHOICES, MOST_CONTROLS = 32, 64
PATIENCE = 3500  # steps without a difference before a control counts as dead
Change = Callable[[np.ndarray], np.ndarray]


def influence(lab: Lab) -> None:
    episodes = lab.need_replays()
    with Subject(lab) as subject:
        bench = Bench(lab, subject, episodes)
        controls = lab.controls
        if controls.size > MOST_CONTROLS:
            lab.unchecked["action-ignored"] = f"only {MOST_CONTROLS} of {controls.size} controls were tried"
        for index in range(min(controls.size, MOST_CONTROLS)):
            choices = int(controls.high[index] - controls.low[index] + 1)
            if controls.low[index] == controls.high[index]:
                continue
            if bench.dead >= 3:
                break
            dead, listed = bench.dead, controls.whole[index] and choices <= MOST_CHOICES
            if controls.size > 1 or not listed:
                bench.try_control(index)
            if listed and bench.dead == dead:
                bench.try_choices(index)
        bench.try_reward()
        if lab.has_masks and len(controls.heads) == 1 and not lab.is_luban:
            bench.try_mask()


class Bench:
    def __init__(self, lab: Lab, subject: Subject, episodes: list[Episode]) -> None:
        self.lab, self.subject, self.dead = lab, subject, 0
        mixed = [episode for episode in episodes if episode.policy in policies.MIXED] or episodes
        self.trials = list(dict.fromkeys([mixed[0], *lab.discoveries[:6], *varied(mixed, 6), *mixed]))
        actions, _, observations = stats.transitions(episodes)
        # A feature that only repeats the last action is no proof that the action did anything.
        error = stats.residuals(stats.action_terms(actions, lab.controls.whole), observations[:, :256])
        self.telling = np.ones(lab.features.size, bool)
        self.telling[:256] = error.std(axis=0) > 1e-5 * observations[:, :256].std(axis=0)
        self._marks: list[tuple[Bookmark, list[np.ndarray]]] = []

    def mark(self, number: int) -> tuple[Bookmark, list[np.ndarray]]:
        """A moment of some episode, and the two actions that followed the next."""
        while len(self._marks) <= number:
            count = len(self._marks)
            trial = self.trials[count % len(self.trials)]
            step = (count * 7) % min(len(trial), 40 if self.lab.freezer else 8)
            self.subject.replay(trial.start(step))
            self._marks.append((self.subject.bookmark(), trial.actions[step : step + 3]))
        return self._marks[number]

    def outcome(self, number: int, index: int, value: float, steps: int = 3) -> bytes | None:
        """What follows from one value of one control at a marked moment; None where it is not allowed."""
        mark, (first, *rest) = self.mark(number)
        action = np.where(np.arange(first.size) == index, value, first)
        if mark.mask is not None and not np.array_equal(
            self.lab.controls.legalise(action, mark.mask), action
        ):
            return None
        self.subject.go_to(mark)
        episode, start = self.subject.follow([action, *rest][:steps]), len(mark.episode)
        seen = [observation[self.telling] for observation in episode.observations[start + 1 :]]
        return np.concatenate(
            [*seen, episode.rewards[start:], [episode.terminated, episode.broken]]
        ).tobytes()

    def replay_both(self, trial: Episode, first: Change, second: Change) -> tuple[bool, np.ndarray]:
        """Whether two variants of an episode went differently, and how much more the second was paid."""
        runs = []
        for change in (first, second):
            self.subject.reset(trial.seed)
            runs.append(self.subject.follow(map(change, trial.actions)))
        one, other = runs
        if (len(one), one.terminated, one.broken) != (len(other), other.terminated, other.broken):
            return True, np.zeros(0)
        views = [np.array(run.observations)[:, self.telling] for run in runs]
        return not np.array_equal(views[0], views[1], equal_nan=True), np.subtract(other.rewards, one.rewards)

    def search_difference(self, first: Change, second: Change, only_costs: bool = False) -> np.ndarray | None:
        """The gains in reward over many episodes; None as soon as the variants are shown to differ."""
        allowance, gains = self.lab.allow(2 * PATIENCE), np.zeros(0)
        for trial in [self.trials[0].start(8), *(trial.start(400) for trial in self.trials)]:
            if not allowance:
                break
            changed = [not np.array_equal(first(action), second(action)) for action in trial.actions]
            if not any(changed):
                continue
            differs, gain = self.replay_both(trial, first, second)
            gains = np.append(gains, gain[changed[: len(gain)]])
            if differs or (gains < 0).any() or (gains.any() and not only_costs):
                return None
        return gains if gains.size >= 30 else None

    def report(self, index: int, culprit: str, text: str, sure: bool = True) -> None:
        self.dead += 1
        place = self.lab.source.find(r"action_space\s*=|action\s*=\s*luban") or self.lab.source.method("step")
        severity = "warning" if sure else "note"
        self.lab.sight(
            "action-ignored", culprit, text, self.trials[0].start(20), severity=severity, place=place
        )

    def try_control(self, index: int) -> None:
        controls, name = self.lab.controls, self.lab.controls.names[index]
        low, high, is_this = controls.low[index], controls.high[index], np.arange(controls.size) == index
        margin = 0.0 if controls.whole[index] else 0.01 * (high - low)

        def inside(action: np.ndarray) -> np.ndarray:
            return np.where(is_this, np.clip(action, low + margin, high - margin), action)

        rest = np.clip(controls.zero[index], low + margin, high - margin)
        gains = self.search_difference(
            inside, lambda a: np.where(is_this, rest, a), only_costs=controls.size > 1
        )
        if gains is None:
            return self.try_range(index)
        if not gains.any():
            at_ends = any(self.outcome(n, index, low) != self.outcome(n, index, high) for n in range(3))
            what = "does nothing except exactly at its bounds" if at_ends else "does nothing"
            self.report(
                index,
                name,
                f"{name} {what}: changing it in {gains.size:,} steps changed no observation or reward",
            )
        elif np.ptp(np.array(self.trials[0].observations)[:, self.telling], axis=0).any() and self.others_act(
            index
        ):
            self.report(
                index,
                name,
                f"{name} only costs: in {gains.size:,} steps it changed "
                "no observation and never earned anything",
            )

    def others_act(self, index: int) -> bool:
        low, keep = self.lab.controls.low, np.arange(self.lab.controls.size) == index
        return self.replay_both(self.trials[0].start(30), lambda a: a, lambda a: np.where(keep, a, low))[0]

    def try_range(self, index: int) -> None:
        """Whether much of a continuous range is clipped away."""
        controls = self.lab.controls
        if controls.whole[index] or controls.size > 6:
            return
        grid = np.linspace(controls.low[index], controls.high[index], 11)
        flat = np.ones(10, bool)
        for number in range(12):
            outcomes = [self.outcome(number, index, value, 2) for value in grid]
            flat &= [first == second for first, second in itertools.pairwise(outcomes)]
            if flat.sum() < 4:
                return
        if not flat.all():
            name, dead = controls.names[index], np.flatnonzero(flat)
            stretch = np.split(dead, np.flatnonzero(np.diff(dead) > 1) + 1)
            widest = max(stretch, key=len)
            text = (
                f"{name} ranges over [{grid[0]:g}, {grid[-1]:g}], but "
                f"all values from {grid[widest[0]]:.3g} to "
                f"{grid[widest[-1] + 1]:.3g} did the same in every moment tried"
            )
            self.lab.note("action-scale", name, text, place=self.lab.source.find(r"action_space\s*="))

    def try_choices(self, index: int) -> None:
        controls, name = self.lab.controls, self.lab.controls.names[index]
        values = np.arange(controls.low[index], controls.high[index] + 1)
        alike = set(itertools.combinations(values, 2))
        everything, allowed = len(alike), set()
        for number in range(10):
            outcomes = {
                value: self.outcome(number, index, value) for value in {v for pair in alike for v in pair}
            }
            allowed |= {value for value, outcome in outcomes.items() if outcome is not None}
            alike = {
                (a, b) for a, b in alike if None in (outcomes[a], outcomes[b]) or outcomes[a] == outcomes[b]
            }
            if not alike:
                return
        is_this = np.arange(controls.size) == index
        if len(alike) == everything:
            gains = self.search_difference(lambda a: a, lambda a: np.where(is_this, values[0], a))
            if gains is not None:
                text = (
                    f"{name} does nothing: changing it in {gains.size:,} "
                    "steps changed no observation or reward"
                )
                return self.report(index, name, text)
        allowance = self.lab.allow(3 * PATIENCE)
        alike = {pair for pair in alike if allowed.issuperset(pair)}  # a forbidden choice is replaced
        for a, b in sorted(alike):
            if not allowance:
                break
            gains = self.search_difference(
                lambda action: action,
                lambda action, a=a, b=b: np.where(is_this & np.isin(action, (a, b)), a + b - action, action),  # type: ignore[misc]
            )
            if gains is not None:
                text = (
                    f"{name} {a:g} and {name} {b:g} do the same: swapping "
                    f"them in {gains.size:,} steps changed no "
                    "observation or reward, so one of them has no effect of its own"
                )
                # Luban replaces an illegal choice of one head, which makes it look like another.
                sure = not (self.lab.is_luban and controls.size > 1)
                return self.report(index, f"{name} {b:g}", text, sure)

    def try_reward(self) -> None:
        """Whether the reward, though it varies, is the same whatever the agent does."""
        lab, rng = self.lab, self.lab.rng("reward")
        trials = [trial.start(300) for trial in self.trials[:12]]
        if lab.broke("reward-constant", "reward-sparse") or self.dead:
            return
        for number, trial in enumerate(trials):
            rewards = self.subject.replay(trial).rewards
            for policy in (
                policies.extreme(rng),
                policies.constant(lab.controls.constants()[-1 - number % 2]),
            ):
                if self.subject.play(trial.seed, policy, len(trial.actions)).rewards != rewards:
                    return
        if len({reward for trial in self.trials[:12] for reward in trial.rewards}) > 1:
            text = (
                f"the reward varies, but not with the actions: {len(trials)} "
                "seeds each paid the same to three policies"
            )
            lab.warn("reward-constant", "reward", text, trials[0].start(20), position=1)

    def try_mask(self) -> None:
        """An allowed action that is punished and does nothing, while a forbidden one works."""
        lab, subject = self.lab, self.subject
        still = ~stats.clock_features(lab.need_episodes()) & self.telling & ~lab.features.is_mask
        subject.tampered = True  # the env owes nothing to a forbidden action
        cases, works = [], set()
        for number in range(30 if lab.controls.heads[0] <= MOST_CHOICES else 0):
            mark, _ = self.mark(number)
            if mark.mask is None:
                continue
            results = []
            for choice in range(mark.mask.size):
                subject.go_to(mark)
                subject.mask = None
                episode = subject.follow([lab.controls.low + choice])
                moved = (
                    not episode.broken and (episode.observations[-1] != episode.observations[-2])[still].any()
                )
                results.append((moved, -np.inf if episode.broken else episode.rewards[-1]))
            moved, rewards = np.array(results).T
            works |= set(np.flatnonzero(moved))
            refused = (
                (moved == 0)
                & (rewards == rewards.min())
                & (rewards < min(0, np.median(rewards[moved > 0]) if moved.any() else 0))
            )
            if (mark.mask & refused).any() and (~mark.mask & (moved > 0)).any():
                cases.append(
                    (mark, int((mark.mask & refused).argmax()), int((~mark.mask & (moved > 0)).argmax()))
                )
        if len(cases := [case for case in cases if case[1] in works]) >= 2:
            mark, allowed, forbidden = cases[0]
            text = (
                f"after {len(mark.episode)} steps the mask allows action "
                f"{allowed}, which is punished and changes "
                f"nothing, but forbids action {forbidden}, which works"
            )
            lab.warn("action-mask", "mask", text, mark.episode, place=lab.source.find(r"action_mask"))
