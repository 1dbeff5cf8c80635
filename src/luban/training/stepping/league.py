"""Self-play: whom the learner meets. Bots, a pool of its past policies, and itself."""

from typing import Any

import numpy as np

from luban.training.algorithms.algorithm import SelfPlay
from luban.training.algorithms.jax_backend import CompiledPolicy
from luban.training.policies.policy import Policy
from luban.training.policies.spec import PolicySpec
from luban.training.stepping.games import GameStepper, Rival
from luban.training.stepping.opening import World
from luban.training.stepping.stepper import Episodes
from luban.training.storage import prefixed, under

RIVALS = 2  # past policies in play at once; each costs a network call a step
SNAPSHOTS = 100  # offered to the pool over a run
GAMES_REMEMBERED = 200


class League:
    def __init__(self, world: World, options: SelfPlay, seed: int, rng: np.random.Generator) -> None:
        self.options, self.rng = options, rng
        self.bots = options.bots
        copies = options.num_envs
        against_bots = round(copies * options.bot_share) if self.bots else 0
        against_pool = min(round(copies * options.pool_share), copies - against_bots)
        groups = np.array_split(against_bots + np.arange(against_pool), RIVALS)
        nobody: Any = None  # until `start`
        rivals = [Rival(nobody, games) for games in groups if len(games)]
        names = [self.bots[game // 2 % len(self.bots)] for game in range(against_bots)]
        self.stepper: GameStepper = world.match(copies, seed, names, rivals)
        self.pool: dict[str, Policy] = {}  # by the step at which each was kept
        self.scores = dict.fromkeys(self.bots, 0.5)  # the learner's recent share of points against each
        self.playing = [""] * len(rivals)
        self.games_left = [0] * len(rivals)
        self.next_snapshot = 0.0

    def start(self, policy: Policy) -> None:
        if not self.pool:
            self._keep(policy, 0)
        for slot in range(len(self.playing)):
            self._seat(slot)

    def advance(self, episodes: Episodes, policy: Any, steps: int, progress: float) -> dict[str, float]:
        """Take in the games that have ended, and choose new opponents. `policy` makes the present one."""
        if progress >= self.next_snapshot:
            self._keep(policy(), steps)
            self.next_snapshot = progress + 1 / SNAPSHOTS
        if not episodes:
            return {}
        games, points = episodes["game"], (episodes["outcome"] + 1) / 2
        window = min(GAMES_REMEMBERED, max(10, self.stepper.copies // 4))
        names = np.array([*self.stepper.bots, *[""] * (self.stepper.copies - len(self.stepper.bots))], object)
        for slot, rival in enumerate(self.stepper.rivals):
            names[rival.games] = self.playing[slot]
            self.games_left[slot] -= int(np.isin(games, rival.games).sum())
        for name in set(names[games]) & set(self.scores):
            won = points[names[games] == name]
            self.scores[name] += (won.mean() - self.scores[name]) * min(1, len(won) / window)
        # A bot takes over a game that has only just begun, as its last one has just ended.
        again = np.unique(games[games < len(self.stepper.bots)])
        for game, name in zip(again.tolist(), self._draw(list(self.bots), len(again)), strict=True):
            self.stepper.bots[game] = name
        for slot, left in enumerate(self.games_left):
            if left <= 0:
                self._seat(slot)
        report = {f"versus/{name}": self.scores[name] for name in self.bots}
        return report | {"versus/pool": float(np.mean([self.scores[name] for name in self.pool]))}

    def _draw(self, names: list[str], count: int) -> list[str]:
        """Most is learnt from opponents that still win, but can be beaten."""
        if not count:
            return []
        scores = np.array([self.scores[name] for name in names])
        weights = (1 - scores) * (scores + 0.3) + 0.03
        return [names[i] for i in self.rng.choice(len(names), count, p=weights / weights.sum())]

    def _seat(self, slot: int) -> None:
        rival = self.stepper.rivals[slot]
        [name] = self._draw(list(self.pool), 1)
        player = CompiledPolicy(self.pool[name])
        player.stochastic, player.rng = True, self.rng
        player.memory = getattr(rival.player, "memory", None)
        rival.player, self.playing[slot], self.games_left[slot] = player, name, len(rival.games)

    def _keep(self, policy: Policy, steps: int) -> None:
        self.pool[str(steps)], self.scores[str(steps)] = policy, 0.5
        if len(self.pool) > self.options.pool_size:
            # Drop where the past is most crowded for its age: the recent stays dense, and the old stays.
            kept = np.array([int(name) for name in self.pool], float)
            crowding = (kept[2:] - kept[:-2]) / np.sqrt(steps - kept[1:-1] + 1)
            dropped = list(self.pool)[1 + int(crowding.argmin()) if len(crowding) else 0]
            del self.pool[dropped], self.scores[dropped]

    def tensors(self) -> dict[str, np.ndarray]:
        tensors = prefixed("scores", {name: np.float64(score) for name, score in self.scores.items()})
        for name, policy in self.pool.items():
            tensors |= prefixed(f"pool/{name}", policy.tensors())
        return tensors

    def restore(self, tensors: dict[str, np.ndarray], spec: PolicySpec) -> None:
        self.scores = {name: float(score) for name, score in under("scores", tensors).items()}
        names = sorted(set(self.scores) - set(self.bots), key=int)
        self.pool = {name: Policy.from_tensors(spec, under(f"pool/{name}", tensors)) for name in names}
