"""A target kept to the training, validation or test period of its data."""

from collections.abc import Sequence
from typing import Any

from luban.adapters.targets import Target
from luban.engine.declared.settings import Constants
from luban.engine.declared.windows import lay_out_windows, timeline
from luban.errors import InputError, suggest
from luban.tables.periods import PERIODS, Rows, described, split_rows


class Periods:
    """With no `split`, each period is the whole target."""

    def __init__(self, target: Target, split: Sequence[str] | None) -> None:
        self.target = target
        self.rows: dict[str, Rows] = {}
        if split:
            name = timeline(target.declarations, target.settings)
            constants = Constants(target.declarations, target.settings)
            self._table: Any = getattr(constants, name)
            self.rows = split_rows(name, self._table, split)
            for period, rows in self.rows.items():
                try:
                    lay_out_windows(target.declarations, constants, rows)
                except InputError as error:
                    raise InputError(f"in the {period} period, {error}") from None

    def __getitem__(self, period: str) -> Target:
        if period not in PERIODS:
            raise InputError(f"there is no period {period!r}. {suggest(period, PERIODS)}")
        return self.target.with_settings(table_rows=self.rows[period]) if self.rows else self.target

    def named(self, period: str) -> str | None:
        return f"{period}, {described(self._table, self.rows[period])}" if self.rows else None
