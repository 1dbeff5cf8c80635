"""The random stream of one copy: SplitMix64, with NumPy's method names."""

import math
from typing import Any

import numpy as np

from luban.model.struct import Struct, primitive

GAMMA = 0x9E3779B97F4A7C15
MIXERS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
LAST_SHIFT = 31
WORD = (1 << 64) - 1


def mix(bits: Any) -> Any:
    """SplitMix64's scrambler, for a Python integer or a uint64 array."""
    for shift, factor in MIXERS:
        bits = ((bits ^ (bits >> shift)) * factor) & WORD
    return bits ^ (bits >> LAST_SHIFT)


@primitive
def next_unit(rng: "Rng") -> float:
    """Advance the stream and return 52 of its bits as a number in [0, 1)."""
    state = (rng._state + GAMMA) & WORD
    rng._state = state - (state >> 63 << 64)  # stored as a signed word
    return (mix(state) >> 12) * 2.0**-52


@primitive
def as_options(options: Any) -> Any:
    return range(options) if isinstance(options, int | np.integer) else options


@primitive
def as_numbers(value: Any) -> Any:
    return np.array(value) if isinstance(value, list | tuple) else value


@primitive
def size_of(size: Any, first: Any, second: Any) -> Any:
    """`size` or, without it, the shape of a parameter that is an array."""
    shapes = [value.shape for value in (first, second) if isinstance(value, np.ndarray)]
    return shapes[0] if size is None and shapes else size


class Rng(Struct):
    """`self.rng`. With `size`, a method returns a new array."""

    _state: int

    def random(self, size: Any = None) -> Any:
        """Uniform in [0, 1)."""
        if size is None:
            return next_unit(self)
        values = np.empty(size)
        for i in range(values.size):
            values.flat[i] = next_unit(self)
        return values

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """Uniform in [low, high)."""
        first, last = as_numbers(low), as_numbers(high)
        return first + (last - first) * self.random(size_of(size, first, last))

    def integers(self, low: int, high: int | None = None, size: Any = None, endpoint: bool = False) -> Any:
        """A whole number from `low` up to but not including `high`; with one bound, from 0."""
        if high is None:
            first, count = 0, low + endpoint
        else:
            first, count = low, high - low + endpoint
        if count <= 0:
            raise ValueError("rng.integers needs low < high")
        if size is None:
            return first + int(count * next_unit(self))
        return first + (count * self.random(size)).astype(np.int64)

    def standard_normal(self, size: Any = None) -> Any:
        if size is None:
            return self._gauss()
        values = np.empty(size)
        for i in range(values.size):
            values.flat[i] = self._gauss()
        return values

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        middle, spread = as_numbers(loc), as_numbers(scale)
        return middle + spread * self.standard_normal(size_of(size, middle, spread))

    def lognormal(self, mean: float = 0.0, sigma: float = 1.0) -> float:
        return math.exp(mean + sigma * self._gauss())

    def gamma(self, shape: float, scale: float = 1.0) -> float:
        """By Marsaglia and Tsang's method (2000)."""
        if not 0 < shape < math.inf:
            raise ValueError("rng.gamma needs a shape above zero")
        boost = (1.0 - next_unit(self)) ** (1 / shape) if shape < 1 else 1.0
        d = shape + (shape < 1) - 1 / 3
        while True:
            x = self._gauss()
            v = (1 + x / math.sqrt(9 * d)) ** 3
            if v > 0 and math.log(1.0 - next_unit(self)) < x * x / 2 + d - d * v + d * math.log(v):
                return d * v * boost * scale

    def beta(self, a: float, b: float) -> float:
        first = self.gamma(a)
        return first / (first + self.gamma(b))

    def binomial(self, n: int, p: float) -> int:
        """Successes in `n` tries. The middle one of n sorted draws settles half of them at a time."""
        if n < 0 or not 0 <= p <= 1:
            raise ValueError("rng.binomial needs n from 0 up and p from 0 to 1")
        count, left, chance = 0, n, float(p)
        while left > 16:
            rank = (left + 1) // 2
            middle = self.beta(rank, left + 1 - rank)
            if middle < chance:
                count, left, chance = count + rank, left - rank, (chance - middle) / (1 - middle)
            else:
                left, chance = rank - 1, chance / middle
        for _ in range(left):
            count += next_unit(self) < chance
        return count

    def exponential(self, scale: float = 1.0) -> float:
        """A waiting time with mean `scale`."""
        return -scale * math.log(1.0 - next_unit(self))

    def poisson(self, lam: float = 1.0) -> int:
        """A count with mean `lam`."""
        if not 0 <= lam < 1e15:
            raise ValueError("rng.poisson needs a mean from 0 to 1e15")
        if lam >= 30:
            return self._large_poisson(float(lam))
        count, chance = 0, math.exp(-lam)
        left = next_unit(self) - chance
        while left > 0 and chance > 0:
            count += 1
            chance *= lam / count
            left -= chance
        return count

    def choice(self, options: Any, size: int | None = None, replace: bool = True, p: Any = None) -> Any:
        """One of `options`, or a whole number below it. The weights `p` need not sum to 1."""
        items = as_options(options)
        if size is None:
            return items[self._index(len(items), p)]
        if replace:
            return np.array([items[self._index(len(items), p)] for _ in range(size)])
        return np.array([items[index] for index in self._distinct(len(items), size, p)])

    def shuffle(self, items: Any) -> None:
        """Shuffle a list or a 1-D array of numbers in place."""
        for i in range(len(items) - 1, 0, -1):
            swap_items(items, i, self.integers(i + 1))

    def permutation(self, count: int) -> Any:
        """The numbers below `count`, shuffled."""
        order = np.arange(count)
        self.shuffle(order)
        return order

    def _gauss(self) -> float:
        radius = math.sqrt(-2.0 * math.log(1.0 - next_unit(self)))
        return radius * math.cos(math.tau * next_unit(self))

    def _index(self, count: int, weights: Any) -> int:
        if weights is None:
            return self.integers(count)
        if len(weights) != count:
            raise ValueError("rng.choice needs one weight for each option")
        return self._weighted(weights)

    def _distinct(self, count: int, size: int, weights: Any) -> Any:
        if not 0 <= size <= count:
            raise ValueError("rng.choice cannot take more than there are options, without replacing them")
        order = np.arange(count)
        if weights is None:
            for i in range(size):
                swap_items(order, i, self.integers(i, count))
        else:
            left = np.array(weights) * 1.0
            for i in range(size):
                order[i] = self._index(count, left)
                left[order[i]] = 0.0
        return order[:size]

    def _weighted(self, weights: Any) -> int:
        total, last = 0.0, -1
        for i in range(len(weights)):
            if not 0 <= weights[i] < math.inf:
                raise ValueError("rng.choice needs finite weights that are not negative")
            if weights[i] > 0:
                total, last = total + weights[i], i
        if last < 0:
            raise ValueError("rng.choice needs a weight above zero")
        left = total * next_unit(self)
        for i in range(last):
            left -= weights[i]
            if left < 0:
                return i
        return last

    def _large_poisson(self, lam: float) -> int:
        """Transformed rejection with squeeze (Hörmann, 1993), whose cost does not grow with the mean."""
        b = 0.931 + 2.53 * math.sqrt(lam)
        a = -0.059 + 0.02483 * b
        while True:
            u, v = next_unit(self) - 0.5, 1.0 - next_unit(self)
            edge = 0.5 - abs(u)
            if edge < 0.013 and v > edge:
                continue
            count = math.floor((2 * a / edge + b) * u + lam + 0.43)
            if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
                return count
            hat = math.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b))
            if count >= 0 and hat <= count * math.log(lam) - lam - math.lgamma(count + 1):
                return count


@primitive
def swap_items(items: Any, i: int, j: int) -> None:
    if not isinstance(items, list) and np.ndim(items[i]) + isinstance(items[i], Struct):
        raise TypeError(SHUFFLE_ADVICE)
    items[i], items[j] = items[j], items[i]


SHUFFLE_ADVICE = "rng.shuffle takes a list or a 1-D array of numbers; for others use rng.permutation(n)"
