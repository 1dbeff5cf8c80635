"""One copy of any env, behind the few calls that `play` needs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from luban.adapters.base import first_of
from luban.adapters.games import GameBatch
from luban.adapters.making import rules_and_options
from luban.adapters.playing import PlayedEnv
from luban.adapters.targets import Target
from luban.errors import InputError
from luban.render.window import Keys

MOST_NAMED_FEATURES = 1024


class Moment(NamedTuple):
    observation: Any
    mask: Any


class Stage:
    """An ordinary Gymnasium env."""

    seats, seat = 1, 0

    def __init__(self, target: Target, draws: bool) -> None:
        self.env: Any = PlayedEnv(target.make(**{"render_mode": "rgb_array"} if draws else {}))
        self.bots, self.fps = ["random"], self.env.metadata.get("render_fps") or 30

    def size(self, seed: int) -> tuple[int, int]:
        self.reset(seed)
        height, width, _ = self.frame().shape
        return width, height

    def reset(self, seed: int) -> None:
        self.observation, self.info = self.env.reset(seed=seed)

    def acting(self) -> list[int]:
        return [0]

    def moment(self, seat: int) -> Moment:
        return Moment(self.observation, self.env.mask())

    def suggest(self, bot: str, seat: int, rng: np.random.Generator) -> Any:
        return self.env.random_action(rng)

    def controls(
        self, seat: int, keys: Keys, pointer: tuple[int, int], fallback: Callable[[Keys], Any]
    ) -> Any:
        return _within(self.env.action_space, fallback(keys))

    def step(self, actions: dict[int, Any]) -> tuple[float, bool, dict[str, Any]]:
        self.observation, reward, terminated, truncated, self.info = self.env.step(actions[0])
        return float(reward), bool(terminated or truncated), self.info

    def terms(self) -> dict[str, float]:
        return {}

    def features(self, observation: Any) -> dict[str, Any]:
        return {"observation": np.array2string(np.asarray(observation), precision=4, threshold=64)}

    def described(self, action: Any) -> dict[str, Any]:
        return {"action": action}

    def frame(self) -> np.ndarray:
        frame = self.env.render()
        if not isinstance(frame, np.ndarray):
            raise InputError("this env gives no picture in render mode rgb_array; use --explain instead")
        return frame

    def close(self) -> None:
        self.env.close()


class LubanStage(Stage):
    """A Luban class, with every seat open so that a policy can take any of them."""

    def __init__(self, target: Target) -> None:
        rules, options = rules_and_options(target, {})
        seat = 0
        if rules.seats != 1:
            seat, _ = options.pop("seat", 0), options.pop("opponent", None)
        game = self.env = GameBatch(rules, 1, **options)
        self.seats, self.bots, self.fps = game.seats, game.bots, rules.fps
        self.seat = seat if isinstance(seat, int) else 0
        if not 0 <= self.seat < self.seats:
            raise InputError(f"seat must be from 0 to {self.seats - 1}, not {seat}")

    def size(self, seed: int) -> tuple[int, int]:
        return self.env.rules.canvas_size

    def reset(self, seed: int) -> None:
        self.observation, self.info = map(first_of, self.env.reset(seed=seed))

    def acting(self) -> list[int]:
        return [self.info["turn"]] if self.env.in_turns else list(range(self.seats))

    def moment(self, seat: int) -> Moment:
        return Moment(_at(self.observation, seat), _at(self.info.get("action_mask"), seat))

    def suggest(self, bot: str, seat: int, rng: np.random.Generator) -> Any:
        if bot == "random":
            return self.env.action_layout.sample(rng, (), self.moment(seat).mask)
        return _at(
            self.env.suggest([[bot if other == seat else None for other in range(self.seats)]]), (0, seat)
        )

    def controls(
        self, seat: int, keys: Keys, pointer: tuple[int, int], fallback: Callable[[Keys], Any]
    ) -> Any:
        if not hasattr(self.env.rules, "controls"):
            return _within(self.env.single_action_space, fallback(keys))
        keys.mouse = self.env.viewer.canvas.to_world(*pointer)
        return self.env.batch.view(0).controls(*[seat] * (self.seats > 1), keys)

    def step(self, actions: dict[int, Any]) -> tuple[float, bool, dict[str, Any]]:
        joint: Any = [actions.get(seat, next(iter(actions.values()))) for seat in range(self.seats)]
        joint = (
            {head: [[each[head] for each in joint]] for head in joint[0]}
            if isinstance(joint[0], dict)
            else [joint]
        )
        self.observation, rewards, terminated, truncated, self.info = map(first_of, self.env.step(joint))
        own = {key: self.info[key][self.seat].item() for key in ("outcome",) if key in self.info}
        return float(rewards[self.seat]), terminated or truncated, self.info | own

    def terms(self) -> dict[str, float]:
        return {name: float(paid.flat[self.seat]) for name, paid in self.env.reward_terms().items()}

    def features(self, observation: Any) -> dict[str, Any]:
        names = self.env.feature_names
        parts = (
            [(names[key], observation[key], key) for key in names]
            if isinstance(names, dict)
            else [(names, observation, "")]
        )
        features: dict[str, Any] = {}
        for labels, values, key in parts:
            if len(labels) > MOST_NAMED_FEATURES or np.ndim(values) > 1:
                features[key or "observation"] = f"array{np.shape(values)}"
            else:
                features |= dict(zip(labels, np.ravel(values).tolist(), strict=True))
        return features

    def described(self, action: Any) -> dict[str, Any]:
        return self.env.action_layout.describe(action)

    def frame(self) -> np.ndarray:
        return self.env.viewer.frame()


def stage_for(target: Target, draws: bool) -> Stage:
    return LubanStage(target) if target.luban_class else Stage(target, draws)


def _at(value: Any, index: Any) -> Any:
    if isinstance(value, dict):
        return {key: item[index] for key, item in value.items()}
    return None if value is None else value[index]


def _within(space: spaces.Space, choice: int | None) -> int | None:
    if not isinstance(space, spaces.Discrete):
        raise InputError(
            "a person can play only a Discrete action, or a Luban class with a `controls` method"
        )
    return choice if choice is not None and choice in space else None
