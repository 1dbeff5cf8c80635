"""An ordinary Gymnasium env around an outside simulator. It needs `pip install mujoco`.

luban check examples/biped/biped.py:Biped
luban train examples/biped/biped.py:Biped
"""

from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np

import luban

MODEL = Path(__file__).with_name("biped.xml")
SUBSTEPS, MAX_STEPS = 8, 300
CROUCH, LEAN = 0.3, 0.9  # it has fallen once the hips drop this many metres, or it leans this many radians
# The physical range of each reading: hip height, lean and six joint angles, then nine speeds.
RANGES = np.array([0.5, 1.2, *[1.5, 2.2, 0.8] * 2, 5.0, 5.0, 10.0, *[15.0] * 6])


class Biped(gym.Env):
    """Walk forward without falling.

    Observation: 17 positions and speeds, clipped and scaled. The distance walked is left out, as nothing
    depends on it. Action: six torques. Reward: 0.5 a step for staying up, plus the speed, less the effort.
    Ends in a fall, and is truncated after 12 seconds.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 25}  # noqa: RUF012

    def __init__(self, render_mode=None):
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(f"render_mode must be None or 'rgb_array', not {render_mode!r}")
        self.render_mode = render_mode
        self.model = mujoco.MjModel.from_xml_path(str(MODEL))
        self.data = mujoco.MjData(self.model)
        self.observation_space = gym.spaces.Box(-1, 1, RANGES.shape, np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (self.model.nu,), np.float32)
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        # This also clears the solver's warm start, which would carry one episode into the next.
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[2:] += self.np_random.uniform(-0.02, 0.02, self.model.nq - 2)
        self.data.qvel[:] = self.np_random.uniform(-0.05, 0.05, self.model.nv)
        mujoco.mj_forward(self.model, self.data)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        before = self.data.qpos[0]
        self.data.ctrl[:] = np.clip(action, -1, 1)
        mujoco.mj_step(self.model, self.data, SUBSTEPS)
        mujoco.mj_kinematics(self.model, self.data)  # mj_step leaves the parts' positions one substep behind
        self.steps += 1
        distance, rise, lean = self.data.qpos[:3].tolist()
        speed = (distance - before) / (SUBSTEPS * self.model.opt.timestep)
        fell = rise < -CROUCH or abs(lean) > LEAN
        reward = 0.5 * (not fell) + speed - 0.02 * self.data.ctrl @ self.data.ctrl
        return self.observe(), float(reward), fell, self.steps >= MAX_STEPS, {"distance": distance}

    def observe(self):
        """A new array: `qpos` and `qvel` are views of memory that the next step overwrites."""
        readings = np.concatenate([self.data.qpos[1:], self.data.qvel])
        return np.clip(readings / RANGES, -1, 1).astype(np.float32)

    def render(self):
        """A side view, which needs no OpenGL and so works on a server."""
        if self.render_mode is None:
            return None
        canvas, x = luban.Canvas((480, 360)), self.data.qpos[0]
        canvas.view(x - 1.4, -0.3, x + 1.4, 1.8)
        for metre in range(int(x) - 3, int(x) + 3):
            canvas.rect(metre + 0.5, -0.15, 1, 0.3, "dark" if metre % 2 else "grey")
        for geom, color in enumerate(["white", *["blue"] * 3, *["orange"] * 3], start=1):
            radius, half_length = self.model.geom_size[geom, :2]
            centre, axis = self.data.geom_xpos[geom, ::2], self.data.geom_xmat[geom, 2::6]
            canvas.rect(*centre, 2 * half_length, 2 * radius, color, angle=np.arctan2(axis[1], axis[0]))
            for end in (-1, 1):
                canvas.circle(*(centre + end * half_length * axis), radius, color)
        canvas.caption(f"{x:.1f} m")
        return canvas.frame()

    def close(self):
        """Free the simulator. A second call does no harm."""
        self.model = self.data = None
