"""The learner's view of an env: rows that step together, restart when they end, and keep score."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from luban.adapters.base import BatchView
from luban.errors import InputError, LubanError
from luban.spaces.leaves import Arrays, join, split
from luban.training.policies.heads import Decoder, HeadAction
from luban.training.policies.policy import MASK_KEY
from luban.training.policies.spec import Interface
from luban.training.scoring.cursors import Tour
from luban.training.stepping.schedule import Schedule

Episodes = dict[str, np.ndarray]  # columns, with an entry for each episode and NaN where it has no value


class NotFiniteError(LubanError, FloatingPointError):
    """Training met a NaN or an infinity."""


class Step(NamedTuple):
    """What followed an action, before any reset: after an ending, `obs` is the final observation."""

    obs: Arrays
    mask: np.ndarray | None
    reward: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray  # terminated or truncated
    acting: np.ndarray | None


class EnvAction(NamedTuple):
    """An action that is already in the env's own form."""

    parts: Arrays


Watcher = Callable[["Stepper", Mapping[str, Any], np.ndarray, np.ndarray], np.ndarray]


class Stepper:
    """Steps a vector env that has no autoreset, so that no reset ever appears as a step."""

    acting: np.ndarray | None = None  # in a game played in turns, the rows whose action will be read
    in_turns = rows_differ = False

    tour: Tour | None = None  # where given, it places each episode in the env's data
    schedule: Schedule | None = None
    watcher: Watcher | None = (
        None  # sees each step's info, reward and endings, and gives the reward to learn from
    )
    # Under limits: the last step's reward was charged `costs @ prices`.
    costs: np.ndarray | None = None
    prices = np.zeros(0)
    metric_keys: tuple[str, ...] = ()  # the infos of an ordinary env that count as its metrics
    _source: Callable[["Stepper"], np.ndarray] | None = None
    obs: Arrays
    first_cuts: np.ndarray | None
    finished: list[Episodes]

    def __init__(self, env: Any, copies: int, seed: int, limit: int | None = None) -> None:
        self.env, self.copies, self.limit = env, copies, limit
        inner = self.inner = getattr(env, "unwrapped", env)
        self.metric_names = getattr(inner, "metric_names", None)  # only Luban's interface has them
        self.has_cheap_steps = bool(getattr(inner, "compiled", False))
        # A compiled Luban class refuses NaNs itself, and gives every copy's info at any reset.
        self.is_native = self.has_cheap_steps and isinstance(inner, BatchView)

        obs, info = env.reset(seed=seed)
        self.interface = Interface.of(env, masked=MASK_KEY in info)
        self.decode = Decoder(self.interface)
        self._start(obs, info)

    def restart(self, seed: int) -> None:
        first = self.env.reset(seed=seed)
        if self.schedule:
            self.schedule.begin(self.inner, np.arange(self.copies))
        if self.tour:  # the seed has just cleared the cursors
            self.tour.move(self.inner.batch, np.arange(self.copies))
        if self.tour or (self.schedule and self.schedule.windows is not None):
            first = self.env.reset()
        self._start(*first)

    def stagger(self, length: int, rng: np.random.Generator) -> None:
        """Cut each copy's present episode at a random step, so that a rollout sees every stage of one."""
        self.first_cuts = rng.integers(1, length + 1, self.copies)

    def step(self, action: HeadAction) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(self._actions(action))
        self.clock += 1
        self.lengths += 1
        if MASK_KEY in info and not self.interface.masked and self.interface.choosers:
            raise InputError(
                "the env gives an action mask after a step but none at a reset, so the first action could be "
                "illegal. Give one at the reset too"
            )
        self._observe(obs, info)
        self._reveal()
        reward = self._rewards(reward)
        if not self.is_native:
            self._require_finite(reward)
        self.returns += reward

        over = ended = terminated | truncated
        if self.limit is not None:
            over = ended = ended | (self.lengths >= self.limit)
        if self.first_cuts is not None:
            self.first_cuts[over] = 0
            ended = over | (self.first_cuts == self.clock)
            self.first_cuts = self.first_cuts if self.clock < self.first_cuts.max() else None
        if self.watcher:
            reward = self.watcher(self, info, reward, ended)
        step = Step(self.obs, self.mask, reward, self.by_row(terminated), self.by_row(ended), self.acting)
        if ended.any():
            if over.any():
                if (
                    isinstance(self.inner, BatchView) and "reward_terms" not in info
                ):  # only the limit ended them
                    info = self.inner.info_in(self.inner.batch.show(), with_totals=True)
                self._record(np.flatnonzero(self.by_row(over)), info, over & ~(terminated | truncated))
            self.returns[step.ended], self.lengths[ended] = 0, 0
            if self.tour:
                self.tour.move(self.inner.batch, np.flatnonzero(ended))
            self._reset(ended)
            self._reveal()
        return step

    @property
    def sides(self) -> np.ndarray:
        """The rows whose episodes are recorded: one for each team."""
        return np.arange(self.rows)

    def reveal(self, source: Callable[["Stepper"], np.ndarray]) -> None:
        """From now on `obs` ends with one more array, which policies ignore."""
        self._source = source
        self._reveal()

    def _reveal(self) -> None:
        if self._source:
            self.obs = (*self.obs, self._source(self))

    def drain(self) -> Episodes:
        """The episodes that have ended since the last call."""
        episodes, self.finished = merged(self.finished), []
        return episodes

    def _start(self, obs: Any, info: Mapping[str, Any]) -> None:
        self._observe(obs, info)
        self._reveal()
        self.rows = len(self.obs[0])
        self.clock, self.first_cuts = 0, None
        self.returns, self.lengths = np.zeros(self.rows), np.zeros(self.copies, int)
        self.finished = []
        self._require_finite(self.returns)

    def decoded(self, action: HeadAction | EnvAction) -> Arrays:
        return action.parts if isinstance(action, EnvAction) else self.decode(np, action)

    def _actions(self, action: HeadAction) -> Any:
        return join(self.interface.actions, self.decoded(action))

    def _rewards(self, rewards: np.ndarray) -> np.ndarray:
        return rewards

    def _own(self, values: np.ndarray) -> np.ndarray:
        """What the rows score, of an array that the env gives for each player."""
        return values

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """The rows' part of an array that the env gives for each copy."""
        return values

    def _observe(self, obs: Any, info: Mapping[str, Any]) -> None:
        self.whole, self.obs = obs, split(self.interface.observations, obs)  # as the env gave it, and by leaf
        self.mask: np.ndarray | None = self._read_mask(info) if self.interface.masked else None

    def _reset(self, ended: np.ndarray) -> None:
        before = self.mask
        seeds = self.schedule and self.schedule.begin(self.inner, np.flatnonzero(ended))
        self._observe(*self.env.reset(seed=seeds, options={"reset_mask": ended}))
        if before is not None and self.mask is not None and not self.is_native:
            # Gymnasium's vector envs give infos only for the copies that they reset.
            self.mask = np.where(self.by_row(ended)[:, None], self.mask, before)

    def _read_mask(self, info: Mapping[str, Any]) -> np.ndarray:
        width = self.interface.mask_width
        mask = info[MASK_KEY] if MASK_KEY in info else np.ones((self.copies, width), bool)
        if mask.shape[-1] != width:
            raise InputError(
                f"the env's action mask has {mask.shape[-1]} flags, but its actions need {width}"
            )
        given = info.get(f"_{MASK_KEY}")
        return mask if given is None or given.all() else np.where(given[:, None], mask, True)

    def _record(self, rows: np.ndarray, info: Mapping[str, Any], cut: np.ndarray) -> None:
        def column(source: Mapping[str, Any], key: str) -> np.ndarray:
            values = np.asarray(source[key])
            return (self._own(values) if values.ndim > 1 else self.by_row(values))[rows].astype(float)

        was_cut = self.by_row(cut)[rows]
        episodes = {"row": rows, "return": self.returns[rows], "cut": was_cut}
        episodes["length"] = self.by_row(self.lengths)[rows]
        if self.schedule:
            episodes["episode"] = self.schedule.numbers[rows]
        episodes |= {f"metric/{key}": column(info, key) for key in self.metric_keys if key in info}
        if "is_success" in info:
            episodes["success"] = np.nan_to_num(column(info, "is_success"))
        if self.metric_names is not None:
            terms = info.get("reward_terms", {})
            totals = {f"reward/{name}": column(terms, name) for name in terms if not name.startswith("_")}
            totals |= {f"metric/{name}": column(info, name) for name in self.metric_names if name in info}
            totals |= {"outcome": column(info, "outcome")} if "outcome" in info else {}
            episodes["return"] -= totals.get("reward/shaping", 0)
            episodes |= totals
        self.finished.append(episodes)

    def _require_finite(self, reward: np.ndarray) -> None:
        names = [leaf.name("observation") for leaf in self.interface.observations]
        for name, values in zip([*names, "reward"], [*self.obs[: len(names)], reward], strict=True):
            if not np.isfinite(values).all():
                row, *place = np.argwhere(~np.isfinite(values))[0].tolist()
                raise NotFiniteError(
                    f"the env gave {values[row, *place]} as its {name}{place or ''} in copy {row}, after "
                    f"{self.by_row(self.lengths)[row]} steps of an episode. `luban check` can find the cause"
                )


def merged(parts: list[Episodes]) -> Episodes:
    """The episodes of all the parts. One that reports no success has not had it."""
    parts = [part for part in parts if part]
    names = {name: 0.0 if name == "success" else np.nan for part in parts for name in part}
    return {
        name: np.concatenate(
            [part[name] if name in part else np.full(len(part["row"]), gap) for part in parts]
        )
        for name, gap in names.items()
    }
