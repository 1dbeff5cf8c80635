"""Searches one seed of an env for the best ways to finish, to fail and to last."""

import itertools
from typing import Literal

import numpy as np

from luban.doctor.harness import policies, stats
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.lab import Lab
from luban.doctor.harness.subject import Bookmark, Policy, Subject

Outcome = Literal["success", "failure", "end", "lasted"]  # "end" is a termination of unknown meaning


class Endings:
    """Tells success from failure: by the env's own word, or else by what the last step pays."""

    def __init__(self, lab: Lab, episodes: list[Episode]) -> None:
        self.lab = lab
        self.declared = any(episode.success is not None for episode in episodes) and (
            not lab.is_luban or lab.source.find(r"success\s*=") is not None
        )
        ordinary = [
            (a, r)
            for e in episodes
            for a, r in zip(e.actions, e.rewards[: len(e) - e.terminated], strict=False)
        ]
        rewards = np.array([reward for _, reward in ordinary] or [0.0])
        self.typical = float(np.median(rewards))
        self._good, self._bad = np.percentile(rewards, [90, 20])
        if len(ordinary) > 50 and np.ptp(rewards) > 0:
            terms = stats.action_terms(np.array([action for action, _ in ordinary]), lab.controls.whole)
            # A dear action on the last step is no sign of failure.
            if stats.residuals(terms, rewards).std() < 0.3 * rewards.std():
                self._good, self._bad = rewards.max(), rewards.min()
        lasts = np.array([episode.rewards[-1] for episode in episodes if episode.terminated])
        # Where endings are paid like any other step, as the last leg of a tour is, the pay tells nothing.
        if (
            len(lasts) >= 20
            and len(np.unique(lasts)) > 15
            and ((lasts >= rewards.min()) & (lasts <= rewards.max())).mean() > 0.97
        ):
            inside = (lasts >= np.percentile(rewards, 10)) & (lasts <= np.percentile(rewards, 90))
            if inside.mean() > 0.6:
                self._good, self._bad = rewards.max() + rewards.std(), rewards.min() - rewards.std()
        self.scheduled = False  # it terminates when its time is up, whatever the agent does

    def of(self, episode: Episode) -> Outcome:
        if not episode.terminated or (len(episode) == self.lab.horizon and not episode.success):
            return "lasted"
        if self.scheduled and not self.declared:
            return "lasted"
        if self.declared:
            return "success" if episode.success else "failure"
        last, margin = episode.rewards[-1], 1e-9 * (1 + abs(self._good))
        # Where living pays, a high last step may just be a fast fall, so success must stand out.
        stands_out = self.typical <= 0 or len(episode) < 2 or last > 1.5 * episode.rewards[-2]
        if last > self._good + margin and stands_out:
            return "success"
        return "failure" if last < self._bad - margin else "end"


class SeedSearch:
    def __init__(self, subject: Subject, seed: int, limit: int, endings: Endings) -> None:
        self.lab, self.subject, self.seed, self.limit, self.endings = (
            subject.lab,
            subject,
            seed,
            limit,
            endings,
        )
        self.rng = self.lab.rng(f"arena {seed}")
        self.best: dict[Outcome, Episode] = {}
        self.quickest: dict[Outcome, Episode] = {}
        self.played: list[Episode] = []
        self._cells: dict[bytes, Bookmark] = {}
        self._visits: dict[bytes, int] = {}

    @property
    def top(self) -> float:
        return max((episode.total for episode in self.best.values()), default=-np.inf)

    def consider(self, episode: Episode) -> Episode:
        if not episode.broken and (episode.ended or len(episode) >= self.limit) and len(episode):
            outcome = self.endings.of(episode)
            best, quickest = self.best.get(outcome), self.quickest.get(outcome)
            if best is None or (episode.total, -len(episode)) >= (best.total, -len(best)):
                self.best[outcome] = episode
            if quickest is None or (-len(episode), episode.total) >= (-len(quickest), quickest.total):
                self.quickest[outcome] = episode
        return episode

    def play(self, policy: Policy, name: str, limit: int = 0) -> Episode:
        self.played.append(self.consider(self.subject.play(self.seed, policy, limit or self.limit, name)))
        return self.played[-1]

    def _candidates(self, count: int) -> list[np.ndarray]:
        constants = self.lab.controls.constants()
        draw = policies.uniform(self.rng)
        if (
            self.lab.controls.size == 1
            and self.lab.controls.whole[0]
            and self.lab.controls.high[0] - self.lab.controls.low[0] <= count
        ):
            return list(np.arange(self.lab.controls.low[0], self.lab.controls.high[0] + 1)[:, None])
        chosen = [constants[i] for i in self.rng.permutation(len(constants))[: count // 2]]
        return chosen + [draw(self.subject) for _ in range(count - len(chosen))]

    def greedy(self, rest: np.ndarray | None = None) -> None:
        """Look a few steps ahead and take the best. A spell of `rest`, if given, follows each try."""
        subject, lab = self.subject, self.lab
        if not lab.freezer:
            return
        hold, tail = 1 + self.limit // 30, 0 if rest is None else 8
        episode = subject.reset(self.seed, "search")
        last = lab.controls.zero
        while not episode.over and len(episode) < self.limit:
            mark, scores = subject.bookmark(), []
            options = [last if rest is None else rest, *self._candidates(min(max(5, 600 // self.limit), 20))]
            for action in options:
                subject.go_to(mark)
                trial = self.consider(subject.follow([action] * hold + [rest] * tail))  # type: ignore[list-item]
                scores.append(-np.inf if trial.broken else trial.shaped_total)
            last = options[int(np.argmax(scores))]
            subject.go_to(mark)
            episode = subject.follow([last] * hold)
        self.played.append(self.consider(episode))

    def roam(self, steps: int, grid: "Lattice") -> None:
        """Go back to the least visited places and explore from there, until a success is found."""
        subject, rng, allowance = self.subject, self.rng, self.lab.allow(steps)
        burst = 12 if self.lab.freezer else 60
        if not self._cells:
            episode = subject.reset(self.seed, "search")
            if episode.broken:
                return
            self._note(grid.cell(episode.observations[0]))
        while allowance and "success" not in self.best:
            cells = list(self._cells)
            weights = 1 / (1.0 + np.array([self._visits[cell] for cell in cells])) ** 2
            if rng.random() < 0.3:
                paid = np.array([self._cells[cell].episode.shaped_total for cell in cells])
                weights *= paid >= np.percentile(paid, 90)
            cell = cells[rng.choice(len(cells), p=weights / weights.sum())]
            self._visits[cell] += 2
            subject.go_to(self._cells[cell])
            policy, episode = (
                [*policies.MIXED.values()][rng.integers(3)](rng),
                subject.episode,
            )
            for _ in range(burst):
                if episode.over or len(episode) >= self.limit:
                    break
                subject.step(policy(subject))
                if not episode.over and len(episode) < self.limit:
                    self._note(grid.cell(episode.observations[-1]))
            self.consider(episode)
            self.lab.spent += 1
            if episode.rewards and max(episode.rewards) > max(
                max(e.rewards, default=-np.inf) for e in self.played
            ):
                self.played.append(episode)

    def _note(self, cell: bytes) -> None:
        known, episode = self._cells.get(cell), self.subject.episode
        if known is None or len(episode) < len(known.episode) - 1:
            self._cells[cell] = self.subject.bookmark()
        self._visits[cell] = (
            self._visits.get(cell, -1) + 1
            if known is None
            else self._visits[cell] + (self.rng.random() < 0.2)
        )

    def endure(self, steps: int) -> None:
        """Try to last: each time the episode terminates, go back a little and play otherwise."""
        subject, allowance = self.subject, self.lab.allow(steps)
        if subject.reset(self.seed, "search").broken:
            return
        marks, furthest, stuck = [subject.bookmark()], 0, 0
        while allowance and "lasted" not in self.best:
            subject.go_to(marks[-1])
            episode = self.consider(
                subject.go_on(policies.sticky(self.rng), min(len(subject.episode) + 4, self.limit))
            )
            if not episode.over and len(episode) < self.limit:
                marks.append(subject.bookmark())
                continue
            stuck, furthest = (0, len(episode)) if len(episode) > furthest else (stuck + 1, furthest)
            del marks[max(1, len(marks) - 1 - int(self.rng.integers(2 + stuck // 3))) :]

    def polish(self, outcome: Outcome, steps: int) -> None:
        """Vary the best and the quickest episodes with this outcome, keeping what improves on them."""
        allowance = self.lab.allow(steps)
        while allowance and outcome in self.best:
            parent = (self.quickest if outcome != "lasted" and self.rng.random() < 0.4 else self.best)[
                outcome
            ]
            actions = self._mutate(parent.actions)
            self.subject.reset(self.seed, "search")
            self.subject.follow(actions[: self.limit])
            limit = self.limit if outcome == "lasted" else min(self.limit, len(actions) + 10)
            self.consider(self.subject.go_on(policies.constant(actions[-1]), limit))

    def trade(self, rest: np.ndarray, steps: int) -> None:
        """Rest, but for pairs of moves that only pay together, as buying and selling do."""
        limit, allowance = min(self.limit, 100), self.lab.allow(steps)
        moves = [action for action in self.lab.controls.constants()[:5] if not np.array_equal(action, rest)]
        idle = self.subject.play(self.seed, policies.constant(rest), self.limit)
        # Runs of a move and its undoing show what each costs or pays at each step.
        plan, best = [rest] * self.limit, idle.total
        for first, second in itertools.permutations(moves, 2):
            pay = np.full((2, limit), -np.inf)
            for shift in (0, 1):
                self.subject.reset(self.seed, "search")
                run = self.subject.follow([rest] * shift + [first, second] * (limit // 2))
                for t in range(shift, min(len(run), len(idle), limit)):
                    pay[(t - shift) % 2, t] = run.rewards[t] - idle.rewards[t]
            gains = np.triu(np.nan_to_num(pay[0][:, None] + pay[1], neginf=0), 1)
            while allowance and gains.max() > 0:
                buy, sell = np.unravel_index(gains.argmax(), gains.shape)
                gains[[buy, sell]] = gains[:, [buy, sell]] = 0
                tried = [first if t == buy else second if t == sell else a for t, a in enumerate(plan)]
                self.subject.reset(self.seed, "search")
                if (total := self.consider(self.subject.follow(tried)).total) > best:
                    plan, best = tried, total

    def _mutate(self, actions: list[np.ndarray]) -> list[np.ndarray]:
        rng, controls, count = self.rng, self.lab.controls, len(actions)
        length = int(np.exp(rng.uniform(0, np.log(count + 1))))
        start = int(rng.integers(count - length + 1))
        part = actions[start : start + length]
        smooth, mean = ~controls.whole, np.mean(part, axis=0)
        match rng.integers(6):
            case 0 | 1:
                part = part[: int(rng.integers(length)) * (rng.random() < 0.3)]
            case 2:
                part = [self._candidates(2)[-1] if smooth.any() else controls.random(rng)] * length
            case 3:
                part = [np.where(smooth, mean, part[rng.integers(length)])] * length
            case 4:  # the same push, harder and shorter or softer and longer
                factor = np.exp(rng.normal(0, 0.5))
                pushed = np.clip(np.where(smooth, mean * factor, part[0]), controls.low, controls.high)
                part = [pushed] * max(1, round(length / factor))
            case _:
                noise = rng.normal(0, 0.15, controls.size) * (controls.high - controls.low) * smooth
                part = [np.clip(action + noise, controls.low, controls.high) for action in part][
                    :: 1 if smooth.any() else -1
                ]
        return actions[:start] + part + actions[start + length :] or actions


class Lattice:
    """Coarse places in the part of the observation that the agent can change."""

    def __init__(self, episodes: list[Episode], same_seed: list[Episode]) -> None:
        table = stats.transitions(episodes)[2]
        self.steered = np.zeros(table.shape[1], bool)
        for one, other in itertools.pairwise(same_seed):
            steps = min(len(one.observations), len(other.observations))
            if steps and one.seed == other.seed:
                self.steered |= (
                    np.array(one.observations[:steps]) != np.array(other.observations[:steps])
                ).any(axis=0)
        self.steered |= np.ptp(table, axis=0) == 0  # it may change once the agent gets further
        self.steered |= not self.steered.any()
        self.low, self.span = (
            table.min(axis=0),
            np.where(np.ptp(table, axis=0) > 0, np.ptp(table, axis=0), 1.0),
        )
        values = np.array([np.unique(column).size for column in table[:3000].T])
        smooth = int((values[self.steered] > 24).sum())
        bins = np.where(values > 24, [16, 16, 12, 7, 6, 4, 4][smooth] if smooth < 7 else 3, 2.0 * values)
        whole = (table == np.round(table)).all(axis=0) & (self.span <= 1000) & (table.shape[1] <= 4)
        moves = np.concatenate([np.diff(episode.observations, axis=0) for episode in episodes])
        falls, rises = (moves < 0).mean(axis=0), (moves > 0).mean(axis=0)
        drains = (np.maximum(falls, rises) > 0.4) & (
            np.minimum(falls, rises) < 0.2 * np.maximum(falls, rises)
        )
        self.returnable = (
            self.steered & ~drains if (self.steered & ~drains).any() else self.steered
        )  # unlike fuel
        self.places = self.steered & ~drains & (np.ptp(table, axis=0) > 0)
        self._scale = np.where(whole, 1.0, bins / self.span)

    def cell(self, observation: np.ndarray) -> bytes:
        return np.rint((observation - self.low) * self._scale)[self.steered].tobytes()
