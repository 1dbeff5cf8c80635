"""Random small classes take the steps that the same rules take on plain Python objects, in both modes."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

import luban

TEMPLATE = """
import enum, math
import numpy as np
import luban

class Mood(enum.IntEnum):
    CALM = 0
    WARY = 1
    WILD = 2

class Side(enum.Enum):
    LEFT = 0
    RIGHT = 1

class PlainUnit:
    def nudge(self, by):
        self.x = math.tanh(self.x + by)
        return self.hp

class Unit(PlainUnit, luban.Struct):
    hp: int = luban.observed(-9, 9)
    x: float = luban.observed(-3, 3)

class Rules:
    def push(self, old, by):
        self.vector = np.tanh(self.vector + by)
        return float(self.vector[0] - old[0])
    def step(self, action):
        i, old, unit = 0, self.vector, self.units[0]
{body}
        self.b += float(old[0]) + unit.hp

class Plain(Rules):
    def finish(self, success):
        self.is_success = bool(success)

class Made(Rules, luban.Env):
    action = luban.Heads(pick=luban.Discrete(3), force=(-2, 2))
    max_steps = 7
    gain: float = luban.setting(luban.Range(0.5, 1.5))
    a: float = luban.observed(-2, 2)
    b: float = luban.observed(raw=True)
    n: int = luban.observed(0, 4, one_hot=True)
    flag: bool = luban.observed()
    mood: Mood = luban.observed()
    carried: int = luban.persistent()
    cells: luban.Array[np.int16] = luban.array(2, 3)
    units: luban.Array[Unit] = luban.array({units})
    side: Side
    vector: luban.Array[float] = luban.array(2)
    small: luban.Array[np.uint8] = luban.array(2, default=200)
    single: luban.Array[np.float32] = luban.array(2, default=0.1)
    score: float = luban.reward(0.5)
    def reset(self):
        self.a = self.rng.normal()
    def potential(self):
        return self.a
"""
WHOLES = [
    "self.n",
    "action.pick",
    "self.steps",
    "self.carried",
    "self.cells[1, i % 3]",
    "self.units[-1].hp",
    "i",
]
REALS = ["self.a", "self.b", "self.gain", "action.force", "self.units[0].x", "self.rng.uniform(-1, 1)"]
GRAMMAR = {
    "whole": [
        *(
            "({whole} + {whole})",
            "({whole} * {whole})",
            "({whole} - {truth})",
            "({whole} // -3)",
            "({whole} % 5)",
        ),
        *("max({whole}, {whole})", "self.rng.integers(-2, 4)", "round(3 * {real} + 0.123)", "({whole} & 6)"),
        *("({whole} if {truth} else {whole})", "self.rng.poisson(2.5)", "sum(u.hp > 0 for u in self.units)"),
        *("int((self.small * self.small)[0])", "int((self.single > 0.1).sum())", "self.side.value"),
    ],
    "real": [
        *("({real} + {real})", "({real} * {whole})", "({real} / (1 + abs({real})))", "math.sin({real})"),
        *("min({real}, {whole})", "math.hypot({real}, {real})", "({real} ** 2)", "math.exp(-abs({real}))"),
        *("np.clip({real}, -1, 1)", "({real} if {truth} else {whole})", "math.atan2({real}, 1.5)"),
        *("self.push(old, {real})", "self.push(self.vector[::-1], {real})", "round({whole} * 0.15, 1)"),
    ],
    "truth": [
        *("({real} < {real} + 0.123)", "({whole} >= {whole})", "(not {truth})", "({truth} and {truth})"),
        *("({truth} or {truth})", "(self.mood == Mood.WARY)", "({whole} in (1, 3))"),
        *("bool(self.side)", "(self.side == Side.RIGHT)", "any(map(lambda u: u.nudge(0.5) > 2, self.units))"),
    ],
}
LEAVES = {"whole": [*WHOLES, "2", "-3"], "real": [*REALS, "0.25"], "truth": ["self.flag", "(self.a > 0.1)"]}
STATEMENTS = [
    *(
        "self.a = math.tanh({real})",
        "self.b = min(max({real}, -50), 50)",
        "self.n = {whole} % 7",
        "self.flag = {truth}",
    ),
    *("self.mood = Mood({whole} % 3)", "self.score += {real}", "self.carried = {whole} % 11"),
    *(
        "self.cells[{whole} % 2, {whole} % 3] = {whole} % 100",
        "self.units[{whole} % len(self.units)].hp = {whole} % 9",
    ),
    *("self.units[0].nudge({real})", "if {truth} and self.steps > 2: self.finish(success={truth})"),
    *("old = self.vector", "old = self.vector[::-1]", "self.vector = self.vector * 0.5 + {real}"),
    *("self.vector += 0.25", "self.small += 77", "self.single *= 1.1", "self.side = Side({whole} % 2)"),
    "self.units[0], self.units[-1] = self.units[-1], self.units[0]; unit = self.units[0]",
]
BLOCKS = ["if {truth}:", "for i in range({whole} % 3):", "for i, _ in enumerate(self.units):"]
BLOCKS += ["for _ in filter(lambda u: u.hp < 4, self.units):", "for value in reversed(self.vector):"]
NUMBERS = ("a", "b", "n", "flag", "carried", "score", "is_success")
ARRAYS = ("vector", "small", "single")


def expand(text, rng, depth):
    while "{" in text:
        before, _, rest = text.partition("{")
        kind, _, after = rest.partition("}")
        choice = rng.choice(GRAMMAR[kind] if depth and rng.random() < 0.7 else LEAVES[kind])
        text = before + expand(choice, rng, depth - 1) + after
    return text


def statements(rng, count, indent):
    for _ in range(count):
        if indent < 16 and rng.random() < 0.25:
            yield " " * indent + expand(rng.choice(BLOCKS), rng, 1)
            yield from statements(rng, 2, indent + 4)
        else:
            yield " " * indent + expand(rng.choice(STATEMENTS), rng, 2)


def plain_copy(scope, envs, index):
    def field(name):
        return envs.get(name)[index]

    plain = scope["Plain"]()
    vars(plain).update({name: field(name).item() for name in (*NUMBERS, "gain", "steps")}, score=0.0)
    vars(plain).update({name: field(name) for name in ARRAYS}, cells=field("cells").astype(object))
    plain.mood, plain.side, plain.rng = (
        scope["Mood"](field("mood")),
        scope["Side"](field("side")),
        luban.Rng(),
    )
    plain.rng._state, plain.units = (
        int(field("rng._state")),
        [scope["PlainUnit"]() for _ in field("units.hp")],
    )
    for unit, hp, x in zip(plain.units, field("units.hp").tolist(), field("units.x").tolist(), strict=True):
        unit.hp, unit.x = hp, x
    return plain


def fields_of(plain):
    fields = {name: getattr(plain, name) for name in (*NUMBERS, *ARRAYS)}
    fields |= {"cells": plain.cells.astype(int), "mood": plain.mood.value, "side": plain.side.value}
    return fields | {f"units.{name}": [getattr(unit, name) for unit in plain.units] for name in ("hp", "x")}


@pytest.mark.parametrize("seed", range(12))
def test_both_modes_do_what_plain_objects_do(seed):
    rng, scope = random.Random(seed), {"__name__": "made"}
    body = "\n".join(statements(rng, rng.randint(2, 12), 8))
    exec(TEMPLATE.format(units=rng.choice([1, 2, 20]), body=body), scope)
    compiled, interpreted = (luban.make_vec(scope["Made"], 35, compiled=mode) for mode in (True, False))
    np.testing.assert_allclose(compiled.reset(seed=seed)[0], interpreted.reset(seed=seed)[0], atol=1e-6)
    ended = np.zeros(35, bool)
    for step in range(10):
        interpreted.restore(compiled.snapshot())
        actions = compiled.legal_actions(np.random.default_rng(step))
        plains = {index: plain_copy(scope, compiled, index) for index in np.flatnonzero(~ended)[::3]}
        results = compiled.step(actions)[:4]
        for ours, theirs in zip(results, interpreted.step(actions)[:4], strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-6)
        for index, plain in plains.items():
            plain.step(
                SimpleNamespace(pick=int(actions["pick"][index]), force=2 * actions["force"][index].item())
            )
            for envs in (compiled, interpreted):
                assert envs.get("rng._state")[index] == plain.rng._state
                for name, value in fields_of(plain).items():
                    np.testing.assert_allclose(
                        envs.get(name)[index], value, 1e-9, 1e-9, err_msg=f"{name}\n{body}"
                    )
        ended = results[2] | results[3]
