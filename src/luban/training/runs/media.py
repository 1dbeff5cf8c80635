"""The learning curve and the GIF. Neither can fail a run: each gives back what went wrong."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from luban.adapters.playing import PlayedEnv
from luban.processes import start_child
from luban.render.window import NO_DEVICES
from luban.training.plan import Plan
from luban.training.policies.policy import Policy
from luban.training.scoring.scores import Evaluation
from luban.training.seeds import Use, env_seed
from luban.training.stepping.opening import World
from luban.training.stepping.pettingzoo import is_pettingzoo
from luban.training.stepping.stepper import Stepper
from luban.training.stepping.teams import TOGETHER

MOST_FRAMES = 100
MOST_STEPS_A_FRAME = 8
WIDEST = 560  # pixels


class CurvePainter:
    """Draws in a process that starts with the run, so that Matplotlib's slow import costs no waiting."""

    def __enter__(self) -> "CurvePainter":
        self.process = start_child("luban.training.runs.curve", stderr=subprocess.PIPE)
        return self

    def __exit__(self, *error: object) -> None:
        self.process.kill()
        self.process.communicate()

    def paint(self, folder: Path) -> None:
        if self.process.poll() is None and self.process.stdin:
            os.write(self.process.stdin.fileno(), os.fsencode(folder.resolve()) + b"\0")

    def wait(self) -> str | None:
        errors = self.process.communicate()[1].decode(errors="replace").strip().splitlines()
        return f"No learning curve: {''.join(errors[-1:])}" if self.process.returncode else None


def record_gif(plan: Plan, policy: Policy, evaluation: Evaluation, folder: Path) -> str | None:
    from luban.render.gif import write_gif

    # With no bots to fill the other seats, the policy takes them all.
    takes_all = plan.options.teams == TOGETHER or is_pettingzoo(plan.target)
    has_opponent = plan.self_play and not takes_all
    target = plan.target.with_settings(opponent=evaluation.opponent) if has_opponent else plan.target
    metadata = getattr(target.creator, "metadata", None)
    modes = (
        metadata.get("render_modes", metadata.get("render.modes", ())) if isinstance(metadata, dict) else None
    )
    if (has_opponent and not target.has_bots) or (modes is not None and "rgb_array" not in modes):
        return "No GIF: the env does not render to rgb_array."
    stride = int(np.clip(np.ceil(evaluation.length_mean / MOST_FRAMES), 1, MOST_STEPS_A_FRAME))
    path = folder / "policy.gif"
    try:
        with _no_devices(), World(target.with_settings(render_mode="rgb_array")) as world:
            seed = env_seed(plan.options.seed, Use.EVALUATION)
            if takes_all:
                env = (stepper := world.match(1, seed)).env
                frames = _frames_of_all(stepper, policy, stride)
            else:
                env = world.enter_context(closing(target.make(render_mode="rgb_array")))
                frames = _frames(PlayedEnv(env), policy, seed, stride)
            write_gif(frames, path, (env.metadata.get("render_fps") or 30) / stride)
    except Exception as error:  # such as a simulator with no display
        path.unlink(missing_ok=True)
        return f"No GIF: {type(error).__name__}: {error}"
    finally:
        policy.reset()
    return None


@contextmanager
def _no_devices() -> Iterator[None]:
    """Envs that draw with pygame would look for a screen and a speaker even for `rgb_array`."""
    unset = {name: driver for name, driver in NO_DEVICES.items() if name not in os.environ}
    os.environ.update(unset)
    try:
        yield
    finally:
        for name in unset:
            del os.environ[name]


def _shrunk(image: Any) -> np.ndarray:
    frame = np.asarray(image)
    return frame[:: (shrink := -(-frame.shape[1] // WIDEST)), ::shrink]


def _frames_of_all(stepper: Stepper, policy: Policy, stride: int) -> Iterator[np.ndarray]:
    policy.reset()
    for count in range(MOST_FRAMES * stride):
        if count % stride == 0:
            yield _shrunk(stepper.env.render())
        if stepper.step(policy.act(stepper.obs, stepper.mask, stepper.acting)).ended.any():
            policy.reset()
            if count >= MOST_FRAMES * stride // 3:
                return


def _frames(env: PlayedEnv, policy: Policy, seed: int, stride: int) -> Iterator[np.ndarray]:
    """The first episode, and more if it is short."""
    count = 0
    while count < MOST_FRAMES // 3:
        obs, _ = env.reset(seed=seed + count)
        policy.reset()
        ended = False
        while count < MOST_FRAMES:
            yield _shrunk(env.render())
            count += 1
            if ended:
                break
            for _ in range(stride):
                mask = env.mask() if policy.interface.masked else None
                obs, _, terminated, truncated, _ = env.step(policy(obs, mask))
                if ended := terminated or truncated:
                    break
