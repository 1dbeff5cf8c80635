"""Random small classes take the same steps compiled and interpreted."""

import random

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

class Unit(luban.Struct):
    hp: int = luban.observed(-9, 9)
    x: float = luban.observed(-3, 3)
    def nudge(self, by):
        self.x = math.tanh(self.x + by)
        return self.hp

class Made(luban.Env):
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
    score: float = luban.reward(0.5)
    def reset(self):
        self.a = self.rng.normal()
    def potential(self):
        return self.a
    def step(self, action):
        i = 0
{body}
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
    ],
    "real": [
        *("({real} + {real})", "({real} * {whole})", "({real} / (1 + abs({real})))", "math.sin({real})"),
        *("min({real}, {whole})", "math.hypot({real}, {real})", "({real} ** 2)", "math.exp(-abs({real}))"),
        *("np.clip({real}, -1, 1)", "({real} if {truth} else {whole})", "math.atan2({real}, 1.5)"),
    ],
    "truth": [
        *("({real} < {real} + 0.123)", "({whole} >= {whole})", "(not {truth})", "({truth} and {truth})"),
        *("({truth} or {truth})", "(self.mood == Mood.WARY)", "({whole} in (1, 3))"),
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
]
BLOCKS = ["if {truth}:", "for i in range({whole} % 3):", "for i, unit in enumerate(self.units):"]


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


@pytest.mark.parametrize("seed", range(12))
def test_compiled_and_interpreted_agree(seed):
    rng, scope = random.Random(seed), {"__name__": "made"}
    exec(
        TEMPLATE.format(units=rng.choice([1, 2, 20]), body="\n".join(statements(rng, rng.randint(2, 9), 8))),
        scope,
    )
    compiled, interpreted = (luban.make_vec(scope["Made"], 35, compiled=mode) for mode in (True, False))
    np.testing.assert_allclose(compiled.reset(seed=seed)[0], interpreted.reset(seed=seed)[0], atol=1e-6)
    for step in range(12):
        interpreted.restore(compiled.snapshot())
        actions = compiled.legal_actions(np.random.default_rng(step))
        for ours, theirs in zip(compiled.step(actions)[:4], interpreted.step(actions)[:4], strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-6)
        for name in ("cells", "carried", "is_success", "rng._state"):
            np.testing.assert_array_equal(compiled.get(name), interpreted.get(name))
