"""`luban.Controller`: a run's policy between the class's own `observe` and safeguard, for use outside it."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np

from luban.adapters.base import FIRST_OBSERVED
from luban.adapters.making import make_vec
from luban.engine.memory.layout import stored
from luban.errors import InputError, suggest
from luban.spaces.leaves import join
from luban.tables.named import MICROSECONDS, Heading, place_of
from luban.training import runs
from luban.training.policies.heads import Decoder
from luban.training.policies.networks.layers import Backend
from luban.training.policies.own_parts import is_own
from luban.training.policies.policy import decide
from luban.training.policies.spec import Interface
from luban.training.policies.tape import taped
from luban.training.runs.changes import check_fit
from luban.training.runs.readings import needs_of

PLAIN = {float, int, bool, str, np.ndarray, datetime}
EPOCH = datetime(1970, 1, 1)


class Controller:
    """Call it with raw readings by name, to get each part of the action in its own units.

    `needs` lists the readings. It imports no JAX. `target` and `settings` are as for `luban.evaluate`.
    """

    def __init__(
        self,
        run: runs.RunPath,
        which: str = "best",
        *,
        target: Any = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        opened = runs.open_target(run, settings, target, "pass it as `target`")
        if not opened.declarations:
            raise InputError(
                f"{opened.name} has no fields to read by name. Use luban.load, with its observations"
            )
        self.policy, self._env = runs.load_for(opened, run, which), make_vec(opened)
        batch = self._batch = self._env.batch
        if batch.blueprint.seats > 1:
            raise InputError(f"{opened.name} is a game, and a controller takes an env with one seat")
        check_fit(self.policy.interface, Interface.of(self._env, batch.blueprint.masked), run, opened)
        self._decode, self._own_tables = Decoder(self.policy.interface), dict(batch.blueprint.tables)
        self._fields, self._columns = needs_of(batch)
        batch.reset(seed=0)
        self._words, self._stored = batch.storage.gather(None), batch.storage.words[0, :, 0]
        self._floats, self._float_words = self._words[0].view(float), np.zeros(0, int)
        names = [column.name for column in batch.blueprint.outputs]
        self._seen, self._mask_at = (
            FIRST_OBSERVED + len(batch.blueprint.observed),
            names.index("mask") if "mask" in names else 0,
        )
        self._can_tape = not (self.policy.discretise or is_own(self.policy.spec.network))
        self._taped: Any = None
        self._places: dict[str, tuple[Any, np.ndarray]] = {}
        self._buffers: dict[str, np.ndarray] = {}  # the rows that were last given, by table
        self._columns_at: dict[tuple[str, str], int] = {}
        self.reset()

    @property
    def needs(self) -> list[str]:
        """The readings that every call must give. `vans.need_kwh` is the key `need_kwh` within `vans`."""
        columns = [[f"{table}.{name}" for name in names] or [table] for table, names in self._columns.items()]
        return [*self._fields, *(name for names in columns for name in names)]

    def reset(self) -> None:
        """Forget the past at the start of an episode: the policy's memory, and any that `observe` keeps."""
        fresh = np.frombuffer(self._batch.blueprint.record.fresh_bytes, np.int64)
        self._words[0, : len(fresh)] = fresh
        self.policy.reset()

    def __call__(self, readings: Mapping[str, Any] | None = None, /, **named: Any) -> dict[str, Any]:
        given: dict[str, Any] = {}
        for name, value in ({**readings, **named} if readings else named).items():
            _flatten(name, value, given)
        batch, blueprint = self._batch, self._batch.blueprint
        self._use(self._write(given), given)
        if not math.isfinite(self._floats.take(self._float_words).sum()):
            self._name_the_nan(given)
        self._stored[:] = self._words[0]
        rows = batch.reopen(None)
        action = batch.safeguarded(
            self._decided(
                rows[FIRST_OBSERVED : self._seen], rows[self._mask_at] if blueprint.masked else None
            )
        )
        self._words[0] = self._stored
        return blueprint.action.describe(action)

    def _decided(self, obs: list[np.ndarray], mask: np.ndarray | None) -> Any:
        policy, leaves = self.policy, self.policy.interface.actions
        if not self._can_tape or policy.stochastic:
            return join(leaves, self._decode(np, policy.act(tuple(obs), mask)))
        if policy.spec.memory and policy.memory is None:
            policy.memory = np.zeros((1, policy.spec.memory), np.float32)
        inputs = [*obs, *(part for part in (mask, policy.memory) if part is not None)]
        self._taped = self._taped or taped(self._decision, *inputs)
        *parts, policy.memory = self._taped(*inputs)
        return join(leaves, parts)

    def _decision(self, xp: Any, *inputs: Any) -> list[Any]:
        policy, backend, count = self.policy, Backend(xp), len(self.policy.interface.observations)
        outputs, memory = policy.outputs(backend, inputs[:count], inputs[-1] if policy.spec.memory else None)
        mask = inputs[count] if policy.interface.masked else None
        return [*self._decode(xp, decide(backend, policy.spec, policy.weights, outputs, mask, None)), memory]

    def _name_the_nan(self, given: dict[str, Any]) -> None:
        self._floats[self._float_words] = np.nan_to_num(self._floats[self._float_words], posinf=0, neginf=0)
        for name, value in given.items():
            if name in self._places and self._places[name][0].noun == "float":
                self._checked(name, np.asarray(value, float))

    def _write(self, given: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """Put the fields in place, and give back the columns of each table."""
        if missing := [name for name in self._fields if name not in given]:
            raise self._missing(missing[0])
        tables: dict[str, dict[str, Any]] = {}
        for name, value in given.items():
            table, _, column = name.partition(".")
            if table in self._own_tables:
                tables.setdefault(table, {})[column] = value
            else:
                self._write_field(name, value)
        return tables

    def _write_field(self, name: str, value: Any) -> None:
        if name not in self._places:
            place = self._batch.storage.place(name)
            self._places[name] = place.scalar, place.within(self._words[:, place.first : place.last])[0, ...]
            if place.scalar.dtype == float:  # all of these are checked for NaNs at once
                words = place.within(np.arange(place.first, place.last, dtype=float)[None])
                self._float_words = np.append(self._float_words, words.astype(int))
        scalar, cells = self._places[name]
        try:
            numbers = np.asarray(stored(scalar, value if value is not None else "nothing"))
        except (TypeError, ValueError) as error:
            raise InputError(f"the reading {name} does not fit: {error}") from None
        if numbers.shape != cells.shape:
            raise InputError(f"the reading {name} must have the shape {cells.shape}, not {numbers.shape}")
        cells[...] = self._checked(name, numbers) if numbers.dtype == np.float32 else numbers

    def _use(self, tables: dict[str, dict[str, Any]], given: dict[str, Any]) -> None:
        """Given rows stand in for a table. A row's number instead points into the env's own."""
        batch, windows = self._batch, self._batch.blueprint.windows
        now = 0
        if windows and (tables or windows.field not in given):
            for table, names in self._columns.items():
                columns = tables.get(table, {})
                if "" not in columns and (missing := [name for name in names or [""] if name not in columns]):
                    raise self._missing(f"{table}.{missing[0]}".rstrip("."))
            now = int(given.get(windows.field, windows.shape.behind))
            self._write_field(windows.field, now)
        for name, own in self._own_tables.items():
            rows = self._rows(name, tables[name], now) if name in tables else own
            if rows is not batch.blueprint.tables[name]:
                batch.use_table(name, rows)
                self._write_field(f"_table_{name}", batch.get(f"_table_{name}")[0])

    def _rows(self, name: str, columns: dict[str, Any], now: int) -> np.ndarray:
        """Cells that are not given hold NaN, so that reading one is noticed."""
        own: Any = self._own_tables[name]
        if "" in columns:
            whole = np.array(columns[""], own.dtype, order="C", ndmin=own.ndim)
            if whole.shape[1:] != own.shape[1:]:
                raise InputError(f"each row of the reading {name} must have the shape {own.shape[1:]}")
            return self._checked(name, whole)
        cells = {}
        for column, value in columns.items():
            if (place := self._columns_at.get((name, column))) is None:
                place = self._columns_at[name, column] = place_of(getattr(own, "headings", ()), column)
            cells[place] = self._checked(f"{name}.{column}", _numbers(own.headings[place], value))
        count = max(len(numbers) if numbers.ndim else now + 1 for numbers in cells.values())
        rows = self._buffers.get(name)
        if rows is None or len(rows) != count:
            rows = self._buffers[name] = np.empty((count, own.shape[1]), own.dtype)
        rows.fill(np.nan if own.dtype.kind == "f" else 0)
        for place, numbers in cells.items():
            rows[slice(len(numbers)) if numbers.ndim else now, place] = numbers
        return rows

    def _missing(self, name: str) -> InputError:
        return InputError(f"the reading {name} is missing. The controller needs {', '.join(self.needs)}")

    @staticmethod
    def _checked(name: str, numbers: np.ndarray) -> np.ndarray:
        if not math.isfinite(numbers.sum() if numbers.ndim else numbers):
            raise InputError(f"the reading {name} holds a NaN or an infinity")
        return numbers


def _flatten(name: str, value: Any, into: dict[str, Any]) -> None:
    """A struct or a table may come as a dict, a DataFrame or a list of dicts."""
    if type(value) in PLAIN:
        into[name] = value
        return
    if isinstance(value, list | tuple) and value and isinstance(value[0], dict):
        if any(item.keys() != value[0].keys() for item in value):
            raise InputError(f"every item of the reading {name} must have the same keys")
        value = {key: [item[key] for item in value] for key in value[0]}
    if isinstance(value, dict) or hasattr(value, "columns"):
        for key, part in value.items():
            _flatten(f"{name}.{key}", part, into)
    else:
        into[name] = value


def _numbers(heading: Heading, value: Any) -> np.ndarray:
    try:
        if heading.kind == "time":
            if isinstance(value, datetime):
                return np.asarray((value.replace(tzinfo=None) - EPOCH).total_seconds())
            if isinstance(value, str | np.datetime64):
                return _numbers(heading, datetime.fromisoformat(str(value)))
            if isinstance(getattr(value, "dtype", None), np.dtypes.DateTime64DType):
                return (np.asarray(value, MICROSECONDS) - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            return np.array([_numbers(heading, item) for item in value])
        if heading.kind == "category":
            for label in set(np.ravel(value).tolist()) - set(heading.labels):
                raise ValueError(f"it has no category {label!r}. {suggest(str(label), heading.labels)}")
            return np.vectorize(heading.labels.index)(value)
        return np.asarray(value, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"the reading of the column {heading.name} does not fit: {error}") from None
