"""One copy of a Luban class as a `gymnasium.Env`."""

import struct
from typing import Any

import gymnasium as gym
import numpy as np

from luban.adapters.base import FIRST_OBSERVED, RENDER_MODES, BatchView, Rules, first_of
from luban.engine.contract import Flag, Op, Result, order
from luban.engine.inputs import action_columns

WHOLE_NUMBERS = frozenset({int, np.int64, np.int32})


class SingleEnv(BatchView, gym.Env):
    """Where the class has several seats, the agent takes one and the bot named by `opponent` the rest."""

    metadata: dict[str, Any] = {"render_modes": RENDER_MODES}  # noqa: RUF012 (Gymnasium reads it from the class)

    _has_new_generator = False

    def __init__(self, rules: Rules, render_mode: str | None = None, **options: Any) -> None:
        self._open(rules, 1, render_mode, options)
        self.observation_space = self.batch.blueprint.observation.space()
        self.action_space = self.batch.blueprint.action.space()
        self._stepper = CopyStepper(self)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """`options` sets fields by name, after the rules' own `reset`."""
        self._follow_trainer()
        drawn = int(self.np_random.integers(1 << 63)) if self._has_new_generator and seed is None else seed
        rows = self.batch.reset(None, drawn, options)
        self._has_new_generator = False
        super().reset(seed=None if seed is None else int(seed))
        if self.render_mode == "human":
            self.viewer.show()
        return self.first_in(rows)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        outcome = self._stepper.step(action)
        if self.render_mode == "human":
            self.viewer.show()
        return outcome

    @property
    def np_random(self) -> np.random.Generator:
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        """The rules have a stream of their own, which the next reset seeds from this generator."""
        self._np_random, self._np_random_seed, self._has_new_generator = generator, -1, True

    def render(self) -> Any:
        return self._render()

    def close(self) -> None:
        self._close()

    def get(self, name: str) -> Any:
        """A field such as `x` or `minions[2].hp`, or the value that a setting has in this episode."""
        return first_of(self.batch.get(name))

    def set(self, name: str, value: Any) -> None:
        self.batch.set({name: value})

    def observe(self) -> tuple[Any, dict[str, Any]]:
        """The observation and info of the present state, as after `set` or `restore`."""
        return self.first_in(self.batch.show())

    def suggest(self, bot: str) -> Any:
        """The action that a bot would take now."""
        return first_of(self.batch.suggest(bot))

    def sample_action(self, rng: np.random.Generator) -> Any:
        """A uniformly random legal action."""
        return first_of(self.legal_actions(rng))

    def action_masks(self) -> np.ndarray:
        """One row of flags for each discrete head, as MaskablePPO asks for them."""
        width = self.action_layout.mask_width
        return self.action_layout.independent_masks(
            self.observe()[1].get("action_mask", np.ones(width, np.int8))
        )

    def reward_terms(self) -> dict[str, float]:
        """What each term paid in the last step."""
        return first_of(self.batch.last_terms())

    def first_in(self, rows: list[np.ndarray]) -> tuple[Any, dict[str, Any]]:
        return first_of(self.observation_in(rows)), first_of(self.info_in(rows, False))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_stepper": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._stepper = CopyStepper(self)


class UnlimitedEnv(SingleEnv):
    """What `gymnasium.make` wraps in its own `TimeLimit`, so that `max_episode_steps` can raise it."""

    def __init__(self, rules: Rules, **options: Any) -> None:
        super().__init__(rules, **options, max_episode_steps=-1)


class CopyStepper:
    """Steps one copy through buffers that it keeps, and reads all single numbers with one call."""

    def __init__(self, env: SingleEnv) -> None:
        batch, blueprint = env.batch, env.batch.blueprint
        self._batch, self._is_bare = batch, blueprint.action.bare
        singles = [index for index, column in enumerate(blueprint.outputs) if not column.shape]
        codes = [blueprint.outputs[index].dtype for index in singles]
        self._unpack = struct.Struct("=" + "".join(f"{_code(d)}{8 - d.itemsize}x" for d in codes)).unpack
        self._singles = bytearray(8 * len(singles))
        rows = self._rows = [
            np.ndarray(1, column.dtype, self._singles, 8 * singles.index(index))
            if index in singles
            else np.zeros(column.shape, column.dtype)
            for index, column in enumerate(blueprint.outputs)
        ]

        def readers(named: list[tuple[str, int]]) -> list[tuple[str, int, Any]]:
            return [
                (key, singles.index(i), None) if i in singles else (key, 0, rows[i].copy) for key, i in named
            ]

        parts = [(part.key, FIRST_OBSERVED + i) for i, part in enumerate(blueprint.observation.parts)]
        self._parts, self._is_dict = readers(parts), blueprint.observation.is_dict
        self._infos, self._terms = readers(env._step_infos + env._episode_infos), readers(env._term_totals)
        self._choices, self._controls, _ = (np.zeros((1, *c.shape), c.dtype) for c in blueprint.inputs)
        self._choice = self._choices.reshape(-1).data
        # An array as the action space gives it needs no more checks here; the runner checks its values.
        space, self._row = (
            blueprint.action.space(),
            (self._controls if self._controls.size else self._choices),
        )
        self._usual = space.shape, space.dtype
        step = order(Op.STEP, 0, 1, Flag.CHECK)
        self._arguments = (step, batch.storage.words, None, self._choices, self._controls, None, *rows)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        batch = self._batch
        if batch.unready:
            batch.require_started(None)
        if self._is_bare and type(action) in WHOLE_NUMBERS and -1 < action < 1 << 62:
            self._choice[0] = action
        elif type(action) is np.ndarray and (action.shape, action.dtype) == self._usual:
            self._row[0] = action
        else:
            for buffer, column in zip(
                (self._choices, self._controls), action_columns(batch.blueprint, action, ()), strict=True
            ):
                if column is not None:
                    buffer[0] = column
        try:
            result = batch.run(*self._arguments)
        except BaseException:
            batch.unready = True
            raise
        if result > Result.ENDED:
            batch.raise_for(result, self._choices, self._controls, None)
        values = self._unpack(self._singles)
        info, terms = {}, {}
        for key, at, copy in self._infos:
            info[key] = copy() if copy else values[at]
        for key, at, _ in self._terms:
            terms[key] = values[at]
        info["reward_terms"] = terms
        if self._is_dict:
            observation = {key: copy() if copy else values[at] for key, at, copy in self._parts}
        else:
            _, at, copy = self._parts[0]
            observation = copy() if copy else values[at]
        return observation, values[0], values[1], values[2], info


def _code(dtype: np.dtype) -> str:
    return "q" if dtype == np.int64 else dtype.char
