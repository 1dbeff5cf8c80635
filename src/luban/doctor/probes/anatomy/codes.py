"""Two faults in how a state is put into numbers: states that share a code, and an angle that winds on."""

import itertools

import numpy as np

from luban.doctor.harness import stats
from luban.doctor.harness.lab import Lab
from luban.doctor.inspection.source import OBSERVATION, REWARD
from luban.doctor.probes.anatomy.hidden import CLEAR, Effect, Inquiry
from luban.doctor.probes.anatomy.trace import Tape


def judge_codes(lab: Lab, tape: Tape) -> None:
    """A code that is made of whole-number attributes, has room for them all, and still gives some alike."""
    whole = [
        c for c in range(len(tape.columns)) if (tape.values[:, c] % 1 == 0).all() and not tape.is_clock[c]
    ]
    for name, codes, room in _codes(lab, tape):
        groups = (group for size in (2, 3, 4) for group in itertools.combinations(whole[:8], size))
        group = next((list(group) for group in groups if _makes(tape.values[:, group], codes)), None)
        if group is None:
            continue
        states, first = np.unique(tape.values[:, group], axis=0, return_index=True)
        used = codes[first]
        possible = np.prod([len(np.unique(values)) for values in states.T])
        slopes = np.linalg.lstsq(np.c_[states, np.ones(len(states))], used)[0][:-1]
        is_offset = slopes.min() < -0.5  # where the goal lies from here is meant to be the same for many
        if possible <= room and not is_offset and len(np.unique(used)) < len(used):
            shared = max(used, key=used.tolist().count)
            rows = first[used == shared][:2]
            names = [tape.columns[c].name for c in group]
            one, other = (", ".join(f"{value:g}" for value in tape.values[row, group]) for row in rows)
            text = (
                f"different states share a code: {name} is {shared:g} both "
                f"when ({', '.join(names)}) is ({one}) "
                f"and when it is ({other}). {len(states)} states gave "
                f"{len(np.unique(used))} of the {room} codes"
            )
            example = tape.episodes[tape.episode[rows[1]]].start(tape.t[rows[1]])
            lab.warn("obs-collision", name, text, example, position=OBSERVATION)


def _codes(lab: Lab, tape: Tape) -> list[tuple[str, np.ndarray, int]]:
    """Each feature that names a state, and each one-hot array, with how many states it has room for."""
    low, high = lab.features.limits()
    found = [
        (lab.features.names[f], tape.features[:, f], int(high[f] - low[f] + 1))
        for f in np.flatnonzero((lab.features.kinds == "category") & (high - low >= 5))[:8]
    ]
    for part in lab.features.parts:
        block = tape.features[:, part.start : part.start + part.kept.size]
        if block.shape[1] >= 6 and np.isin(block, (0, 1)).all() and (block.sum(axis=1) == 1).all():
            found.append((f"the 1 in {part.name}", block.argmax(axis=1).astype(float), block.shape[1]))
    return found


def _makes(values: np.ndarray, codes: np.ndarray) -> bool:
    """Whether the codes are a sum of multiples, or of products, in which every column takes part."""
    if np.ptp(codes) == 0:
        return False

    def exact(columns: np.ndarray) -> bool:
        products = [a * b for a, b in itertools.combinations(columns.T, 2)]
        return bool(np.abs(stats.residuals(np.column_stack([columns, *products]), codes)).max() < 1e-6)

    return exact(values) and not any(exact(np.delete(values, at, axis=1)) for at in range(values.shape[1]))


def judge_windings(inquiry: Inquiry, shown: list[int]) -> None:
    """An attribute that is observed as an angle, while the reward tells one turn of it from the next."""
    lab, tape = inquiry.lab, inquiry.tape
    smooth = [
        c for c in shown if not inquiry.is_known(c) and np.ptp(tape.values[:, c]) > 3 and not tape.is_clock[c]
    ]
    for column, turn in itertools.product(smooth[:6] if tape.observer_is_pure else (), (2 * np.pi, 360.0)):
        if np.ptp(tape.values[:, column]) < turn:  # it is kept within one turn
            continue
        effect = Effect()
        for row in tape.sites[:6]:
            half, full = (
                np.abs(inquiry.view_shift(row, [column], [shift])).max() for shift in (turn / 2, turn)
            )
            if not (half > 0.1 and full < 1e-2):
                break
            inquiry.measure(effect, row, tape.run_on(row))
        else:
            if effect.count(CLEAR) >= 4 and effect.on_reward and not effect.features:
                name = tape.columns[column].name
                text = (
                    f"{name} winds on without being wrapped: adding a "
                    "whole turn to it leaves the observation "
                    f"as it is, but changes {effect.texts[0]}"
                )
                example = tape.episodes[tape.episode[effect.rows[0]]].start(tape.t[effect.rows[0]] + 1)
                return lab.warn("angle-unwrapped", name, text, example, position=REWARD)
