"""Search as a player: alone, or improving a trained policy as it decides."""

import re
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from luban.adapters.games import GameBatch
from luban.errors import InputError
from luban.search.simulator import mapped
from luban.spaces.leaves import Arrays, join, split, take
from luban.training.policies.features import centred
from luban.training.policies.heads import Decoder, HeadAction, draw_noise
from luban.training.policies.networks.layers import NUMPY
from luban.training.policies.policy import Policy, decide
from luban.training.policies.spec import Interface
from luban.training.runs.changes import require_readable

SEARCH, DEFAULT_SIMULATIONS = "search", 1000
ROWS_AT_ONCE = 128  # so that a network's activations stay in the cache
UPPER_BOUND = "This is an upper bound: the search could see what an agent cannot."


def simulations_named(name: Any) -> int | None:
    """The budget in a player's name, `search` or `search:N`; None for any other name."""
    name = str(name)
    if name.partition(":")[0] != SEARCH:
        return None
    if not (found := re.fullmatch(r"search(?::([1-9][0-9]{0,17}))?", name)):
        raise InputError(
            f"name the search as `search`, or with its simulations as `search:5000`, not {name!r}"
        )
    return int(found[1] or DEFAULT_SIMULATIONS)


class PolicyGuide:
    def __init__(self, policy: Policy) -> None:
        if policy.spec.memory:
            raise InputError("search cannot improve a recurrent policy, whose memory it cannot copy")
        self.policy, self.interface = policy, policy.interface
        self._decode = Decoder(policy.interface)

    def outputs(self, obs: Any) -> np.ndarray:
        parts = centred(self.policy.spec, split(self.interface.observations, obs))
        starts = range(0, len(parts[0]), ROWS_AT_ONCE)
        return np.concatenate(
            [self.policy.outputs(NUMPY, take(parts, slice(at, at + ROWS_AT_ONCE)))[0] for at in starts], 1
        )

    def appraise(self, obs: Any, masks: np.ndarray) -> tuple[np.ndarray, Any]:
        outputs = self.outputs(obs)
        logits = np.ascontiguousarray(outputs[: self.interface.mask_width].T, np.float32)
        return logits, np.tanh(outputs[-1]) if self.policy.spec.game_value else None

    def propose(self, obs: Any, masks: np.ndarray, drawn: np.ndarray, rng: np.random.Generator) -> Any:
        policy, (choices, controls) = self.policy, draw_noise(self.interface, rng, len(drawn))
        noise = HeadAction(  # equal noise for all choices leaves the best one
            None if choices is None else np.where(drawn, choices, 0.5),
            None if controls is None else controls * drawn,
        )
        mask = masks if self.interface.choosers else None
        action = decide(NUMPY, policy.spec, policy.weights, self.outputs(obs), mask, noise)
        return join(self.interface.actions, self._decode(np, action))


class Planner:
    """Call it to get actions for the present state of `env`, in the form that `env.step` takes.

    It tries `simulations` futures in spare copies, guided by `policy` if there is one. `last` holds what the
    latest call found. With `upper_bound` it may use state that an agent cannot see.
    """

    def __init__(
        self,
        env: Any,
        policy: Policy | None = None,
        simulations: int = DEFAULT_SIMULATIONS,
        *,
        upper_bound: bool = False,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        from luban.search.deciding import Decision, Search  # imports Numba

        if not isinstance(policy, Policy | None):
            raise InputError(f"the policy must come from luban.load, not be {policy!r:.80}")
        self.env = getattr(env, "unwrapped", env)
        if policy and policy.interface.sets:
            policy.fit_to(Interface.of(self.env, policy.interface.masked))
        guide = PolicyGuide(policy) if policy else None
        self._search = Search(self.env, simulations, guide, np.random.default_rng(seed), upper_bound)
        if policy:
            require_readable(
                policy.interface, Interface.of(self.env, policy.interface.masked), "the policy", False
            )
        self.last: Decision | None = None

    def decide(self, copies: Any = slice(None), mask: Any = None) -> Any:
        """One action for each of some copies: that of the seat which is to move."""
        self.last = self._search.decide(copies, mask)
        return self.last.actions

    def __call__(self, mask: Any = None) -> Any:
        """An ordinary env with masks needs those of the present step. A Luban class keeps its own."""
        actions = self.decide(mask=mask)
        if isinstance(self.env, GameBatch):
            return mapped(lambda part: part[:, None].repeat(self.env.seats, 1), actions)
        return actions if isinstance(self.env, VectorEnv) else mapped(lambda part: part[0], actions)


class SearchPlayer:
    """A planner in some rows of a stepper. `copies` gives each row's copy of the env."""

    def __init__(self, planner: Planner, interface: Interface, copies: np.ndarray) -> None:
        self.planner, self.interface, self.copies = planner, interface, copies
        self._decode = Decoder(interface)

    def act(self, obs: Arrays, mask: np.ndarray | None, acting: np.ndarray | None = None) -> HeadAction:
        interface, count = self.interface, len(self.copies)
        choices = np.zeros((len(interface.choosers), count), np.int64)
        controls = np.zeros((interface.num_controls, count))
        rows = np.arange(count) if acting is None else np.flatnonzero(acting)
        if len(rows):
            actions = split(interface.actions, self.planner.decide(self.copies[rows], mask))
            choices[:, rows], controls[:, rows] = self._decode.inverse(actions)
        return HeadAction(choices if len(choices) else None, controls if len(controls) else None)

    def reset(self, rows: Any = None) -> None:
        """It reads all that it needs from the env."""
