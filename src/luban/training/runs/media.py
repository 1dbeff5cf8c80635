"""The learning curve and the GIF. Neither can fail a run: each gives back what went wrong."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from luban.adapters.playing import PlayedEnv
from luban.processes import start_child
from luban.render.window import NO_DEVICES
from luban.training.plan import Plan
from luban.training.policies.policy import Policy
from luban.training.scoring.scores import Evaluation
from luban.training.seeds import Use, env_seed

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

    target = plan.target.with_settings(opponent=evaluation.opponent) if plan.self_play else plan.target
    metadata = getattr(target.creator, "metadata", None)
    modes = (
        metadata.get("render_modes", metadata.get("render.modes", ())) if isinstance(metadata, dict) else None
    )
    if (plan.self_play and not target.has_bots) or (modes is not None and "rgb_array" not in modes):
        return "No GIF: the env does not render to rgb_array."
    stride = int(np.clip(np.ceil(evaluation.length_mean / MOST_FRAMES), 1, MOST_STEPS_A_FRAME))
    path = folder / "policy.gif"
    try:
        with _no_devices(), closing(target.make(render_mode="rgb_array")) as env:
            frames = _frames(
                PlayedEnv(env),
                policy,
                env_seed(plan.options.seed, Use.EVALUATION),
                stride,
            )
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


def _frames(env: PlayedEnv, policy: Policy, seed: int, stride: int) -> Iterator[np.ndarray]:
    """The first episode, and more if it is short."""
    count = 0
    while count < MOST_FRAMES // 3:
        obs, _ = env.reset(seed=seed + count)
        policy.reset()
        ended = False
        while count < MOST_FRAMES:
            frame = np.asarray(env.render())
            yield frame[:: (shrink := -(-frame.shape[1] // WIDEST)), ::shrink]
            count += 1
            if ended:
                break
            for _ in range(stride):
                mask = env.mask() if policy.interface.masked else None
                obs, _, terminated, truncated, _ = env.step(policy(obs, mask))
                if ended := terminated or truncated:
                    break
