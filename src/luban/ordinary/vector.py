"""Compiled copies of an ordinary env as a Gymnasium `VectorEnv`, with `SyncVectorEnv`'s results."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from luban.compiler.emitting.module import Place
from luban.compiler.memory.layout import WORD, Copy
from luban.engine.inputs import copy_numbers
from luban.errors import InputError
from luban.ordinary.actions import ARRAY_SPACES, Form, columns_of, rows_of
from luban.ordinary.build import Build
from luban.ordinary.copies import Copies
from luban.ordinary.driver import NO_SEED
from luban.ordinary.instances import pickled
from luban.ordinary.records import OWN_WORDS
from luban.ordinary.refusals import StaysInPython
from luban.ordinary.snapshots import Saved
from luban.ordinary.twins import Twin

MOST_REBUILDS = 12  # for states that the code did not expect; after that, such copies stay in Python
STEPS_BEFORE_REBUILD = 200  # that Python takes for such copies, as a rebuild costs seconds
STEPS_BETWEEN_REVIEWS = 64
LARGEST_SHARE_OF_EXITS = 0.1  # above this, passing state to and fro costs more than compiling saves


class CompiledVectorEnv(VectorEnv):
    def __init__(self, copies: Copies, factory: Callable[[], Any], threads: int = 1) -> None:
        self._factory, self._threads, self.num_envs = factory, threads, copies.count
        env, self.autoreset_mode = copies.build.template, copies.build.mode
        self.metadata = {**env.metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode, self.spec = env.render_mode, env.unwrapped.spec
        self.single_observation_space, self.single_action_space = env.observation_space, env.action_space
        self._rebuilds = self._steps = self._misfit_steps = self._exits_seen = 0
        self._use(copies)

    def _use(self, copies: Copies) -> None:
        self.copies, job, memory = copies, copies.job, copies.memory
        self._is_current = copies.build.is_current
        self._results = [memory[column] for column in (job.rewards, job.terminated, job.truncated)]
        is_array = isinstance(self.single_observation_space, ARRAY_SPACES)
        self._observed = (
            memory[job.observations.columns[0]].copy if is_array else lambda: job.observations.batch(memory)
        )
        self._forms = {form.classes: number for number, form in enumerate(job.forms)}
        is_bare = isinstance(self.single_action_space, ARRAY_SPACES)
        shape = (self.num_envs, *(self.single_action_space.shape or ()))
        self._bare_forms = {
            (np.dtype(c[0]), shape): n
            for c, n in self._forms.items()
            if is_bare and issubclass(c[0], np.generic)
        }

    def __getattr__(self, name: str) -> Any:
        # Batched spaces hold bounds for every copy, and most trainers never ask for them.
        if name not in ("observation_space", "action_space"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        setattr(self, name, batch_space(getattr(self, f"single_{name}"), self.num_envs))
        return getattr(self, name)

    @property
    def compiled(self) -> bool:
        return self.copies.is_compiled

    @property
    def causes(self) -> list[Place]:
        """The places that do not compile. Python takes any step that reaches one."""
        return self.copies.build.program.unsupported

    @property
    def share_left_to_python(self) -> float:
        return self.copies.exits.total() / max(self._steps * self.num_envs, 1)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        count, mask = self.num_envs, (options or {}).get("reset_mask")
        if mask is not None and (np.shape(mask) != (count,) or np.asarray(mask).dtype != bool):
            raise InputError(f"reset_mask must be an array of {count} booleans")
        ids = np.arange(count) if mask is None else np.flatnonzero(mask)
        if mask is not None:
            options = {name: value for name, value in options.items() if name != "reset_mask"} or None  # type: ignore[union-attr]
        if seed is not None and not isinstance(seed, int | np.integer) and len(seed) != count:
            raise InputError(f"give one seed, or a list of {count}, not of {len(seed)}")
        if not self._is_current():
            self._follow_globals()
        if seed is None and options is None:
            self.copies.reset(ids, np.full(len(ids), NO_SEED))
            return self._observed(), self._infos()
        seeds = [
            int(seed) + row if isinstance(seed, int | np.integer) else None if seed is None else seed[row]
            for row in ids.tolist()
        ]
        if options is None and all(one is None or (type(one) is int and 0 <= one < 1 << 63) for one in seeds):
            self.copies.reset(ids, np.array([NO_SEED if one is None else one for one in seeds], np.int64))
        else:
            for row, one in zip(ids.tolist(), seeds, strict=True):
                self.copies.reset_in_python(row, one, options)
        return self._observed(), self._infos()

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        self._steps += 1
        if not self._steps % STEPS_BETWEEN_REVIEWS or self.copies.misfits:
            self._review()
        if not self._is_current():
            self._follow_globals()
        form = (
            self._bare_forms.get((actions.dtype, actions.shape))
            if type(actions) is np.ndarray and actions.flags.c_contiguous
            else None
        )
        if form is None:
            form, actions = self._packed(actions)
        self.copies.step(form, actions)
        rewards, terminated, truncated = self._results
        infos = self._infos()
        if "final_info" in infos and self.autoreset_mode is AutoresetMode.SAME_STEP:
            self._add_final_observations(infos)
        return self._observed(), rewards.copy(), terminated.copy(), truncated.copy(), infos

    def _infos(self) -> dict[str, Any]:
        return self.copies.job.infos.gather(self.copies.memory)

    def _add_final_observations(self, infos: dict[str, Any]) -> None:
        rows, last = np.flatnonzero(infos["_final_info"]), np.empty(self.num_envs, object)
        last[rows] = np.fromiter(
            self.copies.job.last_observations.singly(self.copies.memory, rows), object, len(rows)
        )
        infos["final_obs"], infos["_final_obs"] = last, infos["_final_info"].copy()

    def _packed(self, actions: Any) -> tuple[int, np.ndarray]:
        classes, columns = columns_of(self.single_action_space, actions, self.num_envs)
        if classes not in self._forms:
            self._rebuild(Form(self.single_action_space, classes))
        number = self._forms[classes]
        return number, rows_of(self.copies.job.forms[number], columns)

    def _review(self) -> None:
        """Compiles for states that have turned up since, or gives up where Python takes too many steps."""
        copies = self.copies
        self._misfit_steps += len(copies.misfits)
        if self._misfit_steps > STEPS_BEFORE_REBUILD << self._rebuilds and self._rebuilds < MOST_REBUILDS:
            self._rebuilds, self._misfit_steps = self._rebuilds + 1, 0
            self._rebuild()
        elif not self._steps % STEPS_BETWEEN_REVIEWS:
            exits, self._exits_seen = copies.exits.total() - self._exits_seen, copies.exits.total()
            if exits > max(
                LARGEST_SHARE_OF_EXITS * STEPS_BETWEEN_REVIEWS * self.num_envs, STEPS_BETWEEN_REVIEWS / 2
            ):
                copies.is_compiled = False

    def _follow_globals(self) -> None:
        self._rebuilds += 1
        if self._rebuilds < MOST_REBUILDS and self.copies.is_compiled:
            return self._rebuild()
        self.copies.is_compiled, self._is_current = False, lambda: True
        for row in range(self.num_envs):
            self.copies.adopt(row, self.copies.twin(row))

    def _rebuild(self, *more: Form) -> None:
        old = self.copies
        forms, twins = (*old.job.forms, *more), [old.twin(row) for row in range(self.num_envs)]
        build, is_compiled = old.build.again(forms), old.is_compiled
        try:
            build.settle([twin.env for twin in twins[:8]])
            build.settle([twin.env for twin in twins])
        except StaysInPython:
            build, is_compiled = old.build.again(forms), False
            with suppress(StaysInPython):
                build.settle([])
        build.link()
        new = Copies(build, self.num_envs, self._factory, self._threads)
        new.is_compiled, new.exits = is_compiled, old.exits
        new.records[:, OWN_WORDS] = old.records[:, OWN_WORDS]
        for ours, theirs in zip(new.job.observations.columns, old.job.observations.columns, strict=True):
            new.memory[ours][...] = old.memory[theirs]
        for row, twin in enumerate(twins):
            new.adopt(row, twin)
        old.close()
        self._use(new)

    def call(self, name: str, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        fixed = self.copies.build.fixed_attribute(name)

        def one(row: int) -> Any:
            if fixed and not self.copies.twins[row]:
                return fixed[0]
            with self.copies.in_python(row) as env:
                found = env.get_wrapper_attr(name)
                return found(*arguments, **keywords) if callable(found) else found

        if not self.has_attr(name) and not self.copies.build.may_set(name) and not any(self.copies.twins):
            raise AttributeError(
                f"{type(self.copies.build.template.unwrapped).__name__} has no attribute {name!r}"
            )
        return tuple(map(one, range(self.num_envs)))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        values = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(values) != self.num_envs:
            raise InputError(f"give one value, or a list of {self.num_envs}, not of {len(values)}")
        for row, value in enumerate(values):
            with self.copies.in_python(row) as env:
                env.set_wrapper_attr(name, value)

    def has_attr(self, name: str) -> bool:
        return any(hasattr(type(env), name) or name in vars(env) for env in self.copies.build.layers)

    def render(self) -> tuple[Any, ...]:
        return self.call("render")

    def _ids(self, ids: Any, distinct: bool = True) -> np.ndarray:
        found = copy_numbers(ids, self.num_envs, distinct=distinct)
        return np.arange(self.num_envs) if found is None else found

    def snapshot(self, ids: Any = None) -> Saved:
        return self.copies.save(self._ids(ids, distinct=False))

    def restore(self, snapshot: Saved, ids: Any = None) -> None:
        """A snapshot of one copy fills all of `ids`."""
        ids = self._ids(ids)
        ours = type(self.copies.build.template.unwrapped)
        if not isinstance(snapshot, Saved) or type(snapshot.build.template.unwrapped) is not ours:
            raise InputError(f"restore takes a snapshot of a batch of {ours.__name__}")
        if len(snapshot) not in (1, len(ids)):
            raise InputError(f"the snapshot holds {len(snapshot)} copies, which cannot fill {len(ids)}")
        self.copies.restore(snapshot, ids)

    def clone(self, source: Any, ids: Any = None) -> None:
        """Make `ids` (or all copies) exact copies of `source`, random streams included."""
        self.restore(self.snapshot(source), ids)

    def like(self, count: int) -> "CompiledVectorEnv":
        """Spare copies that share this batch's code. Each must be filled by `restore` first."""
        return CompiledVectorEnv(Copies(self.copies.build, count, self._factory), self._factory)

    def make_one(self) -> Any:
        """A new instance in Python."""
        return self._factory()

    @property
    def has_ended(self) -> np.ndarray:
        return self.copies.records[:, Copy.HAS_ENDED // WORD] != 0

    def step_some(self, actions: Any, ids: np.ndarray) -> tuple[Any, np.ndarray, dict[str, Any]]:
        """Steps the copies `ids`, with actions of the space's own type. Results have a row for each copy."""
        _, columns = columns_of(self.single_action_space, actions, len(ids))
        self.copies.step_some(rows_of(self.copies.job.forms[0], columns), ids)
        return self._observed(), self._results[0].copy(), self._infos()

    def observe(self) -> tuple[Any, dict[str, Any]]:
        """The observations of the present state, as after `restore`."""
        return self._observed(), {}

    def close_extras(self, **kwargs: Any) -> None:
        for twin in filter(None, self.copies.twins):
            twin.env.close()
        self.copies.close()

    def __getstate__(self) -> dict[str, Any]:
        copies = self.copies
        twins = [copies.twin(row) for row in range(self.num_envs)]
        return {
            "making": (cloudpickle.dumps(self._factory), self.autoreset_mode, self._threads),
            "twins": pickled([(twin.env, twin.generators) for twin in twins]),
            "words": copies.records[:, OWN_WORDS],
            "observed": [copies.memory[column] for column in copies.job.observations.columns],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        made, mode, threads = state["making"]
        factory, twins = (
            pickle.loads(made),
            [Twin(env, None, states) for env, states in pickle.loads(state["twins"])],
        )
        build = Build(template := factory(), factory(), mode, [Form(template.action_space)])
        build.settle([twin.env for twin in twins])
        build.link()
        copies = Copies(build, len(twins), factory, threads)
        copies.records[:, OWN_WORDS] = state["words"]
        for column, values in zip(copies.job.observations.columns, state["observed"], strict=True):
            copies.memory[column][...] = values
        for row, twin in enumerate(twins):
            copies.adopt(row, twin)
        self.__init__(copies, factory, threads)  # type: ignore[misc]
