"""Tencent's Kaiwu 1v1 behind the interfaces of `luban/Duel-v0`, for those who hold its licence."""

import itertools
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from luban.adapters.kaiwu.process import KaiwuError, KaiwuProcess
from luban.errors import InputError
from luban.model.actions import ActionLayout, Discrete, Heads, lay_out_action

HEADS = {"button": 12, "move_x": 16, "move_z": 16, "skill_x": 16, "skill_z": 16, "target": 8}
FLAGS = 172
WAIT = 1
COMMON_AI = -1  # in every head of a seat's action: the game's own AI plays that seat
LUBAN = 112  # the hero
MOST_GAMES = 256
_ports_in_use: set[int] = set()


class KaiwuGames:
    """A batch of games, each in a process of `python`, with the interface of `luban.make_games`.

    `server` is the game core's address. The core connects back to `address`, where each game listens on two
    ports: free ones, or the next two from `first_port`. `listen` is the interface, if that is another.
    """

    seats, in_turns, bots, metric_names = 2, False, ("common_ai",), ()
    train_options: ClassVar = {"num_envs": 4, "rollout": 256, "eval_episodes": 4, "learning_rate": 3e-4}

    def __init__(
        self,
        num_envs: int = 1,
        python: str = "python3.9",
        heroes: Sequence[int] = (LUBAN, LUBAN),
        server: str = "127.0.0.1:23432",
        address: str = "127.0.0.1",
        listen: str | None = None,
        first_port: int | None = None,
        max_steps: int = 6667,
        timeout: float = 120,
        common_ai: int | None = None,
    ) -> None:
        if not 1 <= num_envs <= MOST_GAMES:
            raise InputError(f"Kaiwu can run from 1 to {MOST_GAMES} games, not {num_envs}")
        if np.shape(heroes) != (2,) or np.asarray(heroes).dtype.kind not in "iu":
            raise InputError(f"heroes must be two hero ids, such as (112, 112), not {heroes!r}")
        if common_ai is not None and (isinstance(common_ai, bool) or common_ai not in (0, 1)):
            raise InputError(f"common_ai must be the seat 0 or 1, or None, not {common_ai!r}")
        self.num_envs, self.max_steps, self.heroes = num_envs, max_steps, [int(hero) for hero in heroes]
        self._processes: list[KaiwuProcess] = []
        self._ports: list[int] = []
        self._by_ai = np.tile(np.arange(2) == common_ai, (num_envs, 1))
        self._steps, self._illegal = np.zeros(num_envs, int), np.zeros((num_envs, 2), int)
        self._frames: list[Any] = [None] * num_envs
        try:
            for _ in range(num_envs):
                self._processes.append(process := KaiwuProcess(str(python), timeout))
                where = {"server": server, "address": address, "listen": listen or address}
                process.send("open", **where, ports=self._claim(first_port), runtime_id=uuid.uuid4().hex)
            for process in self._processes:
                process.receive()
            self._start(np.arange(1))
            # The observation's length differs between releases, and the heads in use between heroes.
            seats = [seat for seat in self._frames[0]["seats"] if seat]
            self.single_observation_space = spaces.Box(-np.inf, np.inf, (len(seats[0]["observation"]),))
            self.action_layout = _layout(seats)
            self.single_action_space = self.action_layout.space()
            self._processes[0].send("close")  # no game stands open before it is asked for
            self._processes[0].receive()
            self._frames[0] = None
        except BaseException:
            self.close()
            raise

    def reset(
        self, *, seed: Any = None, options: Mapping[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """The SDK takes no seed, so `seed` does nothing."""
        wanted = np.asarray((options or {}).get("reset_mask", True), bool)
        self._start(np.flatnonzero((wanted & (self._steps > 0)) | self._unstarted()))
        return self._gather("observation", np.float32), {"action_mask": self._gather("legal", np.int8)}

    def suggest(self, bots: Any) -> np.ndarray:
        """The common AI never shows its actions. This gives the action that hands it a seat."""
        if unknown := set(np.ravel(bots).tolist()) - set(self.bots):
            raise InputError(f"Kaiwu has no bot {unknown.pop()!r}; its only one is 'common_ai'")
        return np.full((self.num_envs, 2, len(HEADS)), COMMON_AI)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        actions = self._checked(actions)
        self._start(np.flatnonzero(self._unstarted()))
        running = ~np.logical_or(*self._endings())
        self._seat((actions == COMMON_AI).all(-1), running)
        for game in np.flatnonzero(running).tolist():
            self._processes[game].send(
                "step", actions=[self._legal(game, s, actions[game, s]) for s in (0, 1)]
            )
        for game in np.flatnonzero(running).tolist():
            self._frames[game] = self._processes[game].receive()
        self._steps += running
        info = {"action_mask": self._gather("legal", np.int8)}
        terminated, truncated = self._endings()
        if (terminated | truncated).any():
            fallen = np.array([frame["fallen"] for frame in self._frames], int)
            info |= {"outcome": fallen[:, ::-1] - fallen, "illegal_actions": self._illegal.copy()}
        rewards = self._gather("reward", float) * running[:, None]
        return self._gather("observation", np.float32), rewards, terminated, truncated, info

    def close(self) -> None:
        while self._processes:
            self._processes.pop().close()
        _ports_in_use.difference_update(self._ports)
        self._ports = []

    def _claim(self, first_port: int | None) -> list[int]:
        if first_port is None:
            return []
        ports = list(itertools.islice((p for p in itertools.count(first_port) if p not in _ports_in_use), 2))
        _ports_in_use.update(ports)
        self._ports += ports
        return ports

    def _unstarted(self) -> np.ndarray:
        return np.array([frame is None for frame in self._frames])

    def _start(self, games: np.ndarray) -> None:
        for game in games:
            self._processes[game].send("reset", heroes=self.heroes, common_ai=self._by_ai[game].tolist())
        for game in games:
            self._frames[game] = self._processes[game].receive()
        self._steps[games], self._illegal[games] = 0, 0

    def _seat(self, by_ai: np.ndarray, running: np.ndarray) -> None:
        """The SDK fixes its AI's seat at a reset, so a game starts again if its first actions differ."""
        changed = np.flatnonzero((by_ai != self._by_ai).any(1) & running)
        if by_ai[changed].all(1).any():
            raise InputError("the common AI can take only one seat of a game")
        if self._steps[changed].any():
            raise InputError("the common AI can take or leave a seat only at a game's first step")
        self._by_ai[changed] = by_ai[changed]
        self._start(changed)

    def _checked(self, given: Any) -> np.ndarray:
        if not self._processes:
            raise KaiwuError("these Kaiwu games are closed; build new ones")
        shape, sizes = (self.num_envs, 2, len(HEADS)), list(HEADS.values())
        try:
            actions = np.asarray(given)
        except ValueError:
            actions = np.zeros(0)
        if actions.shape != shape or actions.dtype.kind not in "iu":
            raise InputError(f"each action must be {len(HEADS)} whole numbers, in the shape {shape} together")
        wrong = ((actions < 0) | (actions >= sizes)).any(-1) & ~(actions == COMMON_AI).all(-1)
        if wrong.any():
            raise InputError(f"the action {actions[wrong][0].tolist()} is outside MultiDiscrete({sizes})")
        return actions

    def _legal(self, game: int, seat: int, action: np.ndarray) -> list[int] | None:
        """A masked action becomes a wait. The SDK also wants a legal choice in each unused head."""
        view = self._frames[game]["seats"][seat]
        if not view:
            return None
        tables = [
            self.action_layout.table(np.array(view["legal"]), head) for head in self.action_layout.heads
        ]
        choices = action.tolist()
        rows = [*tables[:-1], tables[-1][choices[0]]]
        if any(
            used and not row[i] for row, i, used in zip(rows, choices, view["uses"][choices[0]], strict=True)
        ):
            self._illegal[game, seat] += 1
            choices[0] = WAIT if rows[0][WAIT] else int(rows[0].argmax())
            rows[-1] = tables[-1][choices[0]]
        return [i if row[i] else int(row.argmax()) for row, i in zip(rows, choices, strict=True)]

    def _endings(self) -> tuple[np.ndarray, np.ndarray]:
        """Only a fallen crystal is a true ending."""
        terminated = np.array([any(frame["fallen"]) for frame in self._frames])
        stopped = np.array([frame["done"] for frame in self._frames]) | (self._steps >= self.max_steps)
        return terminated, stopped & ~terminated

    def _gather(self, key: str, dtype: type) -> np.ndarray:
        """[game, seat, ...], with zeros for the common AI."""
        rows = []
        for frame in self._frames:
            blank = np.zeros_like(next(seat[key] for seat in frame["seats"] if seat))
            rows.append([seat.get(key, blank) for seat in frame["seats"]])
        return np.array(rows, dtype)


def _layout(seats: list[dict[str, Any]]) -> ActionLayout:
    if len(seats[0]["legal"]) != FLAGS:
        raise KaiwuError(
            f"this Kaiwu build has {len(seats[0]['legal'])} legal-action flags; Luban knows {FLAGS}"
        )
    rows = np.any([seat["uses"] for seat in seats], axis=0)
    uses = {button: list(itertools.compress(HEADS, row)) for button, row in enumerate(rows)}
    heads = {
        name: Discrete(size, given="button" if name == "target" else None) for name, size in HEADS.items()
    }
    return lay_out_action(Heads(uses=uses, **heads), None)


class KaiwuEnv(ParallelEnv):
    """One game as a PettingZoo env. With `common_ai=seat`, only the other seat is an agent."""

    metadata: ClassVar = {"name": "Kaiwu", "render_modes": []}
    render_mode = None

    def __init__(self, common_ai: int | None = None, **options: Any) -> None:
        self.game = KaiwuGames(1, common_ai=common_ai, **options)
        self._seats = {f"player_{seat}": seat for seat in range(2) if seat != common_ai}
        self.possible_agents = list(self._seats)
        self.agents: list[str] = []
        self.action_spaces = {agent: self.game.action_layout.space() for agent in self._seats}

    def observation_space(self, agent: str) -> spaces.Space:
        return self.game.single_observation_space

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict, dict]:
        observations, info = self.game.reset()
        self.agents = self.possible_agents.copy()
        return self._by_agent(observations), self._infos(info)

    def step(self, actions: dict[str, Any]) -> Any:
        if not self.agents and not actions:
            return {}, {}, {}, {}, {}
        if set(actions) != set(self.agents):
            raise InputError(
                f"give one action for each of {self.agents}" if self.agents else "call reset first"
            )
        joint = [actions.get(f"player_{seat}", [COMMON_AI] * len(HEADS)) for seat in range(2)]
        if any(np.array_equal(action, [COMMON_AI] * len(HEADS)) for action in actions.values()):
            raise InputError("an agent's action cannot be negative")
        observations, rewards, terminated, truncated, info = self.game.step([joint])
        if terminated[0] or truncated[0]:
            self.agents = []
        flags = (dict.fromkeys(self._seats, bool(flag[0])) for flag in (terminated, truncated))
        return self._by_agent(observations), self._by_agent(rewards.tolist()), *flags, self._infos(info)

    def close(self) -> None:
        self.game.close()

    def _by_agent(self, values: Any) -> dict[str, Any]:
        return {agent: values[0][seat] for agent, seat in self._seats.items()}

    def _infos(self, info: dict[str, Any]) -> dict[str, Any]:
        info["legal_action"] = info.pop("action_mask")
        return {
            agent: {key: rows[0, seat] for key, rows in info.items()} for agent, seat in self._seats.items()
        }
