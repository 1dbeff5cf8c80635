"""A shared file in which the child notes each call before making it, so that a death can be reproduced."""

from pathlib import Path
from typing import Any

import numpy as np

CALLS = ("checking", "loading", "constructor", "reset", "step", "render", "close", "copying")
CAPACITY = 1 << 18
CALL, COUNT, DONE, SECOND, SEED, LENGTH, WIDTH, STEPS, LABEL = range(9)
HEADER = LABEL + 16  # the label takes 128 bytes


class Journal:
    def __init__(self, path: Path, create: bool = False) -> None:
        self._cells = np.asarray(np.memmap(path, float, "w+" if create else "r+", shape=HEADER + CAPACITY))

    def enter(self, call: str, count: int = 0) -> None:
        self._cells[CALL], self._cells[COUNT] = CALLS.index(call), count

    def open_probe(self, name: str, doing: str, done: float) -> None:
        self._cells[LABEL:HEADER].view("S128")[0] = f"{name}:{doing}".encode()
        self._cells[DONE] = done

    def ask_for_second(self) -> None:
        self._cells[SECOND] = 1

    def begin(self, seed: int | None, actions: list[np.ndarray]) -> None:
        self._cells[SEED], self._cells[LENGTH] = -1 if seed is None else seed, len(actions)
        if actions and len(actions) * actions[0].size <= CAPACITY:
            flat = np.concatenate(actions)
            self._cells[HEADER : HEADER + flat.size] = flat

    def act(self, index: int, action: np.ndarray, steps: int) -> None:
        cells, start = self._cells, HEADER + index * action.size
        cells[LENGTH], cells[WIDTH], cells[STEPS] = index + 1, action.size, steps
        if start + action.size <= cells.size:
            cells[start : start + action.size] = action

    @property
    def call(self) -> str:
        return CALLS[int(self._cells[CALL])]

    @property
    def count(self) -> int:
        """How many calls have been made, this one included."""
        return int(self._cells[COUNT])

    @property
    def probe(self) -> tuple[str, str, float]:
        """The probe's name, what it is doing, and the share of the work that was done before it."""
        label = self._cells[LABEL:HEADER].view("S128")[0].decode(errors="replace") or "intake:loading"
        name, _, doing = label.partition(":")
        return name, doing, float(self._cells[DONE])

    @property
    def wants_second(self) -> bool:
        return bool(self._cells[SECOND])

    @property
    def steps(self) -> int:
        return int(self._cells[STEPS])

    def episode(self) -> tuple[int | None, list[Any] | None]:
        """The seed and the flattened actions of the episode in progress."""
        seed, length, width = (int(self._cells[cell]) for cell in (SEED, LENGTH, WIDTH))
        if seed < 0 or length * width > CAPACITY:
            return None, None
        return seed, self._cells[HEADER : HEADER + length * width].reshape(length, width).tolist()
