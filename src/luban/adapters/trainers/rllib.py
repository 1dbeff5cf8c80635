"""An env as RLlib wants it: one batch for one agent, and PettingZoo's view for several."""

import hashlib
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorWrapper
from gymnasium.vector.utils import batch_space
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv
from ray.tune.registry import register_env

from luban.adapters.making import rules_and_options
from luban.adapters.per_copy import scattered
from luban.adapters.pettingzoo import ParallelGame, TurnGame
from luban.adapters.targets import load_target
from luban.adapters.targets.portable import Portable
from luban.adapters.trainers.flat import flat_space, flattened, is_flat
from luban.errors import InputError
from luban.spaces.masks import MASK_KEY, batch_masks, choice_counts
from luban.spaces.nesting import simple_spaces

SHARED_POLICY = "shared"


class ObservationFormat:
    """Puts a batch of observations into the form that RLlib's stock modules, or its masking one, take."""

    def __init__(self, env: Any, flatten: bool, masks: bool) -> None:
        self._declared, actions, self._masks = env.single_observation_space, env.single_action_space, masks
        self._layout = getattr(env, "action_layout", None)
        self._flattens = flatten and not is_flat(self._declared)
        self.space: spaces.Space = flat_space(self._declared) if self._flattens else self._declared
        if masks:
            if any(isinstance(simple, spaces.Box) for _, simple in simple_spaces(actions)):
                raise InputError(
                    f"RLlib masks only discrete actions, and this env has {actions}. "
                    "Leave out masks=True, so that Luban replaces illegal actions, or use `luban train`"
                )
            self._width = sum(choice_counts(actions))
            flags = spaces.Box(0.0, 1.0, (self._width,), np.float32)
            self.space = spaces.Dict(action_mask=flags, observations=self.space)

    def __call__(self, observations: Any, flags: np.ndarray | None, count: int) -> Any:
        seen = flattened(self._declared, observations) if self._flattens else observations
        if not self._masks:
            return seen
        if flags is None:
            flags = np.ones((count, self._width))
        elif self._layout:
            flags = self._layout.independent_masks(flags)
        return {"action_mask": flags.astype(np.float32), "observations": seen}


class RLlibBatch(VectorWrapper):
    def __init__(self, env: Any, flatten: bool, masks: bool) -> None:
        super().__init__(env)
        self._format = ObservationFormat(env.unwrapped, flatten, masks)
        self._has_masks = masks
        self.single_observation_space = self._format.space
        self.observation_space = batch_space(self._format.space, env.num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observations, info = self.env.reset(seed=scattered(seed), options=options)
        return self._seen(observations, info), info

    def step(self, actions: Any) -> Any:
        if isinstance(actions, list) and isinstance(actions[0], dict):  # RLlib sends one action for each copy
            actions = {head: [action[head] for action in actions] for head in actions[0]}
        observations, *outcome, info = self.env.step(actions)
        return self._seen(observations, info), *outcome, info

    def _seen(self, observations: Any, info: dict[str, Any]) -> Any:
        flags = batch_masks(self.env, observations, info) if self._has_masks else None
        for key in (MASK_KEY, f"_{MASK_KEY}"):
            info.pop(key, None)  # RLlib would split the flags by copy and store them, never to read them
        return self._format(observations, flags, self.num_envs)


class _Seats:
    """A PettingZoo game whose observations go through an `ObservationFormat`."""

    game: Any
    possible_agents: list[str]

    def __init__(self, rules: Any, flatten: bool, masks: bool, runner: int, **options: Any) -> None:
        self._runner = runner
        super().__init__(rules, **options)  # type: ignore[call-arg]
        self._format = ObservationFormat(self.game, flatten, masks)
        self.observation_spaces = dict.fromkeys(self.possible_agents, self._format.space)

    def _start(self, seed: int | None, options: Any) -> Any:
        return super()._start(scattered(seed, self._runner), options)  # type: ignore[misc]

    def _by_agent(self, observation: Any, info: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        infos = super()._by_agent(observation, info)[1]  # type: ignore[misc]
        flags = info["action_mask"][0] if "action_mask" in info else None
        seen = self._format(_row(observation, 0), flags, self.game.seats)
        return {agent: _row(seen, seat) for seat, agent in enumerate(self.possible_agents)}, infos


class _TurnSeats(_Seats, TurnGame): ...


class _ParallelSeats(_Seats, ParallelGame): ...


class _Turns(PettingZooEnv):
    def render(self) -> Any:
        return self.env.render()  # RLlib's own passes an argument that PettingZoo has dropped


class _AtOnce(ParallelPettingZooEnv):
    def render(self) -> Any:
        return self.par_env.render()


def _row(value: Any, index: int) -> Any:
    return (
        {key: _row(item, index) for key, item in value.items()} if isinstance(value, dict) else value[index]
    )


def create(target: Portable, multi_agent: bool, flatten: bool, masks: bool, env_config: Any) -> Any:
    """What an env runner calls. `env_config` holds further settings."""
    given = dict(env_config)
    num_envs = given.pop("num_envs", None)
    if not multi_agent:
        if num_envs is None:
            raise InputError('a Luban batch needs env_runners(gym_env_vectorize_mode="vector_entry_point")')
        return RLlibBatch(target.open().make_vec(num_envs, **given), flatten, masks)
    rules, options = rules_and_options(target.open(), given)
    runner = getattr(env_config, "worker_index", None) or 0
    game = _TurnSeats(rules, flatten, masks, runner, **options)
    if game.game.in_turns:
        return _Turns(game)
    game.close()
    return _AtOnce(_ParallelSeats(rules, flatten, masks, runner, **options))


def configure(
    config: Any,
    target: Any,
    num_envs: int,
    *,
    multi_agent: bool = False,
    flatten: bool = True,
    masks: bool = False,
    **settings: Any,
) -> Any:
    if "autoreset_mode" in settings:
        raise InputError("RLlib assumes next-step autoreset, so autoreset_mode cannot be chosen")
    found = load_target(target, settings)
    creator = partial(create, Portable(found), multi_agent, flatten, masks)
    creator({} if multi_agent else {"num_envs": 1}).close()  # a mistake shows here, and not inside a worker
    name = f"luban-{hashlib.sha256(cloudpickle.dumps(creator)).hexdigest()[:16]}"
    register_env(name, creator)
    mode = "sync" if multi_agent else "vector_entry_point"
    config.environment(name).env_runners(num_envs_per_env_runner=num_envs, gym_env_vectorize_mode=mode)
    if multi_agent and not config.is_multi_agent:
        config.multi_agent(policies={SHARED_POLICY}, policy_mapping_fn=lambda *_, **__: SHARED_POLICY)
    if masks and config._rl_module_spec is None:
        if config.algo_class.__name__ != "PPO":
            raise InputError(
                "RLlib's masking module is for PPO. Give the config a module of your own first, "
                "which reads the keys action_mask and observations"
            )
        from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule

        config.rl_module(rl_module_spec=RLModuleSpec(module_class=ActionMaskingTorchRLModule))
    return config
