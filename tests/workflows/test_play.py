"""`luban play` and `luban bench`, and what the canvas draws."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import luban
from luban.cli import main
from luban.envs.moba.aim import Aim
from luban.render.window import Window


def test_explain_names_the_observation_action_and_terms(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["play", "luban/Aim-v0", "--explain", "--set", "score_weight=2"])
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "step 1" and "speed_x=" in lines[1] and "action=" in lines[2]
    assert lines[3].split() == ["reward", "2", "(score=2", "miss=0)"]
    assert lines[-1] == "episode 1: return 40 in 20 steps"


@pytest.mark.parametrize("target", ["luban/CartPole-v0", "CartPole-v1"])
def test_a_gif_has_a_frame_for_each_state(target, tmp_path):
    (episode,) = luban.play(target, gif=tmp_path / "回放 1.gif")
    assert episode.total == episode.steps
    assert episode.steps - 2 <= Image.open(tmp_path / "回放 1.gif").n_frames <= episode.steps + 1


def test_a_person_aims_with_the_mouse(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(Aim, "fps", 1000)
    show = Window.show

    def click_on_the_target(window, frame, fps):
        import pygame

        rows, columns = np.nonzero((frame == (242, 155, 60)).all(-1))
        position = (round(np.median(columns)), round(np.median(rows)))
        pygame.event.post(pygame.event.Event(pygame.MOUSEBUTTONDOWN, button=1, pos=position))
        show(window, frame, 1000)

    monkeypatch.setattr(Window, "show", click_on_the_target)
    (episode,) = luban.play("luban/Aim-v0", settings={"speed": 0}, episodes=1, say=lambda _: None)
    assert episode.info["hits"] >= 18


@pytest.mark.skipif(not sys.platform.startswith("linux"), reason="other systems always have a display")
def test_with_no_display_human_mode_says_so_at_once():
    variables = {
        k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
    }
    script = "import luban; luban.make('luban/Aim-v0', compiled=False, render_mode='human')"
    errors = subprocess.run(
        [sys.executable, "-c", script], env=variables, capture_output=True, text=True
    ).stderr
    assert "cannot open a window" in errors


def test_shapes_land_where_the_view_puts_them_and_are_smooth():
    canvas = luban.Canvas((200, 100))
    canvas.view(0, 0, 20, 10)
    canvas.background("#000000")
    canvas.circle(5, 8, 1.5, (255, 0, 0))
    canvas.bar(15, 2, 8, 1, 0.25, (0, 255, 0))
    frame = canvas.frame()
    assert frame[20, 50].tolist() == [255, 0, 0] and canvas.to_world(50, 20) == (5, 8)
    assert frame[:50, :100, 0].sum() / 255 == pytest.approx(np.pi * 15**2, rel=0.05)
    assert len(np.unique(frame[:50, :100, 0])) > 2
    assert frame[80, 120].tolist() == [0, 255, 0] and frame[80, 140, 1] < 100


class Meddling(Aim):
    def draw(self, canvas):
        self.x = self.rng.random()
        canvas.circle(self.x, 0, 1)


class Undrawn(luban.Env):
    action = luban.Discrete(1)
    level: float = luban.observed(0, 3)
    score: float = luban.reward()

    def step(self, action):
        self.draw(1)

    def draw(self, cards):
        self.level += cards


def test_drawing_never_changes_the_episode():
    env = luban.make(Meddling, compiled=False, render_mode="rgb_array")
    env.reset(seed=0)
    before = env.snapshot().words
    assert env.render().shape == (360, 480, 3) and (env.snapshot().words == before).all()
    env.close()
    env.close()


def test_a_class_with_no_drawing_shows_its_readings():
    env = luban.make(Undrawn, compiled=False, render_mode="rgb_array")
    env.reset()
    filled = [(env.step(0), (env.render() == (76, 155, 232)).all(-1).sum())[1] for _ in range(2)]
    assert filled[1] == pytest.approx(2 * filled[0], rel=0.05) and filled[0] > 500


@pytest.mark.parametrize(("target", "compiled"), [("luban/Aim-v0", True), ("CartPole-v1", True)])
def test_bench_reports_each_size(target, compiled, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["bench", target, "--copies", "2", "8", "--seconds", "0.02", "--json"])
    speed = json.loads(capsys.readouterr().out)
    assert speed["compiled"] is compiled and list(speed["batched"]) == ["2", "8"]
    assert min(speed["single"], *speed["batched"].values()) > 0
