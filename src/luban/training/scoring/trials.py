"""Plays the episodes of a measurement so that they are not all the same few."""

from collections import Counter
from typing import Any

import numpy as np

from luban.spaces.leaves import Arrays
from luban.training.policies.heads import HeadAction
from luban.training.policies.policy import Player
from luban.training.scoring.baselines import RandomPlayer
from luban.training.scoring.cursors import Tour
from luban.training.scoring.scores import play
from luban.training.stepping.games import GameStepper
from luban.training.stepping.opening import World, is_game
from luban.training.stepping.stepper import Episodes, Stepper

OPENINGS = (2, 4, 8, 16)  # random steps, tried in turn
NUMBERS_WATCHED = 256  # of each part of a first observation


class Trials:
    """`openings` fixes the number of random steps that begin each game."""

    def __init__(self, world: World, stepper: Stepper, openings: int | None = None) -> None:
        self.world, self.stepper, self.openings = world, stepper, openings
        self.starts, self._has_looked_further = world.starts(stepper), False

    def play(self, player: Player, episodes: int, seed: int) -> Episodes:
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
        limit, self.stepper = self.stepper.limit, self.world.solo(1, seed)
        self.stepper.limit = limit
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
