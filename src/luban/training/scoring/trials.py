"""Plays the episodes of a measurement so that they are not all the same few."""

from collections import Counter
from typing import Any

import numpy as np

from luban.adapters.base import BatchView
from luban.errors import InputError
from luban.spaces.leaves import Arrays
from luban.training.policies.heads import HeadAction
from luban.training.policies.policy import Player
from luban.training.scoring.baselines import RandomPlayer
from luban.training.scoring.cursors import Tour
from luban.training.scoring.scores import play, selected
from luban.training.scoring.trajectories import Recorder
from luban.training.stepping.games import GameStepper
from luban.training.stepping.opening import World, is_game
from luban.training.stepping.schedule import Schedule, windows_for
from luban.training.stepping.stepper import EnvAction, Episodes, Stepper

OPENINGS = (2, 4, 8, 16)  # random steps, tried in turn
NUMBERS_WATCHED = 256  # of each part of a first observation


class Trials:
    """`openings` fixes the number of random steps that begin each game."""

    def __init__(self, world: World, stepper: Stepper, openings: int | None = None) -> None:
        self.world, self.stepper, self.openings = world, stepper, openings
        self.starts, self._has_looked_further = world.starts(stepper), False
        self.layout = stepper.inner.batch.blueprint.windows if isinstance(stepper.inner, BatchView) else None
        is_fixed = "window" in world.target.settings or isinstance(stepper, GameStepper)
        self.windows = len(self.layout.starts) if self.layout and not is_fixed else 0
        self.recorded: dict[str, Any] = {}  # the steps of the last `play`, if it was asked to record
        self._is_probed = self._walks_alone = False

    def play(
        self, player: Player, episodes: int, seed: int, *, paired: bool = False, record: bool = False
    ) -> Episodes:
        """With `paired`, episode k is the same whoever plays it, wherever the env allows that."""
        self.recorded, self.stepper.schedule = {}, None
        if isinstance(self.stepper, GameStepper):
            if record:
                raise InputError("trajectories are recorded for one player, not for the seats of a game")
        elif paired or record or self.windows:
            return self._scheduled(player, episodes, seed, record)
        return self._unpaired(player, episodes, seed)

    def _scheduled(self, player: Player, episodes: int, seed: int, record: bool) -> Episodes:
        if not (isinstance(self.stepper.inner, BatchView) or self._is_probed):
            self._is_probed = True  # for a cursor of the env's own, which a seed might send back to the start
            if self.stepper.rows == 1:
                self._replace_stepper(2, seed)
            self._unpaired(player, 2 * self.stepper.rows, seed)
        if self._walks_alone:
            self._replace_stepper(1, seed)  # every player begins where a new env does
        stepper, windows = self.stepper, windows_for(self.windows, episodes) if self.windows else None
        episodes = episodes if windows is None else len(windows)
        stepper.schedule = Schedule(stepper.copies, seed, windows, reseeds=not self._walks_alone)
        if recorder := Recorder(player, episodes) if record else None:
            recorder.attach(stepper)
        try:
            if not self._walks_alone:
                self._restart(episodes, seed)
            else:
                stepper.schedule.begin(stepper.inner, np.arange(1))
            if is_game(self.world.target):
                played = self._games(
                    recorder or player, episodes, [self.world.target.settings["opponent"]] * stepper.rows
                )
            else:
                played = play(recorder or player, stepper, episodes)
        finally:
            stepper.watcher = None
        self.recorded = recorder.columns() if recorder else {}
        played = selected(played, np.argsort(played["episode"]))
        return played if windows is None else played | self._places(windows)

    def _places(self, windows: np.ndarray) -> Episodes:
        """Episodes that play the same rows form a group, which counts as one sample."""
        assert self.layout
        batch, rows = self.stepper.inner.batch, self.layout.starts[windows]
        length = min(self.layout.shape.rows, batch.limit or self.layout.shape.rows)
        apart = np.diff(self.layout.starts).min(initial=length) >= length - 1  # less a change of clocks
        places = {"window": windows, "group": windows if apart else rows // length, "first_row": rows}
        times = getattr(batch.blueprint.whole_tables[self.layout.table], "times", None)
        return places | ({"start": times.local[rows]} if times else {})

    def _replace_stepper(self, copies: int, seed: int) -> None:
        limit, self.stepper = self.stepper.limit, self.world.solo(copies, seed)
        self.stepper.limit = limit

    def _unpaired(self, player: Player, episodes: int, seed: int) -> Episodes:
        if isinstance(self.stepper, GameStepper) and self.stepper.rows_differ:
            return self._varied_games(player, episodes, seed, self.stepper)
        self._restart(episodes, seed)
        if isinstance(self.stepper, GameStepper):  # all play together
            return play(player, self.stepper, episodes)
        if is_game(self.world.target):
            return self._games(player, episodes, [self.world.target.settings["opponent"]] * self.stepper.rows)
        if self.stepper.is_native or self.starts or self.stepper.rows == 1:
            return play(player, self.stepper, episodes)
        played = sample = play(witness := Witness(player, rows := self.stepper.rows), self.stepper, episodes)
        if episodes < rows + 2 and np.ptp(played["return"]) == 0 and not self._has_looked_further:
            self._has_looked_further = (
                True  # the first episodes are all alike, and only later ones can tell why
            )
            self.stepper.restart(seed)
            sample = play(witness := Witness(player, rows), self.stepper, 2 * rows)
        if not _in_lockstep(sample, witness):
            return played
        # Only the env knows its cursor, so one copy has to walk through the data.
        self._walks_alone = True
        self._replace_stepper(1, seed)
        return play(player, self.stepper, episodes)

    def _restart(self, episodes: int, seed: int) -> None:
        if self.starts:
            self.stepper.tour = Tour(self.starts, episodes, np.random.default_rng(seed))
        self.stepper.restart(seed)

    def _varied_games(self, player: Player, episodes: int, seed: int, stepper: GameStepper) -> Episodes:
        """Where most games against an opponent are repeats, begin them with more and more random steps."""
        rivals = [
            "random" if _is_random(rival.player) else "" for rival in stepper.rivals for _ in rival.games
        ]
        opponents = np.array([*stepper.bots, *rivals])
        stepper.openings = np.full(stepper.copies, self.openings or 0)
        most: dict[str, int] = {}
        for longer in (*OPENINGS, 0):
            self._restart(episodes, seed)
            played = self._games(player, episodes, opponents)
            played["opening"] = before = stepper.openings[played["game"]]
            for name in set(opponents[played["game"]]) if self.openings is None else ():
                own = opponents[played["game"]] == name
                # The players, and not chance, must still decide the game.
                most.setdefault(name, int(played["length"][own].mean()) // 3)
                if played["repeat"][own].mean() > 0.5 and longer:
                    stepper.openings[opponents == name] = min(longer, most[name])
            if (stepper.openings[played["game"]] == before).all():
                break
        return played

    def _games(self, player: Player, episodes: int, opponents: Any) -> Episodes:
        """Marks repeats. Where a side plays by chance, a game that comes again is still a new sample."""
        played = play(witness := Witness(player, self.stepper.rows), self.stepper, episodes)
        known, repeats = set(), []
        games, seats = played.get("game", played["row"]), played.get("seat", 0 * played["row"])
        for index, (row, turn) in enumerate(zip(played["row"], _turns(played), strict=True)):
            opponent = opponents[games[index]]
            game = opponent, seats[index], witness.courses[row][turn], played["return"][index]
            repeats.append(game in known and opponent != "random" and not _is_random(player))
            known.add(game)
        return played | {"repeat": np.array(repeats)}


class Witness:
    """Stands in for a player. For each row, it notes how each episode began and a hash of how it went."""

    def __init__(self, player: Player, rows: int) -> None:
        self.player = player
        self.beginnings: list[list[np.ndarray]] = [[] for _ in range(rows)]
        self.courses: list[list[int]] = [[] for _ in range(rows)]
        self._hashes, self._is_new = np.zeros(rows, np.uint64), np.ones(rows, bool)
        self._weights: Any = None

    def act(self, obs: Arrays, mask: np.ndarray | None, acting: np.ndarray | None = None) -> HeadAction:
        action, rows = self.player.act(obs, mask, acting), len(self._hashes)
        parts = [part.reshape(rows, -1) for part in obs]
        for row in np.flatnonzero(self._is_new):
            if len(self.beginnings[row]) < 2:
                self.beginnings[row].append(np.concatenate([part[row, :NUMBERS_WATCHED] for part in parts]))
        self._is_new[:] = False
        if isinstance(action, EnvAction):
            parts += [part.reshape(rows, -1) for part in action.parts]
        else:
            parts += [part.T for part in action if part is not None]
        bits = np.concatenate(parts, 1, dtype=np.float32).view(np.uint32)
        if self._weights is None:
            self._weights = np.random.default_rng(0).integers(1 << 64, size=bits.shape[1], dtype=np.uint64)
        self._hashes = self._hashes * np.uint64(1_000_003) + bits @ self._weights + np.uint64(1)
        return action

    def reset(self, rows: Any = None) -> None:
        self.player.reset(rows)
        if rows is not None:
            for row in np.flatnonzero(rows):
                self.courses[row].append(int(self._hashes[row]))
            self._hashes[rows], self._is_new[rows] = 0, True


def _is_random(player: Player) -> bool:
    return isinstance(player, RandomPlayer) or getattr(player, "stochastic", False)


def _turns(episodes: Episodes) -> list[int]:
    """For each episode, how many its row had played before it."""
    played, turns = Counter[int](), []
    for row in episodes["row"].tolist():
        turns.append(played[row])
        played[row] += 1
    return turns


def _in_lockstep(episodes: Episodes, witness: Witness) -> bool:
    """Whether some number is the same in every copy's first episode, and another in each one's second."""
    turns = np.array(_turns(episodes))
    first, second = (
        np.array(
            [
                [*witness.beginnings[row][turn], total]
                for row, total in zip(
                    episodes["row"][turns == turn], episodes["return"][turns == turn], strict=True
                )
            ]
        )
        for turn in (0, 1)
    )
    return len(second) > 1 and bool(((first == first[0]).all(0) & (second != first[0]).all(0)).any())
