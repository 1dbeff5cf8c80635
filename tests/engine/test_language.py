"""Each function is run by Python itself and by the compiler, on the same numbers."""

import dataclasses
import enum
import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest

import luban

INPUTS = [(0.3, -1.7, 3), (2.5, 0.4, 0), (-4.25, -0.5, 7), (1.0, 1.0, 2)]
STEPS = [(0, 1), (1, 0), (0, -1), (-1, 0)]
MIXED = (1, 2.5, 3)
PRICES = {0: 1.5, 2: 4, 3: 8.0}
NAMED = {"drag": 0.5, "lift": 2.0}
TABLE = np.arange(12.0).reshape(3, 4)


class Kind(enum.Enum):
    A = 1
    B = 2
    C = 5


class Point(NamedTuple):
    x: float
    y: float


@dataclasses.dataclass(frozen=True)
class Gun:
    reach: float
    shots: int = 3


GUNS = [Gun(1.5), Gun(2, shots=5)]


def scaled(value, by=2.0, *, plus=0):
    return value * by + plus


def first_above(limit):
    for value in (1, 2, 3):
        if value > limit:
            return value
    return None


def arithmetic(x, y, n):
    return x + n, n / 2, x // y, x % y, -n // 2, -n % 3, n % -4, x**2, x**3, abs(x) ** 0.5, 2**n, 2**-1, y**n


def bits_and_bools(x, y, n):
    return (
        n << 3,
        -n >> 1,
        n & 5,
        n | 8,
        n ^ 3,
        ~n,
        (x > 0) + (y > 0),
        (x > 0) & (y > 0),
        not n,
        x and y,
        n or x,
    )


def rounding(x, y, n):
    return int(x), round(x), round(y, 1), math.floor(x), math.ceil(y), math.trunc(y), *divmod(n, 2), float(n)


def maths(x, y, n):
    return (
        math.sin(x) + math.cos(y) + math.tan(y) + math.atan2(y, x) + math.atan(x),
        math.exp(x) + math.log(abs(x)) + math.log(n + 1, 3) + math.log2(n + 1) + math.log10(n + 1),
        math.hypot(x, y) + math.hypot(x, y, n) + math.dist((x, y), (1, n)) + math.sqrt(n),
        math.tanh(x) + math.asin(y / 2) + math.acos(y / 2) + math.copysign(n, y) + math.fmod(x, 2),
        math.radians(x) + math.degrees(y) + math.pi + math.isnan(x) + math.isfinite(y) + math.erf(x),
        min(x, y, n) + max(x, float("-inf")) + min(n, 2) + max(-math.inf, y),
    )


def numpy_scalars(x, y, n):
    return np.clip(x, -1, 1), np.clip(n, None, 2), np.sign(y), np.abs(y), np.exp(y), np.maximum(x, y), np.pi


def small_vectors(x, y, n):
    a, b = np.array([x, y]), np.array([n, 1.0])
    c = np.clip(a * 2 - b / 4, -1.0, 1.0)
    c += (1, 2)
    u, v = a / np.linalg.norm(a)
    return u, v, c[0], c[-1], a @ b, np.dot(a, a), np.linalg.norm([x, n]), np.abs(a).sum(), (a > 0).any()


def reductions(x, y, n):
    a = np.array([[x, y, n], [1, 2, 3]])
    return (
        a.sum(),
        a.mean(),
        a.min(),
        np.max(a),
        a.argmax(),
        np.argmin(a[0]),
        a.sum(axis=0)[1],
        np.all(a > -2),
    )


def scratch(x, y, n):
    grid, seen = np.zeros((3, 4), dtype=np.uint8), np.full(8, -1)
    grid[1, 2], grid[0][1] = 200, 100
    grid[2, :] = n
    seen[n] = 4
    seen[:2] = [5, 6]
    order = np.argsort(np.array([x, y, 0.7]))
    wide = int(grid[1, 2]) + int(grid[0, 1])
    return (
        int(grid.sum()),
        wide,
        seen.max(),
        order[0],
        np.count_nonzero(grid),
        len(grid),
    )


def loops(x, y, n):
    total = 0
    for i, (dx, dy) in enumerate(STEPS):
        if i == n:
            continue
        total += dx * x + dy * y
    for a, b in zip(MIXED, [n, 2, 3], strict=False):
        total += a * b
    while n > 0:
        n -= 2
        if n == 3:
            break
    else:
        total += 100
    return total, n, sum([i * x for i in reversed(range(3))])


def nested_loops(x, y, n):
    total = steps = 0
    for dx, dy in STEPS:
        for sign in (1, -1):
            if sign * dx == n - 2:
                continue
            while steps < 3 * n + sign * dy:
                steps += 1
            total = 3 * total + steps * sign
        if total > 50 * n:
            break
    else:
        total = -total
    return total, steps


def tuple_items(x, y, n):
    rows = np.array([x, y]), np.array([y, n * 1.0]), np.zeros(2)
    rows[n % 3][1] += 1
    return (
        *STEPS[-1 - n % 4],
        (x, y, n)[n % 3],
        ((x, True), (y, False))[n % 2][1],
        (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37)[-n],
        rows[n % 3][0],
        rows[0][1] + rows[1][1] + rows[2][1],
    )


def generators(x, y, n):
    return (
        sum(i * x for i in range(n) if i % 2),
        sum((i * j for i in range(n) for j in range(i)), 10),
        any(step[0] * x > 1 for step in STEPS),
        all(i < 5 for i in range(n)),
        min(abs(x - i) for i in range(3)),
        max((i for i in range(n) if i > 2), default=-1),
        next((i for i in range(n) if i > x), -1),
        min(range(4), key=lambda i: abs(i - x)),
        max(STEPS, key=lambda step: step[0] * x + step[1] * y)[0],
    )


def lists(x, y, n):
    found = []
    for i in range(n + 2):
        found.append((i * x % 1.3, i))
    nearest = sorted(found)[:2]
    values = [x, y, 0.0]
    values.sort(reverse=True)
    stack = [n]
    stack.append(4)
    return nearest[0][1], nearest[-1][0], values[0], stack.pop(), len(stack), y in values, bool(found)


def constants(x, y, n):
    gun = GUNS[n % 2]
    return (
        STEPS[n % 4][1],
        MIXED[n % 3],
        PRICES.get(n, -1),
        PRICES[2] + NAMED["lift"] + sum(PRICES.values()),
        n in PRICES,
        n in (2, 3) or n in {7, 8},
        TABLE[n % 3, 1],
        gun.reach * gun.shots,
    )


def enums(x, y, n):
    kind = Kind.B if x > 0 else Kind(5)
    match kind:
        case Kind.A | Kind.B:
            word = 1
        case _:
            word = 2
    return kind.value, kind is Kind.C, kind in (Kind.A, Kind.B), len(Kind), sum(k.value for k in Kind), word


def calls(x, y, n):
    def shifted(value):
        return value + y

    point, found = Point(x, y=y), first_above(n)
    return scaled(x), scaled(n, plus=1), scaled(*point), shifted(point.x), -1 if found is None else found + 1


def parts_of_arrays(x, y, n):
    grid, line = np.zeros((3, 4)), np.arange(4.0)
    grid[1:] = line * x
    grid[:, 0] = (1, 2, 3)
    grid[grid > 2] = y
    line[1:] = line[:-1]
    line += line[::-1]
    place = np.array([n % 3, 2])
    grid[tuple(place)] = 7
    return (
        grid.sum() + grid[grid < 0].sum() + line[0] + line[2],
        (grid * line - grid[:, :1]).max(axis=1)[2] + np.linalg.norm(grid, axis=0)[1],
        tuple(place) == (0, 2),
        tuple(place) in STEPS,
        np.unravel_index(grid.argmax(), grid.shape)[0] + np.where(x > 0, 1, 2) + line.tolist()[3],
        np.minimum(line, [x, y, 9, 9]).sum() + (np.full(2, 200, np.uint8) + 100)[0],
    )


def iterators(x, y, n):
    return (
        sum(a * b for a, b in itertools.product(range(n), (x, y))),
        sum(a - b for a, b in itertools.combinations(range(n), 2)),
        sum(map(abs, (x, y))) + len(list(filter(lambda i: i > x, range(n)))),
        math.prod([x, y]) + math.isclose(x, y),
    )


def hidden_locals(x, y, n):
    if x > 0:
        i = 7.5
    total = sum([i for i in range(n)])
    for _ in range(2):
        if y > 0:
            total += len([row for row in [np.ones(2), np.ones(2)] if row[0]])
        total += sum([row * j for row in range(3) for j in range(2)])
    return total, i if x > 0 else 0.0


CASES = [
    *(arithmetic, bits_and_bools, rounding, maths, numpy_scalars, small_vectors, reductions, scratch),
    *(loops, generators, lists, constants, enums, calls, parts_of_arrays, iterators, hidden_locals),
    *(nested_loops, tuple_items),
]


def calling(function):
    class Caller(luban.Env):
        action = luban.Discrete(1)
        x: float = luban.observed(raw=True)
        y: float
        n: int
        results: luban.Array[float] = luban.array(16)
        none: float = luban.reward()

        def step(self, action):
            for i, result in enumerate(function(self.x, self.y, self.n)):
                self.results[i] = result

    return Caller


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_compiled_code_gives_what_python_gives(function):
    env = luban.make(calling(function))
    for x, y, n in INPUTS:
        env.reset(options={"x": x, "y": y, "n": n})
        env.step(0)
        expected = [float(value) for value in function(x, y, n)]
        assert env.get("results")[: len(expected)].tolist() == pytest.approx(expected, rel=1e-14)


def test_a_comprehension_does_not_assign_the_local_that_it_hides():
    def unassigned(x, y, n):
        if x > 0:
            i = 1
        total = sum([2 * i for i in range(3)])
        return (total + i,)

    env = luban.make(calling(unassigned))
    env.reset(options={"x": -1.0})
    with pytest.raises(UnboundLocalError):
        env.step(0)


class Maths(luban.Env):
    action = luban.Discrete(1)
    seen: bool = luban.observed()
    x: float
    y: float
    sin: float
    cos: float
    exp: float
    log: float
    arctan2: float
    none: float = luban.reward()

    def step(self, action):
        self.sin, self.cos, self.arctan2 = math.sin(self.x), math.cos(self.x), math.atan2(self.y, self.x)
        self.exp, self.log = np.exp(self.y), np.log(self.x)


def test_polynomials_match_the_c_library_over_every_magnitude():
    rng = np.random.default_rng(0)
    edges = [0.0, -0.0, 1.0, -1.0, math.pi, math.pi / 2, 5e-324, 1e-310, 709.7, -745.0, 800.0, -800.0]
    grid_x, grid_y = (axis.ravel() for axis in np.meshgrid(edges, edges))
    x = np.concatenate([grid_x, rng.normal(size=20_000) * 10 ** rng.uniform(-12, 9, 20_000)])
    y = np.concatenate([grid_y, rng.normal(size=20_000) * 10 ** rng.uniform(-12, 3, 20_000)])
    envs = luban.make_vec(Maths, len(x))
    envs.reset(options={"x": x, "y": y})
    envs.step(np.zeros(len(x), int))
    with np.errstate(all="ignore"):
        expected = {"sin": np.sin(x), "cos": np.cos(x), "exp": np.exp(y), "log": np.log(x)}
    for name, values in {**expected, "arctan2": np.arctan2(y, x)}.items():
        np.testing.assert_allclose(envs.get(name), values, rtol=1e-15, atol=1e-323, err_msg=name)
