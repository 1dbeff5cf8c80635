"""The draws of NumPy's `Generator` and `RandomState`, and SciPy's plain ones."""

import math
from typing import Any

import numpy as np

from luban.compiler.knowledge.objects import stand_in
from luban.compiler.library.generators import U64, Pcg64, Twister
from luban.compiler.library.shapes import as_shape
from luban.compiler.operations.callouts import in_python
from luban.compiler.operations.draws import draw_in_c
from luban.compiler.operations.making import unfilled
from luban.compiler.operations.numbers import high_product, wrap_to
from luban.compiler.operations.objects import leave
from luban.compiler.operations.registry import METHODS, folded, methods_of, outlined
from luban.compiler.operations.ufuncs import elementwise

Generator, RandomState = np.random.Generator, np.random.RandomState
MOST_32 = 0xFFFFFFFF


def _bits(rng: Any) -> Any:
    return Pcg64 if isinstance(rng, Generator) else Twister


def _unit(rng: Any) -> float:
    return _bits(rng).next_double(rng)


def _draws(size: Any, dtype: Any, draw: Any, *parameters: Any) -> Any:
    given = tuple(p if isinstance(p, int | float | np.generic) else np.asarray(p) for p in parameters)
    if size is None:
        if all(np.ndim(p) == 0 for p in given):
            return draw(*(p[()] if isinstance(p, np.ndarray) else p for p in given))
        return elementwise(draw, dtype, *given)
    made = elementwise(lambda _, *items: draw(*items), dtype, unfilled(size, bool), *given)
    if made.shape != as_shape(size):
        raise ValueError
    return made


def _positive(x: Any) -> float:
    if not 0 < x < 1e15:
        leave()
    return float(x)


def _not_negative(x: Any) -> float:
    if not 0 <= x < 1e15:
        leave()
    return float(x)


def _chance(x: Any) -> float:
    if not 0 <= x <= 1:
        leave()
    return float(x)


@outlined
def _by_mask(rng: Any, most: int) -> int:
    """From 0 to `most`."""
    mask = wrap_to(U64, (1 << most.bit_length()) - 1)
    while most:
        drawn = wrap_to(int, (_bits(rng).next_32(rng) if most <= MOST_32 else _bits(rng).next_64(rng)) & mask)
        if drawn <= most:
            return drawn
    return 0


@outlined
def _by_product(rng: Any, most: int) -> int:
    """From 0 to `most`, by Lemire's method."""
    count = wrap_to(U64, most) + 1
    while 0 < most <= MOST_32:
        product = Pcg64.next_32(rng) * count
        if product & MOST_32 >= count or product & MOST_32 >= (MOST_32 + 1 - count) % count:
            return wrap_to(int, product >> 32)
    while most:
        bits = Pcg64.next_64(rng)
        if bits * count >= -count % count:
            return wrap_to(int, high_product(bits, count))
    return 0


def _below(rng: Any, count: int) -> int:
    if count <= 0:
        raise ValueError
    return (_by_product if isinstance(rng, Generator) else _by_mask)(rng, count - 1)


def _wholes(rng: Any, low: Any, high: Any, size: Any, dtype: Any, endpoint: bool) -> Any:
    cls = dtype if dtype is int else np.dtype(dtype).type
    start, end = (0, low) if high is None else (low, high)
    return _draws(size, dtype, lambda a, b: cls(int(a) + _below(rng, int(b) - int(a) + endpoint)), start, end)


def _by_weights(rng: Any, count: int, size: Any, p: Any) -> Any:
    weights = np.asarray(p)
    if weights.shape != (count,):
        raise ValueError
    total = 0.0
    for weight in weights:
        if weight:
            total += _not_negative(weight)
    if abs(total - 1) > (3e-4 if isinstance(p, np.ndarray) and p.dtype == np.float32 else 1.4e-8):
        leave()

    def one() -> int:
        drawn, so_far = _unit(rng), 0.0
        for at, weight in enumerate(weights):
            if weight and (so_far := so_far + float(weight)) / total > drawn:
                return at
        return leave()

    return _draws(size, np.int64, one)


def _distinct(rng: Any, count: int, size: int) -> Any:
    if size > count:
        raise ValueError
    if isinstance(rng, RandomState):
        return rng.permutation(count)[:size].copy()
    if count > 10000 and size > count // 50:
        leave()
    picks = unfilled(size, np.int64)
    for at in range(size):  # Floyd's method
        drawn = _by_product(rng, count - size + at)
        picks[at] = count - size + at if drawn in picks[:at] else drawn
    for at in range(size - 1, 0, -1):
        other = _by_product(rng, at)
        picks[at], picks[other] = picks[other], picks[at]
    return picks


def _drawn_in_python(cls: Any, name: str, keywords: Any, parts: Any, *values: Any) -> Any:
    library = stand_in(cls)
    library.restore(rng := library.empty(), dict(zip(library.fields, parts, strict=True)))
    split = len(values) - len(keywords)
    result = getattr(rng, name)(*values[:split], **dict(zip(keywords, values[split:], strict=True)))
    after = library.parts_of(rng)
    return result, tuple(math.nan if after[field] is None else after[field] for field in library.fields)


def _in_python(rng: Any, name: str, *values: Any, **named: Any) -> Any:
    fields = _bits(rng).fields
    parts = tuple(getattr(rng, field) for field in fields)
    result, after = in_python(
        _drawn_in_python, type(rng), name, tuple(named), parts, *values, *named.values()
    )
    if isinstance(rng, Generator):
        rng._high, rng._low, _, _, rng._spare = after  # type: ignore[attr-defined]
    else:
        rng._key[:], rng._position, rng.gauss_next = (
            after[0],
            after[1],
            None if math.isnan(after[2]) else after[2],
        )
    return result


@methods_of(Generator, RandomState, splits=True)
class Common:
    def uniform(self: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        def one(a: Any, b: Any) -> float:
            span = float(b) - float(a)
            if not (0 <= span < math.inf or (isinstance(self, RandomState) and abs(span) < math.inf)):
                leave()
            return float(a) + span * _unit(self)

        return _draws(size, float, one, low, high)

    def normal(self: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return _draws(
            size, float, lambda a, b: float(a) + _not_negative(b) * self.standard_normal(), loc, scale
        )

    def lognormal(self: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return _draws(size, float, lambda a, b: math.exp(self.normal(a, b)), mean, sigma)

    def exponential(self: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return _draws(size, float, lambda a: _not_negative(a) * self.standard_exponential(), scale)

    def poisson(self: Any, lam: Any = 1.0, size: Any = None) -> Any:
        return _draws(size, np.int64, lambda a: draw_in_c(self, "poisson", int, _not_negative(a)), lam)

    def shuffle(self: Any, x: Any) -> None:
        for at in range(len(x) - 1, 0, -1):
            other = _by_mask(self, at)
            if isinstance(x, np.ndarray) and x.ndim > 1:
                x[at], x[other] = x[other].copy(), x[at].copy()
            else:
                x[at], x[other] = x[other], x[at]

    def permutation(self: Any, x: Any) -> Any:
        made = np.arange(x) if isinstance(x, int | np.integer) else np.array(x)
        self.shuffle(made)
        return made

    def choice(self: Any, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        is_number = isinstance(a, int | np.integer)
        count = int(a) if is_number else len(a)
        if replace:
            picks = (
                _draws(size, np.int64, lambda: _below(self, count))
                if p is None
                else _by_weights(self, count, size, p)
            )
        elif p is None:
            picks = _distinct(self, count, math.prod(as_shape(1 if size is None else size)))
            picks = int(picks[0]) if size is None else picks.reshape(size)
        else:
            picks = _in_python(self, "choice", count, size, False, p)
        if is_number:
            return picks
        if isinstance(a, np.ndarray):
            if a.ndim > 1 and isinstance(self, RandomState):
                raise ValueError
            return a[picks] if size is not None or a.ndim == 1 else a[picks].copy()
        if size is None and all(isinstance(item, str) and type(item) is str for item in a):
            return np.str_(a[picks])
        if size is None and not any(
            isinstance(item, int | float | str | tuple | list | np.generic | np.ndarray) for item in a
        ):
            return a[picks]
        return self._picked(np.asarray(a), picks)

    def _picked(self: Any, options: Any, picks: Any) -> Any:
        if options.ndim > 1 and isinstance(self, RandomState):
            raise ValueError
        return options[picks]


@methods_of(Generator, splits=True)
class Modern:
    def random(self: Any, size: Any = None, dtype: Any = np.float64) -> Any:
        if np.dtype(dtype) == np.float64:
            return _draws(size, float, lambda: _unit(self))
        return _draws(size, np.float32, lambda: float(Pcg64.next_32(self) >> 8) * 2.0**-24)

    def integers(
        self: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
    ) -> Any:
        if np.dtype(dtype).itemsize < 4:
            return _in_python(self, "integers", low, high, size, dtype, endpoint)
        return _wholes(self, low, high, size, dtype, endpoint)

    def standard_normal(self: Any, size: Any = None) -> Any:
        return _draws(size, float, lambda: draw_in_c(self, "standard_normal", float))

    def standard_exponential(self: Any, size: Any = None) -> Any:
        return _draws(size, float, lambda: draw_in_c(self, "standard_exponential", float))

    def gamma(self: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return _draws(
            size,
            float,
            lambda a, b: draw_in_c(self, "gamma", float, _not_negative(a), _not_negative(b)),
            shape,
            scale,
        )

    def beta(self: Any, a: Any, b: Any, size: Any = None) -> Any:
        return _draws(
            size, float, lambda x, y: draw_in_c(self, "beta", float, _positive(x), _positive(y)), a, b
        )

    def binomial(self: Any, n: Any, p: Any, size: Any = None) -> Any:
        return _draws(
            size, np.int64, lambda x, y: draw_in_c(self, "binomial", int, _chance(y), _tries(x)), n, p
        )

    def geometric(self: Any, p: Any, size: Any = None) -> Any:
        return _draws(size, np.int64, lambda x: draw_in_c(self, "geometric", int, _positive(_chance(x))), p)


def _tries(n: Any) -> int:
    if not isinstance(n, int | np.integer) or n < 0:
        leave()
    return int(n)


@outlined
def _legacy_gauss(rng: Any) -> float:
    if (kept := rng.gauss_next) is not None:
        rng.gauss_next = None
        return float(kept)
    while True:
        x, y = 2.0 * _unit(rng) - 1.0, 2.0 * _unit(rng) - 1.0
        if 0 < (square := x * x + y * y) < 1:
            factor = math.sqrt(-2.0 * math.log(square) / square)
            rng.gauss_next = factor * x
            return factor * y


@methods_of(RandomState, splits=True)
class Legacy:
    def random_sample(self: Any, size: Any = None) -> Any:
        return _draws(size, float, lambda: _unit(self))

    random = random_sample

    def rand(self: Any, *shape: Any) -> Any:
        return self.random_sample(shape or None)

    def randn(self: Any, *shape: Any) -> Any:
        return self.standard_normal(shape or None)

    def randint(self: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        if np.dtype(dtype).itemsize < 4:
            return _in_python(self, "randint", low, high, size, dtype)
        return _wholes(self, low, high, size, dtype, False)

    def standard_normal(self: Any, size: Any = None) -> Any:
        return _draws(size, float, lambda: _legacy_gauss(self))

    def standard_exponential(self: Any, size: Any = None) -> Any:
        return _draws(size, float, lambda: -math.log(1.0 - _unit(self)))

    def binomial(self: Any, n: Any, p: Any, size: Any = None) -> Any:
        return _draws(size, np.int64, lambda x, y: _legacy_binomial(self, _tries(x), _chance(y)), n, p)


@outlined
def _legacy_binomial(rng: Any, n: int, p: float) -> int:
    chance = min(p, 1.0 - p)
    if chance * n > 30.0:
        return draw_in_c(rng, "binomial", int, p, n)
    q, mean = 1.0 - chance, n * chance
    none, bound = math.exp(n * math.log(q)), int(min(n, mean + 10.0 * math.sqrt(mean * q + 1)))
    count, mass, left = 0, none, _unit(rng)
    while left > mass:
        count += 1
        if count > bound:
            count, mass, left = 0, none, _unit(rng)
        else:
            left, mass = left - mass, (n - count + 1) * chance * mass / (count * q)
    return count if p <= 0.5 else n - count


def _left_to_python(name: str) -> Any:
    def draw(self: Any, *values: Any, **named: Any) -> Any:
        return _in_python(self, name, *values, **named)

    return draw


for _cls in (Generator, RandomState):
    for _name, _member in vars(_cls).items():
        if (
            callable(_member)
            and not _name.startswith("_")
            and _name not in ("spawn", "get_state", "set_state")
        ):
            METHODS.setdefault((_cls, _name), _left_to_python(_name))


@folded
def _family_of(distribution: Any) -> Any:
    return distribution.name if type(distribution).__module__.startswith("scipy.stats") else None


@folded
def _frozen_parts(frozen: Any) -> Any:
    shapes, loc, scale = frozen.dist._parse_args(*frozen.args, **frozen.kwds)
    is_global = frozen.random_state is np.random.mtrand._rand
    return (frozen.dist.name, tuple(shapes), loc, scale) if is_global else None


def _scipy_draw(family: Any, shapes: Any, loc: Any, scale: Any, size: Any, source: Any) -> Any:
    rng = np.random.mtrand._rand if source is None else source
    if not isinstance(rng, Generator | RandomState):
        leave("give rvs a generator as its random_state")
    if family in ("norm", "uniform", "expon"):
        draw = (
            rng.standard_normal
            if family == "norm"
            else rng.random
            if family == "uniform"
            else rng.standard_exponential
        )
        return np.asarray(_draws(size, float, lambda a, b: draw() * _positive(b) + float(a), loc, scale))[()]
    if family == "poisson":
        return rng.poisson(shapes[0], size) + loc
    if family in ("binom", "bernoulli"):
        return rng.binomial(shapes[0] if family == "binom" else 1, shapes[-1], size) + loc
    return leave("this SciPy distribution does not compile; draw from NumPy's generator")


@methods_of("scipy.rv_continuous")
class Continuous:
    def rvs(self: Any, loc: Any = 0, scale: Any = 1, size: Any = None, random_state: Any = None) -> Any:
        return _scipy_draw(_family_of(self), (), loc, scale, size, random_state)


@methods_of("scipy.rv_discrete")
class Discrete:
    def rvs(self: Any, *shapes: Any, size: Any = None, random_state: Any = None, **named: Any) -> Any:
        given = shapes + tuple(named[name] for name in ("mu", "n", "p") if name in named)
        if len(given) != len(shapes) + len(named) or len(given) != 1 + (_family_of(self) == "binom"):
            leave("this form of rvs does not compile")
        return _scipy_draw(_family_of(self), given, 0, 1, size, random_state)


@methods_of("scipy.rv_frozen")
class Frozen:
    def rvs(self: Any, size: Any = None, random_state: Any = None) -> Any:
        if _frozen_parts(self) is None:
            leave("a distribution with a generator of its own does not compile; pass it to rvs")
        return _scipy_draw(*_frozen_parts(self), size, random_state)  # type: ignore[call-arg]
