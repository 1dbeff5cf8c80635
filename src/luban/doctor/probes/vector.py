"""Whether a vector env resets its copies in the way that it declares."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate

from luban.adapters.one_slot import batch_of, declared_mode, info_of
from luban.doctor.harness.lab import Halt, Inapplicable, Lab

STEPS = 1100
ENDINGS = 6


@dataclass
class Turn:
    observations: np.ndarray
    rewards: np.ndarray
    ended: np.ndarray
    infos: dict[str, Any]


def vector(lab: Lab) -> None:
    spec = lab.target.spec
    if not lab.is_vector and not (spec and spec.vector_entry_point):
        raise Inapplicable("it has no vector form of its own")
    lab.enter("constructor")
    lab.watchdog.relax(compiles=lab.is_luban)
    env = lab.build_raw() if lab.is_vector else gym.make_vec(spec, 3, **lab.target.settings)  # type: ignore[arg-type]
    try:
        if not (lab.is_vector and WatchedBatch(lab, env).shares_state()):
            WatchedBatch(lab, env).examine()
    except Exception as error:
        text = f"stepping the batch as its mode requires raises {type(error).__name__}: {error!s:.200}"
        lab.sight("vector-autoreset", "step", text, place=lab.source.raised_at(error))
    finally:
        lab.close(env)
    if lab.is_vector and lab.broke("vector-autoreset", "shared-state"):
        raise Halt("its episodes cannot be told apart until that is mended")


class WatchedBatch:
    def __init__(self, lab: Lab, env: VectorEnv) -> None:
        self.lab, self.env, self.mode = lab, env, declared_mode(env)
        self.actions: list[list[np.ndarray]] = []

    def fault(self, text: str) -> None:
        text = f"the autoreset mode is {self.mode.name}, but {text}"
        self.lab.sight("vector-autoreset", "autoreset_mode", text, place=self.lab.source.method("step"))

    def read(self, observation: Any) -> np.ndarray:
        features = self.lab.features.read(observation, lambda *_, **__: None)
        return np.full(self.lab.features.size, np.nan) if features is None else features

    def rows(self, observations: Any) -> np.ndarray:
        return np.array([self.read(part) for part in iterate(self.env.observation_space, observations)])

    def step(self, vectors: list[np.ndarray]) -> Turn:
        self.lab.enter("step")
        actions = batch_of(self.env, [self.lab.controls.build(vector) for vector in vectors])
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        return Turn(self.rows(observations), np.array(rewards), np.logical_or(terminated, truncated), infos)

    def restart(self) -> None:
        self.lab.enter("reset")
        self.lab.watchdog.relax()
        self.lab.ambient.fix("vector")
        self.env.reset(seed=0)

    def shares_state(self) -> bool:
        """Whether what is done in the other slots shows in the first."""
        lab, count = self.lab, self.env.num_envs
        held = [id(slot.unwrapped) for slot in getattr(self.env.unwrapped, "envs", ())]
        place = lab.source.find(r"VectorEnv\(")
        if len(set(held)) < len(held):
            name = type(self.env.unwrapped.envs[0].unwrapped).__name__  # type: ignore[attr-defined]
            text = (
                f"{len(held) - len(set(held)) + 1} of the {count} slots hold one and the same "
                f"{name} object, which is so stepped several times a call"
            )
            lab.sight("shared-state", name, text, place=place)
            return True
        runs = []
        for others in (lab.controls.low, lab.controls.high, lab.controls.low) if held else ():
            self.restart()
            slots = self.env.unwrapped.envs  # type: ignore[attr-defined]
            with suppress(Exception):  # the action may be an illegal one
                for _ in range(3):
                    for slot, action in zip(
                        slots[::-1], [others] * (count - 1) + [lab.controls.zero], strict=True
                    ):
                        lab.ambient.fix("slot")
                        seen = slot.step(lab.controls.build(action))[0]
                runs.append(self.read(seen))
        if (
            len(runs) == 3
            and np.array_equal(runs[0], runs[2])
            and not np.allclose(runs[0], runs[1], equal_nan=True)
        ):
            text = (
                "the slots share an object: the first one's observation "
                "changes with the actions of the others"
            )
            lab.sight("shared-state", "slots", text, place=place)
        return lab.broke("shared-state")

    def examine(self) -> None:
        lab, rng = self.lab, self.lab.rng("vector")
        if "autoreset_mode" not in self.env.metadata:
            lab.note(
                "vector-autoreset", "metadata", "metadata has no 'autoreset_mode', so NEXT_STEP is assumed"
            )
        self.restart()
        spec = lab.target.spec
        limit = max(STEPS, min((spec and spec.max_episode_steps) or 0, 10 * STEPS) + 2)
        last: Turn | None = None
        endings, restarted_at, lost = 0, 0, []
        while len(self.actions) < limit and endings < ENDINGS and not lab.broke("vector-autoreset"):
            self.actions.append([lab.controls.random(rng) for _ in range(self.env.num_envs)])
            turn = self.step(self.actions[-1])
            if last is not None and last.ended.any():
                endings += 1
                if self.mode is AutoresetMode.NEXT_STEP:
                    restarted_at = restarted_at or len(self.actions)
                    self.judge_restart(turn, int(last.ended.argmax()))
            if turn.ended.any():
                lost += self.judge_ending(turn, int(turn.ended.argmax()))
            last = turn
        if lost and all(lost):
            self.fault(
                "info['final_obs'] is the first observation of the next episode, so the true last one is lost"
            )
        if not endings:
            lab.unchecked["vector-autoreset"] = f"no copy ended an episode in {limit:,} steps"
        elif restarted_at and not lab.broke("vector-autoreset"):
            self.judge_ignored_action(restarted_at)

    def judge_restart(self, turn: Turn, index: int) -> None:
        if turn.rewards[index] != 0 or turn.ended[index]:
            what = "ends it again" if turn.ended[index] else f"pays it {turn.rewards[index]:.3g}"
            self.fault(f"the call after copy {index} ended {what}; that call should only reset it")

    def judge_ending(self, turn: Turn, index: int) -> list[bool]:
        """Gives, where there is a final observation, whether it is just the one that was returned."""
        final = info_of(turn.infos, index).get("final_obs")
        if self.mode is AutoresetMode.SAME_STEP:
            if final is not None:
                return [np.array_equal(self.read(final), turn.observations[index])]
            self.fault(
                f"when copy {index} ends there is no info['final_obs'], so its last observation is lost"
            )
        elif final is not None:
            self.fault("it gives info['final_obs'], so it resets in the same step")
        elif self.mode is AutoresetMode.DISABLED:
            self.lab.enter("reset")
            after = self.rows(self.env.reset(options={"reset_mask": turn.ended.copy()})[0])
            if not np.array_equal(after[~turn.ended], turn.observations[~turn.ended], equal_nan=True):
                self.fault("reset ignores options['reset_mask'] and also resets copies that had not ended")
        return []

    def judge_ignored_action(self, step: int) -> None:
        """The call that resets a copy must give the same observation whatever the action."""
        controls, outcomes = self.lab.controls, []
        for action in (controls.low, controls.low, controls.high):
            self.restart()
            ended = [self.step(vectors) for vectors in self.actions[: step - 1]][-1].ended
            chosen = [
                action if over else usual for over, usual in zip(ended, self.actions[step - 1], strict=True)
            ]
            outcomes.append(self.step(chosen).observations[ended])
        if np.array_equal(*outcomes[:2]) and not np.array_equal(*outcomes[1:]):
            self.fault(
                "the call after an ending obeys its action, so the copy was already reset in the same step"
            )
