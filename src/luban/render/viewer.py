"""Draws one copy of a batch, for any render mode."""

import inspect

import numpy as np

from luban.engine.batch import Batch
from luban.render.canvas import Canvas, View
from luban.render.window import Window

MOST_GAUGES = 14


class Viewer:
    def __init__(self, batch: Batch) -> None:
        self._batch, self._cls = batch, batch.blueprint.cls
        self.canvas = Canvas(self._cls.canvas_size, self._first_view())
        # In a card game, a `draw` that the rules call takes cards and not a canvas.
        draw = getattr(self._cls, "draw", None)
        is_a_rule = "draw" in batch.blueprint.reach.read
        self._has_drawing = callable(draw) and (
            not is_a_rule or "canvas" in inspect.signature(draw).parameters
        )
        self.window: Window | None = None

    def frame(self, index: int = 0) -> np.ndarray:
        # `draw` gets a copy of the state, so nothing that it does can change the episode.
        env = self._batch.view(index)
        if self._has_drawing:
            env.draw(self.canvas)
        else:
            self._draw_gauges(index, env.steps)
        return self.canvas.frame()

    def open_window(self) -> Window:
        self.window = self.window or Window(self._cls.__name__, self._cls.canvas_size)
        return self.window

    def show(self) -> None:
        self.open_window().show(self.frame(), self._cls.fps)

    def close(self) -> None:
        if self.window:
            self.window.close()

    def _first_view(self) -> View:
        """Until `draw` sets a view: the ranges of observed fields named x and y, growing to fit."""
        sensors = self._batch.blueprint.observation.sensors
        ranges = {s.name: (s.low, s.high) for s in sensors if np.isfinite(s.high - s.low) and s.high > s.low}
        (left, right), (bottom, top) = (ranges.get(axis, (-1, 1)) for axis in "xy")
        return left, bottom, right, top

    def _draw_gauges(self, index: int, steps: int) -> None:
        """For a class with no `draw`: its observed fields and what each reward term has paid."""
        batch, canvas = self._batch, self.canvas
        terms = [
            (f"{term} (reward)", batch.get(f"_total_{term}", index).flat[0], None)
            for term in batch.blueprint.terms[:4]
        ]
        readings = [
            (sensor.name + f"[{i}]" * bool(sensor.shape), value, sensor)
            for sensor in batch.blueprint.observation.sensors[:MOST_GAUGES]
            for i, value in enumerate(batch.get(sensor.name, index).ravel()[:MOST_GAUGES])
        ]
        rows = [*readings[: MOST_GAUGES - len(terms)], *terms]
        canvas.view(0, 0, 20, 15)
        canvas.caption(f"{self._cls.__name__}, step {steps}")
        for row, (name, value, sensor) in enumerate(rows):
            y = 6.8 + 0.95 * ((len(rows) - 1) / 2 - row)
            canvas.text(6, y, name, "grey", align="right")
            canvas.text(19.5, y, f"{value:.4g}", align="right")
            if sensor and np.isfinite(span := sensor.high - sensor.low) and span:
                canvas.bar(11.5, y, 10, 0.5, (value - sensor.low) / span, "blue")
