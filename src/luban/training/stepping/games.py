"""A stepper over a batch of games, in which the learner holds some seats and opponents hold the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from luban.errors import InputError, suggest
from luban.spaces.leaves import join, split, take
from luban.training.policies.heads import HeadAction
from luban.training.policies.policy import Player
from luban.training.scoring.baselines import RandomPlayer
from luban.training.stepping.stepper import Stepper
from luban.training.stepping.teams import ALONE, Teams, team_numbers

Seats = tuple[np.ndarray, ...]  # the game and the seat of each row


@dataclass
class Rival:
    """A policy that holds the other seats of some games."""

    player: Player
    games: np.ndarray


class GameStepper(Stepper):
    """Game i gives the learner team i modulo the number of teams, so that it plays from every side.

    The first games are against `bots`, one name a game, the next against `rivals`, and in any that are
    left the learner holds every seat. A team scores the mean of its seats.
    """

    openings: np.ndarray | None = None  # for each game, the first steps, in which every seat plays at random

    def __init__(
        self,
        games: Any,
        copies: int,
        seed: int,
        limit: int | None,
        bots: Sequence[str],
        rivals: Sequence[Rival] = (),
        teams: Teams = ALONE,
    ) -> None:
        self.bots, self.rivals = list(bots), list(rivals)
        self.in_turns, self.seats = bool(games.in_turns), games.seats
        self.opposed = len(bots) + sum(len(rival.games) for rival in rivals)
        game, seat = np.indices((copies, self.seats))
        self.teams = team_numbers(teams, self.seats)
        self.mates = self.teams[:, None] == self.teams  # [seat, seat]
        self.rows_differ = bool(self.teams.any())
        own = (self.teams[seat] == game % (self.teams.max() + 1)) | (game >= self.opposed)
        self.own: Seats = np.nonzero(own)
        self.rival_seats = [np.nonzero(~own & np.isin(game, rival.games)) for rival in rivals]
        super().__init__(games, copies, seed, limit)

    @property
    def sides(self) -> np.ndarray:
        return np.flatnonzero(self.mates.argmax(1)[self.own[1]] == self.own[1])

    def restart(self, seed: int) -> None:
        super().restart(seed)
        self.opener = RandomPlayer(self.interface, np.random.default_rng([seed, 1]))
        for rival in self.rivals:
            if rival.player:  # a league seats its rivals only once the run begins
                rival.player.reset()

    def _actions(self, action: HeadAction) -> Any:
        leaves = self.interface.actions
        if self.bots:
            names = self.bots + self.bots[:1] * (self.copies - len(self.bots))
            suggested = split(leaves, self.env.suggest(names[0] if len(set(names)) == 1 else names))
            actions = [part.astype(leaf.dtype) for leaf, part in zip(leaves, suggested, strict=True)]
        else:
            actions = [np.zeros((self.copies, self.seats, *leaf.shape), leaf.dtype) for leaf in leaves]
        moves = [(self.own, action)]
        for rival, seats in zip(self.rivals, self.rival_seats, strict=True):
            mask = None if self.all_masks is None else self.all_masks[seats]
            moves.append((seats, rival.player.act(take(self.all_obs, seats), mask, self._to_move(seats))))
        if self.openings is not None and (opening := self.lengths < self.openings).any():
            seats = np.nonzero(opening[:, None].repeat(self.seats, 1))
            mask = None if self.all_masks is None else self.all_masks[seats]
            moves.append((seats, self.opener.act(take(self.all_obs, seats), mask)))
        for seats, move in moves:
            for whole, part in zip(actions, self.decoded(move), strict=True):
                whole[seats] = part
        return join(leaves, actions)

    def _to_move(self, seats: Seats) -> np.ndarray | None:
        return None if self.turn is None else self.turn[seats[0]] == seats[1]

    def _own(self, values: np.ndarray) -> np.ndarray:
        return self._by_team(values)[self.own]

    def _by_team(self, values: np.ndarray) -> np.ndarray:
        if self.teams.max() + 1 == self.seats:
            return values
        return values @ (self.mates / self.mates.sum(0))

    def by_row(self, values: np.ndarray) -> np.ndarray:
        return values[self.own[0]]

    def _observe(self, obs: Any, info: Mapping[str, Any]) -> None:
        self.whole, self.all_obs = obs, split(self.interface.observations, obs)
        self.all_masks = self._read_mask(info) if self.interface.masked else None
        self.turn = np.asarray(info["turn"]) if self.in_turns else None
        self.obs, self.acting = take(self.all_obs, self.own), self._to_move(self.own)
        self.mask = None if self.all_masks is None else self.all_masks[self.own]

    def _reset(self, ended: np.ndarray) -> None:
        self._observe(*self.env.reset(options={"reset_mask": ended}))
        for rival, (games, _) in zip(self.rivals, self.rival_seats, strict=True):
            rival.player.reset(ended[games])

    def _record(self, rows: np.ndarray, info: Mapping[str, Any], cut: np.ndarray) -> None:
        rows = np.intersect1d(rows, self.sides)
        super()._record(rows, info, cut)
        episodes = self.finished[-1]
        games, seats = take(self.own, rows)
        totals = self._by_team(self.totals - info.get("reward_terms", {}).get("shaping", 0))
        episodes["game"], episodes["return"] = games, totals[games, seats]
        if not self.rows_differ:  # all play together
            episodes.pop("outcome", None)
            return
        episodes["seat"] = seats
        if "outcome" in episodes:  # one winner wins for the team
            outcome = np.where(self.mates[seats], np.nan_to_num(info["outcome"])[games], -1).max(1)
        else:  # a game that names no winner is won by the higher return, and one that was cut is a draw
            lead = np.round(totals - totals.mean(1, keepdims=True), 9)
            outcome = np.sign(lead[games, seats]) * ~episodes["cut"]
        episodes["outcome"] = outcome.astype(float)

    def _start(self, obs: Any, info: Mapping[str, Any]) -> None:
        super()._start(obs, info)
        self.totals = np.zeros((self.copies, self.seats))  # the return of every seat

    def _rewards(self, rewards: np.ndarray) -> np.ndarray:
        self.totals[self.lengths == 1] = 0
        self.totals += rewards
        return rewards[self.own]


def known_bots(wanted: Sequence[str] | None, games: Any) -> tuple[str, ...]:
    for name in wanted or ():
        if name not in games.bots:
            raise InputError(f"the game has no bot {name!r}. {suggest(name, games.bots)}")
    return tuple(wanted or games.bots)
