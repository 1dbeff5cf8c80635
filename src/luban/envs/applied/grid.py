"""A grid world from a text map. Its lesson: Q-learning against the exact answer."""

import codecs
import heapq
from pathlib import Path
from typing import Any

import numpy as np

import luban

SYMBOLS = ".#SGX"
FLOOR, WALL, START, GOAL, PIT = range(len(SYMBOLS))
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # up, right, down and left, as (rows, columns)
MOST_CELLS = 1_000_000
LEDGE = """
    ....#.......
    .##.#.####..
    .#..........
    .#.###.##.#.
    S..........G
    ..XXXXXXXX..
"""


def read_map(file: Any) -> str:
    try:
        with Path(file).expanduser().open("rb") as stream:
            data = stream.read(16 * MOST_CELLS + 1)
        if len(data) > 16 * MOST_CELLS:
            raise luban.InputError(f"{file} is too large: a map has up to {MOST_CELLS:,} cells")
        return data.decode("utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8")
    except (OSError, TypeError, UnicodeError) as error:
        raise luban.InputError(f"cannot read the map {file}: {error}") from None


def parse_map(text: str, name: str = "the map") -> np.ndarray:
    """The cells of a map. Blank lines around it, and spaces around its rows, are ignored."""
    if not isinstance(text, str):
        raise luban.InputError(f"map takes text with one line for each row, not {text!r:.60}")
    lines = [line.strip() for line in text.removeprefix("\ufeff").splitlines()]
    filled = [number for number, line in enumerate(lines) if line]
    if not filled:
        raise luban.InputError(f"{name} is empty")
    first, rows = filled[0] + 1, lines[filled[0] : filled[-1] + 1]
    if sum(map(len, rows)) > MOST_CELLS:
        raise luban.InputError(f"{name} is too large: a map has up to {MOST_CELLS:,} cells")
    for number, row in enumerate(rows, first):
        if unknown := row.lstrip(SYMBOLS):
            raise luban.InputError(
                f"{name}, line {number}: unknown symbol {unknown[0]!r} in cell {row.index(unknown[0]) + 1}. "
                "Use . for floor, # for a wall, S for a start, G for a goal and X for a pit"
                + ("; to load a file, pass file=PATH" if len(lines) == 1 else "")
            )
        if len(row) != len(rows[0]):
            raise luban.InputError(
                f"{name}, line {number}: this row has {len(row)} cells, but line {first} has {len(rows[0])}"
            )
    cells = np.array([[SYMBOLS.index(symbol) for symbol in row] for row in rows])
    for kind, word in ((START, "start"), (GOAL, "goal")):
        if kind not in cells:
            raise luban.InputError(f"{name} has no {word}: mark one with {SYMBOLS[kind]}")
    for kind, other, problem in (
        (GOAL, START, "the goal in cell {} cannot be reached from a start"),
        (START, GOAL, "no goal can be reached from the start in cell {}"),
    ):
        if cut_off := np.argwhere((cells == kind) & np.isinf(distances(cells, other)))[:1].tolist():
            raise luban.InputError(
                f"{name}, line {first + cut_off[0][0]}: {problem.format(cut_off[0][1] + 1)}"
            )
    return cells


def distances(cells: np.ndarray, kind: int) -> np.ndarray:
    """The cost of the way from each cell to one of this kind. A cell beside a pit counts as ten."""
    pits = np.pad(cells == PIT, 1)
    risky = np.any([np.roll(pits, move, (0, 1)) for move in MOVES], 0)
    costs = np.where(np.pad((cells != WALL) & (cells != PIT), 1), 1 + 9 * risky, np.inf).tolist()
    best = np.pad(np.where(cells == kind, 0.0, np.inf), 1).tolist()
    frontier = [(0.0, row, column) for row, column in (np.argwhere(cells == kind) + 1).tolist()]
    while frontier:
        so_far, row, column = heapq.heappop(frontier)
        for down, right in MOVES:
            if (cost := so_far + costs[row + down][column + right]) < best[row + down][column + right]:
                best[row + down][column + right] = cost
                heapq.heappush(frontier, (cost, row + down, column + right))
    return np.array(best)[1:-1, 1:-1]


def load_cells(env: Any) -> np.ndarray:
    if env.file is not None and env.map != LEDGE:
        raise luban.InputError("give either map or file, not both")
    return parse_map(env.map) if env.file is None else parse_map(read_map(env.file), str(env.file))


class Grid(luban.Env):
    """Walk from a start to a goal over a slippery floor.

    Observation: the cell, as one `Discrete` state numbered row by row.
    Actions: up, right, down and left. With chance `slip` the step goes to one side. Walls and edges block it.
    Reward: +1 at a goal, -1 in a pit, and -0.01 a step.
    Ends at a goal or in a pit, and is truncated after four steps for each cell.
    """

    map: str = luban.constant(LEDGE)
    file: Any = luban.constant(None)
    slip: float = luban.setting(0.2, low=0.0, high=1.0)

    cells: luban.Array[int] = luban.table(load_cells)
    starts: luban.Array[int] = luban.table(lambda env: np.argwhere(env.cells == START))
    to_goal: luban.Array[float] = luban.table(lambda env: distances(env.cells, GOAL))

    action = luban.Discrete(len(MOVES))
    max_steps = staticmethod(lambda env: 4 * env.cells.size)
    fps = 5
    train_options = {"gamma": 0.99}  # noqa: RUF012

    row: int = luban.observed(0, lambda env: env.cells.shape[0] - 1, discrete=True)
    column: int = luban.observed(0, lambda env: env.cells.shape[1] - 1, discrete=True)

    arrived: float = luban.reward(1.0)
    fell: float = luban.reward(-1.0)
    time: float = luban.reward(-0.01)

    def reset(self) -> None:
        start = self.rng.integers(len(self.starts))
        self.row, self.column = self.starts[start, 0], self.starts[start, 1]

    def step(self, action: int) -> None:
        luck = self.rng.random()
        if luck < self.slip:
            action = (action + (1 if luck < self.slip / 2 else 3)) % 4
        self.row, self.column = self.beside(action)
        cell = self.cells[self.row, self.column]
        self.time, self.arrived, self.fell = 1.0, cell == GOAL, cell == PIT
        if cell in (GOAL, PIT):
            self.finish(success=cell == GOAL)

    def beside(self, move: int) -> tuple[int, int]:
        row = min(max(self.row + MOVES[move][0], 0), self.cells.shape[0] - 1)
        column = min(max(self.column + MOVES[move][1], 0), self.cells.shape[1] - 1)
        return (self.row, self.column) if self.cells[row, column] == WALL else (row, column)

    @luban.bot
    def baseline(self) -> int:
        """The shortest way that keeps clear of the pits."""
        return min(range(4), key=lambda move: self.to_goal[self.beside(move)])

    def controls(self, keys: "luban.Keys") -> int | None:
        """The arrows step."""
        return next(
            (move for move, key in enumerate(("up", "right", "down", "left")) if key in keys.pressed), None
        )

    def draw(self, canvas: "luban.Canvas") -> None:
        canvas.cells(self.cells, {FLOOR: "dark", WALL: "grey", START: "#3d5573", GOAL: "green", PIT: "red"})
        canvas.circle(self.column, self.row, 0.33, "white")


def value_iteration(env: Any, gamma: float = 0.99) -> np.ndarray:
    """The exact action values [state, action] of a `Grid` made by `luban.make`, with no time limit."""
    if not 0 <= gamma < 1:
        raise luban.InputError(f"gamma must be at least 0 and below 1, not {gamma}")
    grid = env.unwrapped
    cells, slip = grid.get("cells"), grid.get("slip")
    kinds, (rows, columns) = cells.ravel(), np.indices(cells.shape).reshape(2, -1)
    targets = [
        np.ravel_multi_index((rows + down, columns + right), cells.shape, "clip") for down, right in MOVES
    ]
    following = np.where(kinds[targets] == WALL, np.arange(cells.size), targets)  # [move, state]
    paid = (
        grid.get("time_weight")
        + (kinds == GOAL) * grid.get("arrived_weight")
        + (kinds == PIT) * grid.get("fell_weight")
    )
    goes_on, values = (kinds != GOAL) & (kinds != PIT), np.zeros(cells.size)
    while True:
        moved = (paid + gamma * goes_on * values)[following]
        action_values = (1 - slip) * moved + slip / 2 * (np.roll(moved, 1, 0) + np.roll(moved, -1, 0))
        previous, values = values, action_values.max(0)
        if np.allclose(values, previous, rtol=1e-12, atol=1e-12):
            return action_values.T
