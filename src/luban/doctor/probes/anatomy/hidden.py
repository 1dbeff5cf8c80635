"""Looks for state that decides what happens next, yet cannot be told from the observation."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from luban.doctor.harness import stats
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.lab import Lab
from luban.doctor.inspection import attributes
from luban.doctor.inspection.source import OBSERVATION, names_in
from luban.doctor.probes.anatomy.trace import ANYWHERE, Tape

STEPS = 9000
SLIGHT, CLEAR, GROSS = 1e-4, 0.2, 1.0  # effects, in deviations of the reward or of a feature's change


@dataclass
class Effect:
    """What setting one attribute did, site by site."""

    sizes: list[float] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    beyond_reward: bool = False
    on_reward: bool = False
    lingers: bool = False  # it changed a reward after the first
    features: set[int] = field(default_factory=set)

    def count(self, size: float) -> int:
        return sum(each > size for each in self.sizes)


class Inquiry:
    def __init__(self, lab: Lab, tape: Tape, follows: dict[int, list[int]]) -> None:
        self.lab, self.tape, self.follows = lab, tape, follows
        self.followed = {column for columns in follows.values() for column in columns}
        varying = np.ptp(tape.features, axis=0) > 0
        self.explains_features = all(follows.get(feature) for feature in np.flatnonzero(varying).tolist())
        steps = np.diff(tape.features, axis=0)[~tape.is_last[:-1]]
        self.feature_scale = np.maximum(steps.std(axis=0), 0.02 * tape.features.std(axis=0)) + 1e-9
        rewards = np.concatenate([episode.rewards for episode in tape.episodes])
        spread = np.subtract(*np.percentile(rewards, [90, 10])) / 2.5
        self._reward_scale = max(spread, 0.3 * rewards.std()) + 1e-12
        self._effects: dict[int, Effect] = {}
        self._caches: list[int] = []

    @cached_property
    def _linear_error(self) -> np.ndarray:
        values = self.tape.values
        return stats.residuals(self.tape.features[:, :200], values).std(axis=0) / values.std(axis=0)

    def is_known(self, column: int) -> bool:
        """Whether the observation gives a column exactly."""
        return column in self.followed or self._linear_error[column] < 1e-4

    def echoes_action(self, column: int) -> bool:
        tape = self.tape
        rows = np.flatnonzero(tape.t > 0)
        actions = np.array([tape.episodes[tape.episode[row]].actions[tape.t[row] - 1] for row in rows])
        values = tape.values[rows, column]
        error = stats.residuals(stats.action_terms(actions, self.lab.controls.whole), values)
        return bool(error.std() < 1e-3 * values.std())

    def matters(self, column: int) -> bool:
        return self.effect(column).count(SLIGHT) > 0

    def effect(self, column: int) -> Effect:
        if column not in self._effects:
            tape, effect = self.tape, Effect()
            for row in tape.sites:
                donor = tape.donor(column, row)
                tape.visit(row)
                if donor is not None and tape.put(tape.columns[column], donor):
                    self.measure(effect, row, tape.run_on(row), endings=not tape.is_clock[column])
                if effect.count(GROSS) >= 8:
                    break
            self._effects[column] = effect
        return self._effects[column]

    def measure(self, effect: Effect, row: int, actual: Episode, endings: bool = True) -> None:
        expected, start = self.tape.expected(row), int(self.tape.t[row])
        end = min(len(actual), len(expected))
        if actual.broken or expected.broken or end <= start:
            return
        rewards = (
            np.abs(np.subtract(actual.rewards[start:end], expected.rewards[start:end])) / self._reward_scale
        )
        shifts = np.subtract(
            actual.observations[start + 1 : end + 1], expected.observations[start + 1 : end + 1]
        )
        shifts = np.nan_to_num(np.abs(shifts)) / self.feature_scale
        when = start + int(rewards.argmax())
        options = [
            (rewards.max(), f"the reward from {expected.rewards[when]:.3g} to {actual.rewards[when]:.3g}"),
            (shifts.max(), f"the next values of {self.lab.features.names[int(shifts.max(axis=0).argmax())]}"),
        ]
        if (actual.terminated, len(actual)) != (expected.terminated, len(expected)) and (
            actual.terminated or expected.terminated
        ):
            if not endings:
                return
            options.append((2 * GROSS, "whether the episode terminates"))
        effect.beyond_reward |= any(size > SLIGHT for size, _ in options[1:])
        effect.lingers |= bool((rewards[1:] > SLIGHT).any())
        effect.on_reward |= options[0][0] > SLIGHT
        effect.features.update(np.flatnonzero(shifts.max(axis=0) > SLIGHT).tolist())
        size, text = max(options)
        effect.sizes.append(float(size))
        effect.texts.append(text)
        effect.rows.append(row)

    def view_shift(self, row: int, columns: list[int], shifts: "list[float] | np.ndarray") -> np.ndarray:
        """How the observation at a row changes when some columns are shifted. They are left so."""
        tape = self.tape
        tape.visit(row)
        before = tape.look()
        for column, shift in zip(columns, shifts, strict=True):
            tape.put(tape.columns[column], shift=float(shift))
        return (tape.look() - before) / self.feature_scale

    def _alters_view(self, column: int) -> bool:
        """Whether the env's own method for the observation reads a column."""
        tape = self.tape
        for row in tape.sites[: 8 if self.lab.freezer else 3]:
            tape.visit(row)
            before = tape.look()
            if not tape.observer_is_pure:
                tape.visit(row)
            donor = tape.donor(column, row)
            if (
                donor is not None
                and tape.put(tape.columns[column], donor)
                and not np.allclose(tape.look(), before)
            ):
                return True
        return False

    def _is_shown(self, column: int) -> bool:
        tape = self.tape
        if tape.observer:
            return self._alters_view(column)
        if self.explains_features:
            return False
        # With no method to call, a mention in the making of the observation gives the benefit of the doubt.
        statements = self.lab.source.flow(OBSERVATION, "reset") + self.lab.source.flow(OBSERVATION)
        mentioned = names_in([s for s in statements if s.depth <= 1 and not s.assigns_attribute], 100)
        return not mentioned or attributes.name_of(tape.columns[column].path[:2]) in mentioned

    def _is_drawn_ahead(self, column: int) -> bool:
        """Luck that was drawn early is no more hidden than luck drawn when it is needed."""
        tape = self.tape
        fixed = ~(tape.changes != 0).any(axis=0)
        sizes = [len(attributes.numbers(tape.states[-1].get(each.path))) for each in tape.columns]
        if tape.is_clock[column]:
            tables = [c for c, size in enumerate(sizes) if fixed[c] and size >= 12]
            return bool(tables) or self._has_large_table()
        if fixed[column] and sizes[column] >= 12 and not self.lab.features.opaque:
            return self.effect(column).count(SLIGHT) < 3 or tape.columns[column].index is None
        return not fixed[column] and tape.persistence(column) < 0.25 and not self.echoes_action(column)

    def _has_large_table(self) -> bool:
        held = attributes.walk(self.tape.subject.roots())
        return any(attributes.length(value) > attributes.LARGEST for _, value in held)

    def judge(self) -> list[int]:
        """Report the hidden columns, and give the ones that the observation reads."""
        lab, tape = self.lab, self.tape
        allowance = lab.allow(STEPS)
        shown: list[int] = []
        suspects = []
        for column in range(len(tape.columns)):
            if self.is_known(column):
                shown.append(column)
            elif not allowance:
                lab.unchecked["hidden-state"] = "the env has more attributes than could be tried"
            elif self._is_shown(column):
                shown.append(column)
            elif tape.predictability[column] < 0.98:
                suspects.append(column)
        # A list of stages shows one item at a time.
        staged = {
            tape.columns[c].path for c in shown if c not in self.followed and not tape.changes[:, c].any()
        }
        hidden: dict[attributes.Path, int] = {}
        for column in suspects:
            path = tape.columns[column].path
            if path in hidden or path in staged or self._is_drawn_ahead(column):
                continue
            if not allowance:
                lab.unchecked["hidden-state"] = "the env has more attributes than could be tried"
            elif self.matters(column) and self._is_cache(column):
                self._caches.append(column)
            elif self.matters(column) and self._report(column):
                hidden[path] = column
        return shown

    def _is_cache(self, column: int) -> bool:
        """A value kept from the last step, such as the last distance, that the observation also implies."""
        if self.effect(column).beyond_reward or self.echoes_action(column):
            return False
        tape = self.tape
        overwritten = not self.effect(column).lingers and (tape.changes[:, column] != 0).mean() > 0.3
        if overwritten or tape.predictability[column] > 0.7:
            return True
        others = np.delete(tape.values, [column, *self._caches], axis=1)  # two cannot excuse each other
        moves = tape.changes[:, column].any()
        return bool(moves and stats.predictability(others, tape.values[:, [column]], tape.episode)[0] > 0.8)

    def _report(self, column: int) -> bool:
        tape, effect = self.tape, self.effect(column)
        name, changes = attributes.name_of(tape.columns[column].path), tape.changes[:, column]
        if tape.columns[column].index is not None and any(
            tape.columns[c].path == tape.columns[column].path for c in self.followed
        ):
            name = tape.columns[column].name
        best = int(np.argmax(effect.sizes))
        often = effect.count(CLEAR) >= 0.25 * len(effect.sizes) and effect.count(CLEAR) >= 2
        grave = often or (effect.count(GROSS) >= 2 and not tape.is_clock[column])
        if (
            self.lab.is_luban
        ):  # its author chose field by field what to show, so only a gaping hole is a warning
            usual = [
                # What is fixed for an episode, and only moves features, is a schedule that they reveal.
                size > CLEAR and (bool(changes.any()) or not text.startswith("the next values"))
                for size, text, row in zip(effect.sizes, effect.texts, effect.rows, strict=True)
                if row in tape.sites[:ANYWHERE]
            ]
            grave = sum(usual) >= 0.6 * min(ANYWHERE, len(effect.sizes)) and tape.predictability[column] < 0.5
        one_way = changes.any() and ((changes >= 0).all() or (changes <= 0).all())
        is_flag = np.unique(tape.values[:, column]).size <= 3 and tape.columns[column].index is None
        if one_way and is_flag and not effect.beyond_reward:  # it only keeps a bonus from being paid twice
            grave = False
        text = (
            f"{name} is not in the observation, but decides what happens: setting it to a value from another "
            f"moment changes {effect.texts[best]}, with the same observation and action"
        )
        row = effect.rows[best]
        episode = tape.episodes[tape.episode[row]].start(tape.t[row] + 1)
        place = self.lab.source.definition(name, "reset")
        frozen = not np.diff(tape.features, axis=0)[~tape.is_last[:-1]].any()
        if frozen and changes.any() and grave:
            text = f"the observation never changes within an episode, while {name} does"
            self.lab.warn("obs-stale", "obs", text, episode, position=OBSERVATION)
        else:
            self.lab.sight(
                "hidden-state", name, text, episode, severity="warning" if grave else "note", place=place
            )
        return grave
