"""The bit streams of `Generator`, `RandomState` and `random`, and their seeding, bit for bit."""

import random
from typing import Any

import numpy as np

from luban.compiler.knowledge.kinds import Unsupported
from luban.compiler.knowledge.objects import Parts
from luban.compiler.memory.layout import Copy
from luban.compiler.operations.machine import copy_address, peek, poke
from luban.compiler.operations.numbers import high_product, wrap_to
from luban.compiler.operations.objects import leave, new
from luban.compiler.operations.registry import methods_of, outlined, replaces

U32, U64 = np.uint32, np.uint64
FACTOR_HIGH, FACTOR_LOW = U64(0x2360ED051FC65DA4), U64(0x4385DF649FCCF645)
WORDS, MIDDLE = 624, 397


def next_entropy(state: Any) -> Any:
    """A copy's stand-in for the system's entropy: its next state, and 63 bits. It also runs in Python."""
    state = state + U64(0x9E3779B97F4A7C15)
    bits = (state ^ state >> 30) * U64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * U64(0x94D049BB133111EB)
    return state, int((bits ^ bits >> 31) >> 1)


class Seeds(Parts):
    entropy: int


class Pcg64Seeds(Parts):
    seeds: Seeds


@replaces(np.random.SeedSequence)
def seed_sequence(entropy: Any = None) -> Any:
    if entropy is None:
        state, bits = next_entropy(wrap_to(U64, peek(copy_address() + Copy.ENTROPY)))
        poke(copy_address() + Copy.ENTROPY, wrap_to(int, state))
        return Seeds(bits)
    if not isinstance(entropy, int | np.integer):
        leave("only a whole number compiles as a seed")
    if entropy < 0:
        raise ValueError
    return Seeds(entropy)


@replaces(np.random.PCG64)
def bit_generator(seed: Any = None) -> Any:
    return Pcg64Seeds(seed if isinstance(seed, Seeds) else np.random.SeedSequence(seed))


@replaces(np.random.default_rng)
def default_generator(seed: Any = None) -> Any:
    return seed if isinstance(seed, np.random.Generator) else np.random.Generator(np.random.PCG64(seed))


@outlined
def _seed_words(seed: int) -> Any:
    """What `SeedSequence` makes of a number."""
    pool, factor = np.array([seed & 0xFFFFFFFF, seed >> 32, 0, 0], U32), U32(0x43B0D7E5)

    def hashed(word: Any, step: int) -> Any:
        nonlocal factor
        word, factor = word ^ factor, factor * step
        return (word * factor) ^ (word * factor) >> 16

    for at in range(4):
        pool[at] = hashed(pool[at], 0x931E8875)
    for source in range(4):
        for target in range(4):
            if source != target:
                mixed = pool[target] * 0xCA01F9DD - hashed(pool[source], 0x931E8875) * 0x4973F715
                pool[target] = mixed ^ mixed >> 16
    words, factor = np.zeros(4, U64), U32(0x8B51F9DD)
    for at in range(8):
        words[at // 2] |= U64(hashed(pool[at % 4], 0x58F38DED)) << 32 * (at % 2)
    return words


def _advanced(high: Any, low: Any, step_high: Any, step_low: Any) -> Any:
    new_low = low * FACTOR_LOW + step_low
    carried = high_product(low, FACTOR_LOW) + high * FACTOR_LOW + low * FACTOR_HIGH
    return carried + step_high + U64(new_low < step_low), new_low


@replaces(np.random.Generator)
def generator(bit_generator: Any) -> Any:
    first, second, third, fourth = _seed_words(int(bit_generator.seeds.entropy))
    step_high, step_low = third << 1 | fourth >> 63, fourth << 1 | 1
    low = step_low + second
    high, low = _advanced(step_high + first + U64(low < second), low, step_high, step_low)
    return new(np.random.Generator, _high=high, _low=low, _step_high=step_high, _step_low=step_low, _spare=-1)


@methods_of(np.random.Generator)
class Pcg64:
    fields = "_high", "_low", "_step_high", "_step_low", "_spare"
    entropy = "_high", "_low"  # any bits in these make another good stream

    @staticmethod
    def parts_of(live: Any) -> dict[str, Any]:
        if type(live.bit_generator) is not np.random.PCG64:
            raise Unsupported(f"a Generator on {type(live.bit_generator).__name__} does not compile")
        state = live.bit_generator.state
        words = [U64(word) for name in ("state", "inc") for word in divmod(state["state"][name], 1 << 64)]
        return dict(
            zip(Pcg64.fields, [*words, state["uinteger"] if state["has_uint32"] else -1], strict=True)
        )

    @staticmethod
    def empty() -> Any:
        return np.random.default_rng(0)

    @staticmethod
    def restore(live: Any, parts: dict[str, Any]) -> None:
        high, low, step_high, step_low, spare = (int(parts[name]) for name in Pcg64.fields)
        words = {"state": high << 64 | low, "inc": step_high << 64 | step_low}
        live.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": words,
            "has_uint32": int(spare >= 0),
            "uinteger": max(spare, 0),
        }

    @staticmethod
    @outlined
    def next_64(rng: Any) -> Any:
        high, low = _advanced(rng._high, rng._low, rng._step_high, rng._step_low)
        rng._high, rng._low = high, low
        bits, turn = high ^ low, high >> 58
        return bits >> turn | bits << (-turn & 63)

    @staticmethod
    @outlined
    def next_32(rng: Any) -> Any:
        if (spare := rng._spare) >= 0:
            rng._spare = -1
            return wrap_to(U64, spare)
        bits = Pcg64.next_64(rng)
        rng._spare = wrap_to(int, bits >> 32)
        return bits & 0xFFFFFFFF

    @staticmethod
    @outlined
    def next_double(rng: Any) -> float:
        return float(wrap_to(int, Pcg64.next_64(rng) >> 11)) * 2.0**-53


@outlined
def _key_from(seed: int) -> Any:
    key = np.full(WORDS, seed, U32)
    for at in range(1, WORDS):
        key[at] = (key[at - 1] ^ key[at - 1] >> 30) * 1812433253 + at
    return key


@outlined
def _twist(key: Any) -> None:
    def renew(at: int, following: int, far: int) -> None:
        bits = (key[at] & 0x80000000) | (key[following] & 0x7FFFFFFF)
        key[at] = key[far] ^ bits >> 1 ^ (-(bits & 1) & 0x9908B0DF)

    for at in range(WORDS - MIDDLE):
        renew(at, at + 1, at + MIDDLE)
    for at in range(WORDS - MIDDLE, WORDS - 1):
        renew(at, at + 1, at + MIDDLE - WORDS)
    renew(WORDS - 1, 0, MIDDLE - 1)


class Twister:
    fields = "_key", "_position", "gauss_next"
    entropy = ("_key",)

    @staticmethod
    @outlined
    def next_32(rng: Any) -> Any:
        if rng._position >= WORDS:
            _twist(rng._key)
            rng._position = 0
        bits = rng._key[rng._position]
        rng._position += 1
        bits ^= bits >> 11
        bits ^= bits << 7 & 0x9D2C5680
        bits ^= bits << 15 & 0xEFC60000
        return U64(bits ^ bits >> 18)

    @staticmethod
    @outlined
    def next_64(rng: Any) -> Any:
        return Twister.next_32(rng) << 32 | Twister.next_32(rng)

    @staticmethod
    @outlined
    def next_double(rng: Any) -> float:
        return float(wrap_to(int, Twister.next_32(rng) >> 5 << 26 | Twister.next_32(rng) >> 6)) * 2.0**-53


@methods_of(np.random.RandomState)
class LegacyTwister(Twister):
    @staticmethod
    def parts_of(live: Any) -> dict[str, Any]:
        state = live.get_state(legacy=False)
        if state["bit_generator"] != "MT19937":
            raise Unsupported(f"a RandomState on {state['bit_generator']} does not compile")
        parts = state["state"]["key"], state["state"]["pos"], state["gauss"] if state["has_gauss"] else None
        return dict(zip(Twister.fields, parts, strict=True))

    @staticmethod
    def empty() -> Any:
        return np.random.RandomState(0)

    @staticmethod
    def restore(live: Any, parts: dict[str, Any]) -> None:
        gauss = parts["gauss_next"]
        live.set_state(("MT19937", parts["_key"], parts["_position"], gauss is not None, gauss or 0.0))

    def seed(self: Any, seed: Any = None) -> None:
        self._key[:], self._position, self.gauss_next = _legacy_key(seed), WORDS, None


def _legacy_key(seed: Any) -> Any:
    if seed is None:
        return _key_from(np.random.SeedSequence().entropy & 0xFFFFFFFF)  # type: ignore[operator]
    if not 0 <= seed <= 0xFFFFFFFF:
        raise ValueError
    return _key_from(range(seed, seed).start)


@replaces(np.random.RandomState)
def legacy_generator(seed: Any = None) -> Any:
    return new(np.random.RandomState, _key=_legacy_key(seed), _position=WORDS, gauss_next=None)


@replaces(np.random.seed)
def seed_global(seed: Any = None) -> None:
    np.random.mtrand._rand.seed(seed)


@outlined
def _python_key(seed: int) -> Any:
    key, words, at = _key_from(19650218), np.array([seed & 0xFFFFFFFF, seed >> 32], U32), 1
    for turn in range(2 * WORDS - 1):
        earlier, place = key[at - 1] ^ key[at - 1] >> 30, turn % 2 if seed >> 32 else 0
        key[at] = (
            (key[at] ^ earlier * 1664525) + words[place] + place
            if turn < WORDS
            else (key[at] ^ earlier * 1566083941) - at
        )
        at += 1
        if at == WORDS:
            key[0], at = key[WORDS - 1], 1
    key[0] = 0x80000000
    return key


@methods_of(random.Random)
class PythonTwister(Twister):
    """Its other methods are compiled from the standard library's own source."""

    @staticmethod
    def parts_of(live: Any) -> dict[str, Any]:
        _, words, gauss = live.getstate()
        return dict(zip(Twister.fields, (np.array(words[:-1], U32), words[-1], gauss), strict=True))

    @staticmethod
    def empty() -> Any:
        return random.Random(0)

    @staticmethod
    def restore(live: Any, parts: dict[str, Any]) -> None:
        live.setstate((live.VERSION, (*parts["_key"].tolist(), parts["_position"]), parts["gauss_next"]))

    @staticmethod
    def start(rng: Any) -> None:
        rng._key, rng._position, rng.gauss_next = np.zeros(WORDS, U32), WORDS, None

    def seed(self: Any, a: Any = None) -> None:
        if not (a is None or isinstance(a, int)):
            leave("only a whole number compiles as a seed")
        self._key[:] = _python_key(np.random.SeedSequence().entropy if a is None else abs(a))
        self._position, self.gauss_next = WORDS, None

    def random(self: Any) -> float:
        return Twister.next_double(self)

    def getrandbits(self: Any, k: int) -> int:
        if not 0 <= k < 64:
            leave()
        if k <= 32:
            return k and int(Twister.next_32(self) >> 32 - k)
        return int(Twister.next_32(self) | Twister.next_32(self) >> 64 - k << 32)
