"""Players from outside training: an env's bot, a Python function, or a model with `predict`."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from luban.errors import InputError, suggest
from luban.spaces.leaves import Arrays, join, split, take
from luban.training.stepping.games import GameStepper
from luban.training.stepping.stepper import EnvAction, Stepper

STREAM = "rng._state"


def bots_of(stepper: Stepper) -> list[str]:
    """The author's own. An ordinary env has none."""
    return (
        [name for name in stepper.inner.bots if name != "random"] if hasattr(stepper.inner, "suggest") else []
    )


class BotPlayer:
    """Its random draws and its `settings` are its own, so they leave the world as other players meet it."""

    def __init__(
        self, stepper: Stepper, name: str, settings: Mapping[str, Any], rng: np.random.Generator
    ) -> None:
        self.stepper, self.name, self.settings = stepper, name, dict(settings)
        self._own: dict[str, Any] = {}
        if batch := getattr(stepper.inner, "batch", None):
            self._own[STREAM] = rng.integers(1 << 63, size=stepper.copies)
            for setting, value in settings.items():
                require_setting(stepper, setting)
                self._own[f"_value_{setting}"] = batch.blueprint.settings[setting].checked(value)

    def act(self, obs: Arrays, mask: np.ndarray | None, acting: np.ndarray | None = None) -> Any:
        self._swap()
        try:
            parts = split(self.stepper.interface.actions, self.stepper.inner.suggest(self.name))
        finally:
            self._swap()
        return EnvAction(take(parts, self.stepper.own) if isinstance(self.stepper, GameStepper) else parts)

    def reset(self, rows: Any = None) -> None:
        """Whatever it remembers is in the env's fields."""

    def _swap(self) -> None:
        for path, value in self._own.items():
            storage = self.stepper.inner.batch.storage
            self._own[path] = storage.get(path)
            storage.set(path, value)


def require_setting(stepper: Stepper, name: str) -> None:
    batch = getattr(stepper.inner, "batch", None)
    known = (
        [each for each in batch.blueprint.settings if each in batch.blueprint.declarations] if batch else []
    )
    if name not in known:
        raise InputError(f"a bot is tuned by a luban.setting, which {name} is not. {suggest(name, known)}")


class FunctionPlayer:
    """Calls `function(observation)` for each copy, with the mask too if it takes a second argument."""

    def __init__(self, stepper: Stepper, function: Callable[..., Any]) -> None:
        self.interface, self.function = stepper.interface, function
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # a built-in
            parameters = []
        self.takes_mask = (
            len(parameters) > 1
            and (parameters[1].default is parameters[1].empty or "mask" in parameters[1].name)
            and parameters[1].kind <= parameters[1].POSITIONAL_OR_KEYWORD
        )

    def act(self, obs: Arrays, mask: np.ndarray | None, acting: np.ndarray | None = None) -> Any:
        leaves, rows = self.interface.actions, len(obs[0])
        parts = tuple(np.zeros((rows, *leaf.shape), leaf.dtype) for leaf in leaves)
        for row in range(rows) if acting is None else np.flatnonzero(acting):
            seen = join(self.interface.observations, [part[row] for part in obs])
            action = self.function(seen, *[None if mask is None else mask[row]] * self.takes_mask)
            try:
                for leaf, whole, part in zip(leaves, parts, split(leaves, action), strict=True):
                    low, high = leaf.bounds()
                    numbers = part.astype(float).reshape(leaf.size)
                    is_choice = (numbers % 1 == 0) & (low <= numbers) & (numbers <= high)
                    if not (is_choice if leaf.discrete else np.isfinite(numbers)).all():
                        raise ValueError
                    whole[row] = numbers.clip(low, high).reshape(leaf.shape)
            except (KeyError, IndexError, TypeError, ValueError):
                wanted = ", ".join(map(str, leaves))
                raise InputError(f"the player gave {action!r:.100}, but the env takes {wanted}") from None
        return EnvAction(parts)

    def reset(self, rows: Any = None) -> None:
        """It is called for many copies in turn, so it must remember nothing."""


class ModelPlayer:
    """A model with Stable-Baselines3's `predict`, recurrent and maskable ones included."""

    starts: Any
    state: Any

    def __init__(self, stepper: Stepper, model: Any, stochastic: bool) -> None:
        self.interface, self.model, self.stochastic = stepper.interface, model, stochastic
        self.takes_masks = "action_masks" in inspect.signature(model.predict).parameters
        self.layout = getattr(stepper.inner, "action_layout", None)
        for name in ("observation_space", "action_space"):
            trained, now = getattr(model, name, None), getattr(stepper.env, f"single_{name}")
            if trained is not None and getattr(trained, "shape", None) != now.shape:
                raise InputError(f"the model was trained with the {name} {trained}, but the env has {now}")
        self.reset()

    def act(self, obs: Arrays, mask: np.ndarray | None, acting: np.ndarray | None = None) -> Any:
        more = {}
        if self.takes_masks and mask is not None:
            more["action_masks"] = self.layout.independent_masks(mask) if self.layout else mask
        starts = np.ones(len(obs[0]), bool) if self.starts is None else self.starts
        actions, self.state = self.model.predict(
            join(self.interface.observations, obs),
            self.state,
            starts,
            deterministic=not self.stochastic,
            **more,
        )
        self.starts = np.zeros_like(starts)
        return EnvAction(split(self.interface.actions, actions))

    def reset(self, rows: Any = None) -> None:
        self.starts = rows
        self.state = None if rows is None else self.state
