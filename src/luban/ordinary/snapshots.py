"""Saves copies of a compiled env, and puts them back."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from luban.compiler.memory.layout import WORD, Copy
from luban.ordinary.build import Build
from luban.ordinary.driver import RELEASE, SAVE
from luban.ordinary.records import OWN_WORDS
from luban.ordinary.twins import Twin, Twins


@dataclass(frozen=True, eq=False)
class Saved:
    """Some copies, apart from their batch."""

    build: Build
    records: np.ndarray
    addresses: np.ndarray  # that the records had
    heaps: np.ndarray
    starts: np.ndarray  # of each copy's part of `heaps`
    twins: list[Twin | None]
    observed: list[np.ndarray] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: Any) -> "Saved":
        rows = np.atleast_1d(np.arange(len(self))[index])
        parts = {name: getattr(self, name)[rows] for name in ("records", "addresses", "starts")}
        return replace(
            self, **parts, twins=[self.twins[row] for row in rows], observed=[x[rows] for x in self.observed]
        )


class Snapshots(Twins):
    def save(self, ids: np.ndarray) -> Saved:
        records = self.records[ids]
        sizes = records[:, Copy.HEAP_TOP // WORD] - records[:, Copy.HEAP // WORD]
        heaps, starts = np.empty(sizes.sum() + 1, np.uint8), sizes.cumsum() - sizes
        self._manage(SAVE, ids, starts + heaps.ctypes.data)
        twins = [self.twins[row] for row in ids.tolist()]
        for twin in filter(None, twins):
            twin.is_borrowed = True
        observed = [self.memory[column][ids] for column in self.job.observations.columns]
        return Saved(self.build, records, self._address(ids), heaps, starts, twins, observed)

    def restore(self, saved: Saved, ids: np.ndarray) -> None:
        rows = np.arange(len(ids)) % len(saved)
        for column, values in zip(self.job.observations.columns, saved.observed, strict=True):
            self.memory[column][ids] = values[rows]
        self.records[ids, OWN_WORDS] = saved.records[rows, OWN_WORDS]
        if saved.build is not self.build or not self.is_compiled:
            source = Snapshots(saved.build, len(saved), self._factory)
            source.restore(saved, np.arange(len(saved)))
            for row, at in zip(ids.tolist(), rows.tolist(), strict=True):
                self.adopt(row, source._duplicate(source.twin(at)))
            return
        is_compiled = saved.records[rows, Copy.HEAP // WORD] != 0
        chosen = rows[is_compiled]
        self._install(
            ids[is_compiled],
            saved.records,
            chosen,
            saved.addresses[chosen],
            saved.heaps.ctypes.data + saved.starts[chosen],
        )
        self._manage(RELEASE, ids[~is_compiled])
        if any(saved.twins) or any(self.twins):
            for row, at in zip(ids.tolist(), rows.tolist(), strict=True):
                self.twins[row] = saved.twins[at]
