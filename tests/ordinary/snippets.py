"""Small pieces of Python. Each is given a whole number from 0 to 3, a float and a generator."""

# ruff: noqa: B007, B905, UP031, UP032
import bisect
import copy
import dataclasses
import enum
import heapq
import itertools
import math
import random
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import suppress
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from gymnasium import spaces
from scipy import special, stats

GRID = np.arange(12.0).reshape(3, 4) ** 1.5
PRICES = pd.DataFrame({"open": np.linspace(1, 2, 9), "volume": np.arange(9), "name": list("abcdefghi")})
NUMBERS = PRICES[["open", "volume"]]
DAILY = NUMBERS.set_index(pd.date_range("2020-02-27", periods=9))
PAIR = spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(0, 1, (1,)))
CURVE = np.polynomial.Polynomial([1.0, 2.0])
MAZE = np.array([list("S.#"), list(".#G")])
DEMAND = stats.poisson(3.5)


class Suit(enum.Enum):
    HEART = "h"
    SPADE = "s"
    CLUB = "c"


class Move(enum.IntEnum):
    UP = 0
    DOWN = 1
    LEFT = 2
    RIGHT = 3


class Point(NamedTuple):
    x: int
    y: int = 7

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)


@dataclasses.dataclass(order=True)
class Job:
    due: float
    name: str = "job"
    steps: list = dataclasses.field(default_factory=list, compare=False)


class Animal:
    legs = 4

    def __init__(self, weight):
        self.__weight, self.friend = weight, None

    @property
    def weight(self):
        return self.__weight

    def noise(self):
        return "..."


class Bird(Animal):
    legs = 2

    def __init__(self, weight):
        super().__init__(weight / 2)

    def noise(self):
        return super().noise() + "tweet"


class Full(Exception):
    pass


def negamax(stones):
    return max((-negamax(stones - take) for take in (1, 2) if take <= stones), default=-1)


def evens(limit):
    for number in range(limit):
        if number % 2 == 0:
            yield number


def scaled(*values, by=2, **others):
    return [value * by for value in values], others.get("extra", 0)


def piece_whole_numbers(n, x, rng):
    return -n // 2, -n % 3, 2**n, 2 ** (n - 2), n << 40, ~n, divmod(-7, n + 1), n / 3, (n * 99).bit_length()


def piece_floats(n, x, rng):
    return -x % 0.7, x // -0.3, x**2, abs(x) ** 0.3, round(x), round(x, 2), round(0.15 * n, 1), int(-x * 9)


def piece_math(n, x, rng):
    angles = math.sin(x), math.atan2(x, n), math.exp(x), math.log(n + 1, 3), math.floor(x), math.radians(x)
    return angles, math.hypot(x, n), math.dist((x, 1), (n, 2.5)), math.isclose(x, n), math.comb(5, n)


def piece_numpy_numbers(n, x, rng):
    small, single = np.uint8(200 + n), np.float32(x)
    return (
        small + small,
        single * 0.1,
        single + np.int64(n),
        np.exp(single),
        np.tanh(x),
        small > 300,
        single**2,
    )


def piece_a_name_changes_type(n, x, rng):
    value = 0
    if n > 1:
        value = x
    if n == 3:
        value = None
    return value, value or "nothing", isinstance(value, int), max(n, x), min([n, x, 2])


def piece_strings(n, x, rng):
    word = ["red", "green", "blue", "grey"][n] + f" {n - 2}"
    forms = "%s=%d" % (word, x), "{}:{:.2f}".format(n, x), f"{x:6.1f}|{x}|{word!r}"
    return (
        forms,
        word.upper(),
        word[1:3],
        len(word),
        "re" in word,
        "-".join(str(i) for i in range(n)),
        word < "grey",
    )


def piece_enums(n, x, rng):
    suit, move = list(Suit)[n % 3], Move(n)
    return (
        suit.value,
        suit.name,
        move + 1,
        move == 2,
        suit == Suit("s"),
        Move["LEFT"],
        len(Suit),
        [m for m in Move],
    )


def piece_lists(n, x, rng):
    items = [n, 5, 1] * 2 + [x]
    items.insert(n, 9)
    items.remove(1)
    items[1:3] = [7]
    del items[0]
    first, *rest = items
    return items, first, rest[::-2], items.pop(), items.index(7), sorted(items, reverse=True), items.count(5)


def piece_aliases(n, x, rng):
    rows = [[0] * 2] * 2
    rows[0][0] = n
    old = new = np.zeros(3)
    new += x
    new = new + 1
    view = new[1:]
    view[0] = 9
    return rows, old, new, rows[0] is rows[1]


def piece_tuples(n, x, rng):
    path = ()
    for i in range(n + 3):
        path += (i,)
    point = Point(n) + Point(1, 2)
    return (
        path,
        point,
        point._replace(y=n),
        (n, 1) < (2, 0),
        tuple(reversed(path)),
        (1, n) in [(1, 2), (1, 3)],
    )


def piece_dicts(n, x, rng):
    table = {(i, n): i * x for i in range(12)}
    del table[3, n]
    table[3, n] = table.pop((5, n))
    record = {"a": n, "b": x}
    if n:
        record["c"] = None
    return table, list(record.items()), record.get("c", 4), {**record, "d": 1}, max(table, key=table.get)


def piece_collections(n, x, rng):
    groups, recent, ordered = defaultdict(list), deque(maxlen=3), OrderedDict(a=1, b=n)
    for i in range(n + 4):
        groups[i % 3].append(i)
        recent.append(i)
    recent.rotate(1)
    ordered.move_to_end("a")
    counts = Counter([1, n, 2, n])
    return dict(groups), recent, recent.popleft(), list(ordered), counts.most_common(2), counts[9]


def piece_sets_keep_pythons_order(n, x, rng):
    cells = {(i * 37 % 11, i * n) for i in range(30)}
    cells.discard((0, 0))
    numbers = {10, 2, 3, 64} | {n * 8, 100}
    words = {"up", "down", "left"} - {["up", "down", "x", "y"][n]}
    return list(cells), list(numbers), list(numbers & set(range(11))), cells.pop(), list(words), n in numbers


def piece_iterators(n, x, rng):
    pairs = list(itertools.combinations(range(n + 1), 2)), list(itertools.product("ab", range(n)))
    lazy = next((i for i in evens(9) if i > n), -1), sum(map(abs, filter(None, [n, 0, -2])))
    return pairs, lazy, list(zip(range(n), reversed([1, 2, 3]))), reduce(lambda a, b: a * b, range(1, n + 2))


def piece_heaps(n, x, rng):
    heap = [(x, 0), (1.5, 1), (float(n), 2)]
    heapq.heapify(heap)
    heapq.heappush(heap, (0.5, 3))
    return heapq.heappop(heap), heap, bisect.bisect([0, 1, 1, 3], n)


def piece_functions(n, x, rng):
    total = 0

    def add(amount=n):
        nonlocal total
        total += amount

    add()
    add(4)
    choose = (min, max)[n % 2]
    return total, choose(n, 2), scaled(n, x, by=3, extra=n), scaled(*(1, 2)), negamax(n + 4)


def piece_objects(n, x, rng):
    zoo = [Animal(x), Bird(n), None]
    zoo[0].friend, zoo[1].friend = zoo[1], zoo[0]
    twins, one = copy.deepcopy(zoo), zoo[n % 3]
    is_kept = twins[0].friend is twins[1] and twins[1] is not zoo[1]
    return (
        one and (one.noise(), one.legs, one.weight),
        is_kept,
        getattr(one, "legs", 0),
        isinstance(one, Bird),
    )


def piece_dataclasses(n, x, rng):
    jobs = sorted([Job(x), Job(n, "other"), dataclasses.replace(Job(1.0), name="late")])
    jobs[0].steps.append(n)
    return [(job.due, job.name, job.steps) for job in jobs], Job(n) == Job(2), min(jobs).name


def piece_exceptions(n, x, rng):
    seen = []
    for index in range(3):
        try:
            if n == index:
                raise Full(f"at {index}")
            seen.append([10, 20][index] // n)
        except (IndexError, ZeroDivisionError):
            seen.append(-1)
        except Full as error:
            seen.append(str(error))
        else:
            seen.append(0)
        finally:
            seen.append(None)
    with suppress(KeyError):
        seen.append({1: 2}[n])
    return seen


def piece_match(n, x, rng):
    match n, Suit.CLUB:
        case 0, _:
            return "none"
        case (1 | 2) as few, Suit.CLUB if x > 0:
            return few
    return None


def piece_loops(n, x, rng):
    count = 0
    while count < 10:
        count += 3
        if count == 3 * n:
            break
    else:
        count = -1
    for last in range(n + 1):
        pass
    return count, last, [(i, j) for i in range(n) for j in range(i) if (k := i + j) > 1 and k]


def piece_making_arrays(n, x, rng):
    made = (
        np.array([n, x]),
        np.array([[n, 1], [2, 3]], np.int8),
        np.full((2, n), x),
        np.eye(2),
        np.arange(n, 5),
    )
    return made, np.array([n, 2 if n else x]), np.linspace(0, x, 3), np.zeros_like(GRID[0], dtype=bool)


def piece_indexing(n, x, rng):
    grid = GRID.copy()
    grid[n % 3, ::2] = x
    grid[grid > 20] -= n
    grid[[0, 2], [n, 1]] = 7, 8
    grid[1:] = grid[:-1]
    return grid, grid[:, [n, 0]], grid[..., None, n], grid[-1, ::-1], grid[grid[:, 0] > 1], grid[n:, n:].shape


def piece_views_and_copies(n, x, rng):
    by_columns, by_rows = GRID.T + n, GRID[:, 1:] * 2
    by_rows.ravel().fill(x)
    rows = copy.deepcopy([GRID[0], GRID[n % 3]])
    return by_columns.strides, GRID.T.astype(int).strides, GRID.T.copy().strides, by_rows, rows


def piece_reductions(n, x, rng):
    a = rng.normal(size=(3, 50))
    sums = a.sum(), a.sum(0)[:3], a.mean(axis=1), a.astype(np.float32).mean(), a.std(), np.cumsum(a[0, :4])
    return (
        sums,
        a.argmax(1),
        a.min(),
        (a > x).any(1),
        np.count_nonzero(a > 0),
        np.median(a),
        np.prod(a[0, :n]),
    )


def piece_products(n, x, rng):
    a, v = rng.normal(size=(3, 3)), rng.normal(size=3)
    norms = np.linalg.norm(v), np.linalg.norm(a[None] - v, axis=-1), np.linalg.norm(v, 1)
    return a @ v, v @ v, np.dot(a, a), np.cross(v, a[0]), np.outer(v, [n, 1]), norms, np.linalg.solve(a, v)


def piece_shapes(n, x, rng):
    joined = np.concatenate([[x], GRID[0]]), np.stack([GRID[0], GRID[n % 3]], 1), np.append(GRID[1], n)
    moved = np.rot90(GRID, n), np.roll(GRID, n, 1), np.pad(GRID[:1], ((n, 0), (1, 1))), np.tile([n, 1], 2)
    return joined, moved, GRID.T.reshape(2, -1), np.repeat([1, n], 2), np.delete(GRID[0], n), GRID.tolist()[1]


def piece_searching(n, x, rng):
    a = rng.integers(0, 6, 8)
    found = (
        np.where(a > n),
        np.argwhere(9 * n < GRID),
        np.argsort(a),
        np.unique(a),
        np.bincount(a),
        np.sort(a),
    )
    return found, np.digitize(x, [0, 1, 2]), np.interp(x, [0, 1, 3], [5, 2, 4]), np.unravel_index(n, (2, 2))


def piece_elementwise(n, x, rng):
    a = np.array([x, -1.5, n], np.float32)
    rounded = np.clip(a, -1, 1), np.round(a, 1), np.sign(a), np.where(a > 0, a, 0), a**2, a // 0.4
    return rounded, np.exp(a), special.expit(a), np.isclose(a, n), np.maximum(a, [0, 0, 1]), np.clip(x, 0, 1)


def piece_characters(n, x, rng):
    cell = MAZE[n % 2, n % 3]
    return cell, cell == "#", cell in "SG", np.argwhere(MAZE == "#"), {"S": 1, "G": 2}.get(cell)


def piece_generator(n, x, rng):
    items = [1, 2, 3, 4]
    rng.shuffle(items)
    wholes = rng.integers(5), rng.integers(-n, 2**40, size=2), rng.poisson([2.0, 40.0]), rng.binomial(9, 0.3)
    reals = (
        rng.random(),
        rng.uniform([0, 1], 3),
        rng.normal(x, 2),
        rng.exponential(2),
        rng.beta(1, 2),
        rng.gamma(2),
    )
    return (
        items,
        wholes,
        reals,
        rng.permutation(4),
        rng.dirichlet([1, 2]),
        rng.standard_t(3),
        rng.random(2, np.float32),
    )


def piece_choice(n, x, rng):
    plain = (
        rng.choice(5),
        rng.choice([2.5, 1]),
        rng.choice(["a", "bc"]),
        rng.choice(list(Suit)),
        rng.choice(GRID),
    )
    weights = [0.1, 0.2, 0.3, 0.4]
    return (
        plain,
        rng.choice(4, 3, p=weights),
        rng.choice(9, 4, replace=False),
        rng.choice(4, 2, False, weights),
    )


def piece_legacy_generator(n, x, rng):
    old = np.random.RandomState(n)
    wholes = (
        old.randint(7),
        old.randint(2, 9, (2,)),
        old.poisson(4),
        old.binomial(8, 0.7),
        old.choice([4, 5, 6]),
    )
    return (
        wholes,
        old.rand(),
        old.randn(3),
        old.normal(),
        old.exponential(2),
        old.permutation(3),
        old.beta(1, 2),
    )


def piece_global_generators(n, x, rng):
    np.random.seed(n)
    random.seed(n + 2**40)
    items = [1, 2, 3, 4, 5]
    random.shuffle(items)
    own = (
        random.random(),
        random.randint(1, 6),
        random.choice("abc"),
        random.gauss(0, 1),
        random.uniform(1, 2),
    )
    picked = (
        random.sample(items, 2),
        random.choices(items, [1, 2, 3, 4, 5], k=2),
        random.Random(n).randrange(99),
    )
    return items, own, picked, np.random.rand(2), np.random.default_rng(n).random()


def piece_scipy_draws(n, x, rng):
    np.random.seed(n)
    return (
        stats.norm.rvs(x, 2),
        stats.poisson.rvs(4, random_state=rng),
        DEMAND.rvs(),
        stats.uniform.rvs(size=2),
    )


def piece_data_frames(n, x, rng):
    row, window = PRICES.iloc[n], NUMBERS.iloc[n : n + 3]
    cells = row["open"], row.volume, NUMBERS.iloc[n]["volume"], PRICES.loc[n, "open"], PRICES["volume"][n]
    parts = (
        window.values,
        window["open"].mean(),
        PRICES.loc[n : n + 1, "open"].values,
        PRICES.open.iloc[-1 - n],
    )
    return cells, parts, len(PRICES), PRICES["open"].values[n], NUMBERS.iloc[n].to_numpy(), PRICES.iat[n, 1]


class Countdown:
    def __init__(self, left):
        self.left = left

    def __iter__(self):
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        self.left -= 1
        return self.left


def piece_iterators_as_objects(n, x, rng):
    items, turns, ticks = iter([x, 2.0, n]), itertools.cycle((1, 2, 3)), Countdown(n + 1)
    taken = next(items), next(items), list(items), next(items, None)
    paired = list(zip(ticks, [7])) if n else next(ticks)
    return taken, [next(turns) for _ in range(n + 2)], paired, list(ticks), list(Countdown(n))


def piece_more_itertools(n, x, rng):
    return (
        list(itertools.chain.from_iterable([[n], [2, 3]])),
        list(itertools.zip_longest([n], [x, 2.0])),
        list(itertools.permutations([n, 5, 6])),
        partial(max, 1)(n),
        list(dict.fromkeys([1, n, 2])),
        {"a": 1, "b": n}.keys() == {"b": 1, "a": 2}.keys(),
    )


def piece_stored_lambdas_and_sentinels(n, x, rng):
    counts, rules, (first, second) = defaultdict(lambda: 5), [], (object(), object())
    counts[n] += 1
    rules.append(lambda y: y + 1)
    rules.append(lambda y: y * 2)
    return dict(counts), rules[n % 2](x), [first, second][n % 2] is first


def piece_writes_to_arrays(n, x, rng):
    a = np.zeros(4)
    np.add.at(a, [n, 1], x)
    np.put(a, [2], n)
    np.copyto(a, GRID[1], where=GRID[0] < n)
    ratio = np.divide(x, GRID[0] * n, out=np.ones(4), where=GRID[0] * n != 0)
    return a, ratio, a[[at for at in range(4) if at < n]], [1, 2, 3, 4][np.array(n)]


def piece_more_reductions(n, x, rng):
    cube = np.arange(24).reshape(2, 3, 4) % (n + 2)
    return (
        (cube.sum(axis=(0, 2)), cube.max(axis=(-1, 0)), (cube * x).mean(axis=(1, 2))),
        (np.add.reduce(GRID * x), np.maximum.accumulate(cube[0, 1]), np.sum([at for at in range(n)])),
        (np.split(GRID[0] * x, 2), np.fromiter((at * x for at in range(n)), float)),
        np.apply_along_axis(lambda line: line[::-1] * x, 0, GRID),
    )


def piece_text_dates_and_labels_of_frames(n, x, rng):
    row, day = PRICES.iloc[n], DAILY.index[n]
    return (
        (row["name"], PRICES["name"][n], row.to_dict(), "open" in row, row.get("close", 0)),
        (day, day.month, day.strftime("%d %b"), str(day), DAILY.index.values[n]),
        ([name for name in DAILY.columns], len(DAILY.index), DAILY.iloc[n : n + 3].iloc[-1]["open"]),
    )


def piece_spaces(n, x, rng):
    space = spaces.Box(0, n + 1, (2,), np.float32)
    space.seed(n)
    return space.sample(), PAIR.contains({"a": n, "b": np.array([x], np.float32)})


def piece_stored_closures(n, x, rng):
    seen, rules = [], {}
    rules["scale"] = lambda y: y * x + len(seen)
    rules["note"] = lambda y: seen.append(y + n)
    rules["note"](1)
    return rules["scale"](2), seen


def piece_kinds_of_dict_in_infos(n, x, rng):
    moved = {"a": 1, "b": 2}
    moved["a"] = moved.pop("a") + n
    return moved, OrderedDict(a=n, b=x), Counter([n, 1]), defaultdict(int, {n: 1}), "open" in PRICES


def piece_nested_functions_that_recur(n, x, rng):
    seen = np.zeros((3, 4), int)

    def is_open(row, column):
        return 0 <= row < 3 and 0 <= column < 4 and not seen[row, column] and GRID[row, column] > n * x

    def flood(row, column, depth=1):
        if not is_open(row, column):
            return 0
        seen[row, column] = depth
        return 1 + flood(row - 1, column, depth + 1) + flood(row, column - 1, depth=depth + 1)

    return flood(2, 3), seen


def piece_copies_that_look_like_views(n, x, rng):
    a = np.arange(6.0)
    a.flat[:2][0] = np.clip(a, None, None)[1] = 9
    a.flat[n] = x
    return a, np.zeros_like(GRID.T).strides, sum(a.flat), CURVE(x)


def piece_listed_columns(n, x, rng):
    return PRICES.iloc[n : n + 2][["open", "volume"]].values, PRICES.loc[n, ["open"]].tolist()


@cache
def ways(steps):
    return 1 if steps < 2 else ways(steps - 1) + ways(steps - 2)


def piece_cached_functions(n, x, rng):
    return ways(60 + n)
