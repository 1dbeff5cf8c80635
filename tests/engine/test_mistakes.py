"""A mistake in a class gets a few lines that point at it and say what to write."""

import importlib.util
import sys
import textwrap

import pytest

import luban

TEMPLATE = """\
import math
import random

import numpy as np

import luban

class Unit(luban.Struct):
    hp: int

class Broken(luban.Env):
    action = luban.Discrete(2)
    mass: float = luban.setting(1.0)
    x: float = luban.observed(-1, 1)
    count: int
    position: luban.Array[float] = luban.array(2)
    cells: luban.Array[int] = luban.array(4)
    units: luban.Array[Unit] = luban.array(3)
    score: float = luban.reward()
{declarations}
    def step(self, action):
        self.x += 0.1
{rules}
"""
BOTH_MODES = {
    "self.cuont += 1  # here": "Did you mean 'count'",
    "self.velocity = 1.0  # here": "Declare each field",
    "self.count = 2.7  # here": "Use int(...)",
    "self.cells[0] = self.x  # here": "Use int(...)",
    "self.units[0].hp -= 0.5  # here": "hp holds an int",
    "self.mass = 2.0  # here": "mass is a setting",
    "self.steps = 0  # here": "Luban counts the steps",
    "self.x = self.position  # here": "x holds a float",
    "self.x = np.random.uniform()  # here": "self.rng",
    "self.x = random.random()  # here": "self.rng",
    "for unit in self.units[1:]: unit.hp = 1  # here": "cannot be sliced",
}
COMPILED_ONLY = {
    "print(self.x)  # here": "compiled=False",
    "seen = {1}\nself.cuont = len(seen)  # here": "Did you mean 'count'",
    "seen = {1}\nself.count = len(seen) / 2  # here": "Use int(...)",
    "seen = {1}\nself.count = seen.size  # here": "AttributeError",
    "seen = {1}\nprint(seen)  # here": "compiled=False",
    "self.x = self.cells[self.x]  # here": "whole number",
    "self.x = math.sinn(1)  # here": "sinn",
    "self.x = undefined_name  # here": "undefined_name",
    "self.x = abs(self.units)  # here": "abs does not compile with an array of structs",
    "self.finish(True)  # here": "does not fit its parameters",
    "unit = Unit()  # here": "cannot create a Unit",
    "self.cells += 0.5  # here": "stores a float",
    "global total\ntotal = 1  # here": "keep it in a field",
}
DECLARATIONS = {
    "name: str  # here": "compiled = False",
    "speed = luban.observed(0, 1)  # here": "give the field a type",
    "speed: float = luban.observed()  # here": "physical range",
    "speed: float = luban.observed(1, 0)  # here": "low then high",
    "level: int = 0.5  # here": "default of level",
    "items: luban.Array[float]  # here": "fixed size",
    "items: luban.Array[float] = luban.array(mass)  # here": "luban.constant",
    "episode: int = luban.metric()  # here": "belongs to",
    "terminal_observation: int = luban.info()  # here": "belongs to",
    "rng: int  # here": "already uses",
    "def __init__(self): pass  # here": "instead of writing __init__",
    "def legal(self): pass  # here": "def legal(self, mask)",
    "def reset(self): return self.x, 1  # here": "must not return",
    "def potential(self): pass  # here": "potential must return a number",
    "def potential(self): return {self.count}  # here": "potential must return a number",
}


def mistake_from(tmp_path, compiled=True, declarations="", rules=""):
    source = TEMPLATE.format(
        declarations=textwrap.indent(declarations, " " * 4), rules=textwrap.indent(rules, " " * 8)
    )
    path = tmp_path / "my env.py"
    path.write_text(source)
    spec = importlib.util.spec_from_file_location("my_env", path)
    module = sys.modules["my_env"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    with pytest.raises((luban.DefinitionError, AttributeError)) as caught:
        env = luban.make(module.Broken, compiled=compiled)
        env.reset()
        env.step(0)
    line = next(number for number, text in enumerate(source.splitlines(), start=1) if text.endswith("# here"))
    return str(caught.value), f"{path}:{line}\n"


@pytest.mark.parametrize(
    ("rules", "advice", "compiled"),
    [(*case, True) for case in (BOTH_MODES | COMPILED_ONLY).items()]
    + [(*case, False) for case in BOTH_MODES.items()],
)
def test_a_mistake_in_the_rules(tmp_path, rules, advice, compiled):
    message, place = mistake_from(tmp_path, compiled, rules=rules)
    assert place in message and advice in message
    assert len(message.splitlines()) <= 4 and "numba" not in message.lower()


@pytest.mark.parametrize(("declaration", "advice"), DECLARATIONS.items())
def test_a_mistake_in_the_declarations(tmp_path, declaration, advice):
    message, place = mistake_from(tmp_path, declarations=declaration)
    assert advice in message
    assert place in message


def test_a_mistake_two_calls_deep_is_placed_in_the_helper(tmp_path):
    helpers = "def outer(self): self.inner(1.5)\ndef inner(self, amount):\n    self.count = amount  # here"
    message, place = mistake_from(tmp_path, declarations=helpers, rules="self.outer()")
    assert message.startswith(place)
