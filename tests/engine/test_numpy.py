"""Each line of `numpy_table.txt` gives what NumPy gives, or an error that names the line where NumPy raises.

The lines after the blank one take minutes to compile. Set `LUBAN_ALL_NUMPY=1` to run them too, as is due
whenever Numba's version changes.
"""

import functools
import math
import os
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import luban

QUICK, SLOW = (
    tuple(part.splitlines()) for part in Path(__file__).with_name("numpy_table.txt").read_text().split("\n\n")
)
TEMPLATE = """
import math, numpy as np, luban

def keep(self, result):
    for value in (result + np.zeros(1)).flat:
        self.out[self.count] = value
        self.count += 1

class Table(luban.Env):
    action = luban.Discrete({count})
    n: int = luban.observed(0, 3, default=3)
    a: luban.Array[float] = luban.array(4, default=[1.5, -2.5, 0.5, 4.0])
    nan: luban.Array[float] = luban.array(4, default=[1.5, math.nan, -1.0, math.nan])
    ia: luban.Array[int] = luban.array(4, default=[1, 2, 3, 4])
    g: luban.Array[int] = luban.array(3, 3, default=np.arange(9).reshape(3, 3))
    idx: luban.Array[int] = luban.array(2, default=[2, 0])
    far: luban.Array[int] = luban.array(2, default=[0, 3 * 10**8])
    u8: luban.Array[np.uint8] = luban.array(4, default=[200, 201, 3, 203])
    f32: luban.Array[np.float32] = luban.array(3, default=[0.1, 0.2, 1.5])
    out: luban.Array[float] = luban.array(32)
    count: int
    none: float = luban.reward()

    def step(self, action):
        n, x, a, nan, ia, g = self.n, self.n / 2, self.a, self.nan, self.ia, self.g
        idx, far, u8, f32 = self.idx, self.far, np.array(self.u8), np.array(self.f32)
"""


@functools.cache
def env_of(lines):
    source = TEMPLATE.format(count=len(lines))
    source += "".join(
        f"        if action == {i}: keep(self, {line.split('#')[0]})\n" for i, line in enumerate(lines)
    )
    scope = {"__name__": "table"}
    exec(compile(source, "table.py", "exec"), scope)
    try:
        return luban.make(scope["Table"])
    except luban.DefinitionError as error:  # or every line would compile it again
        return error


def from_numpy(line, env):
    scope = {name: np.array(env.get(name)) for name in ("a", "nan", "ia", "g", "idx", "far", "u8", "f32")}
    with warnings.catch_warnings(action="ignore"):
        try:
            return np.array(eval(line, {**scope, "n": 3, "x": 1.5, "np": np, "math": math}), float)
        except Exception:
            return None


@pytest.mark.parametrize("line", QUICK + SLOW * bool(os.environ.get("LUBAN_ALL_NUMPY")))
def test_a_line_of_the_table(line):
    lines = QUICK if line in QUICK else (line,)
    env = env_of(lines)
    assert not isinstance(env, Exception), env
    env.reset()
    expected = from_numpy(line, env)
    try:
        env.step(lines.index(line))
    except Exception as error:
        assert expected is None or line.endswith("may fail"), error
        assert re.search(rf"table\.py:{TEMPLATE.count(chr(10)) + 1 + lines.index(line)}\b", str(error))
    else:
        assert expected is not None, "NumPy raises"
        np.testing.assert_allclose(env.get("out")[: env.get("count")], expected.ravel(), 1e-12, 1e-13)
