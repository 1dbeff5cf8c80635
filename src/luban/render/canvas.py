"""What an env's `draw` method draws on."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from luban.errors import InputError

OVERSAMPLING = 2
FAR_PIXELS = 20_000  # Pillow's time grows with the size of a shape, even off the picture
PALETTE = {
    **{"blue": "#4c9be8", "red": "#e8604c", "green": "#58c470", "yellow": "#f2ce4b", "orange": "#f29b3c"},
    **{"purple": "#a77de0", "cyan": "#4fd1d9", "pink": "#ee8cc0", "brown": "#a0714f", "white": "#f0f2f5"},
    **{"grey": "#8a93a3", "gray": "#8a93a3", "dark": "#343b49", "black": "#0c0e12", "background": "#1b1f27"},
}
Color = str | Sequence[float]
Point = Sequence[float]
View = tuple[float, float, float, float]


def _rgba(color: Color, alpha: float = 1.0) -> tuple[int, ...]:
    try:
        channels = (
            ImageColor.getrgb(PALETTE.get(color, color)) if isinstance(color, str) else tuple(map(int, color))
        )
    except ValueError:
        raise InputError(f"unknown colour {color!r}; use a name, '#rrggbb' or (red, green, blue)") from None
    return (*channels[:3], round((channels[3] if len(channels) > 3 else 255) * min(max(alpha, 0), 1)))


@lru_cache(maxsize=32)
def _font(size: int) -> Any:
    return ImageFont.load_default(size)


class Canvas:
    """Anti-aliased shapes in world coordinates, with y upward. Line widths and text sizes are in pixels.

    A shape is filled unless it is given a `stroke`, the width of its outline.
    """

    def __init__(self, size: tuple[int, int], view: View = (-1, -1, 1, 1)) -> None:
        self.size = size
        self._view, self._view_is_fixed = view, False
        self._background = _rgba("background")
        self._strokes: list[Callable[[ImageDraw.ImageDraw], None]] = []

    def view(self, left: float, bottom: float, right: float, top: float) -> None:
        """Show this rectangle of the world. With `bottom` above `top`, y runs downward, as rows do."""
        if left == right or bottom == top:
            raise InputError("the view needs a width and a height: canvas.view(left, bottom, right, top)")
        self._view, self._view_is_fixed = (left, bottom, right, top), True

    def background(self, color: Color) -> None:
        self._background = _rgba(color)

    def circle(
        self, x: float, y: float, radius: float, color: Color = "blue", *, stroke: float = 0, alpha: float = 1
    ) -> None:
        self.sector(x, y, radius, 0, math.tau, color, stroke=stroke, alpha=alpha)

    def sector(
        self,
        x: float,
        y: float,
        radius: float,
        start: float,
        end: float,
        color: Color = "blue",
        *,
        stroke: float = 0,
        alpha: float = 1,
    ) -> None:
        """A slice of a disc between two angles in radians or, with `stroke`, its arc."""
        sweep = min(max(end - start, -math.tau), math.tau)
        angles = np.linspace(start, start + sweep, 2 + int(abs(sweep) * 10))
        rim = np.stack([x + radius * np.cos(angles), y + radius * np.sin(angles)], axis=1)
        if stroke:
            self.path(rim, color, stroke=stroke, alpha=alpha)
        elif sweep:
            self.polygon(rim if abs(sweep) == math.tau else [(x, y), *rim], color, alpha=alpha)

    def rect(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        color: Color = "blue",
        *,
        angle: float = 0,
        stroke: float = 0,
        alpha: float = 1,
    ) -> None:
        """A rectangle centred on (x, y), turned by `angle` radians."""
        cos, sin = math.cos(angle), math.sin(angle)
        corners = [(dx * width / 2, dy * height / 2) for dx, dy in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
        points = [(x + dx * cos - dy * sin, y + dx * sin + dy * cos) for dx, dy in corners]
        self.polygon(points, color, stroke=stroke, alpha=alpha)

    def polygon(
        self, points: Iterable[Point], color: Color = "blue", *, stroke: float = 0, alpha: float = 1
    ) -> None:
        world = self._points(points)
        if stroke:
            self.path([*world, *world[:2]], color, stroke=stroke, alpha=alpha)
        elif len(world) > 2:
            ink = _rgba(color, alpha)
            self._strokes.append(lambda pen: pen.polygon(self._pixels(world), ink))

    def path(
        self, points: Iterable[Point], color: Color = "white", *, stroke: float = 2, alpha: float = 1
    ) -> None:
        """A line through several points."""
        world, ink, width = self._points(points), _rgba(color, alpha), max(1, round(stroke * OVERSAMPLING))
        if len(world) > 1:
            self._strokes.append(
                lambda pen: pen.line(self._pixels(world), ink, width, "curve" if width > 5 else None)
            )

    def line(
        self,
        x0: float,
        y0: float,
        x1: float,
        y1: float,
        color: Color = "white",
        *,
        stroke: float = 2,
        alpha: float = 1,
    ) -> None:
        self.path([(x0, y0), (x1, y1)], color, stroke=stroke, alpha=alpha)

    def arrow(
        self,
        x0: float,
        y0: float,
        x1: float,
        y1: float,
        color: Color = "white",
        *,
        stroke: float = 2,
        alpha: float = 1,
    ) -> None:
        dx, dy = (x1 - x0) / 4, (y1 - y0) / 4
        self.line(x0, y0, x1 - dx, y1 - dy, color, stroke=stroke, alpha=alpha)
        barbs = [(x1 - dx - side * dy, y1 - dy + side * dx) for side in (-0.5, 0.5)]
        self.polygon([(x1, y1), *barbs], color, alpha=alpha)

    def bar(
        self, x: float, y: float, width: float, height: float, fraction: float, color: Color = "green"
    ) -> None:
        """A gauge centred on (x, y), filled from the left or, if it is taller than wide, from below."""
        part = min(max(fraction, 0), 1)
        self.rect(x, y, width, height, "dark")
        if part and width >= height:
            self.rect(x - width * (1 - part) / 2, y, width * part, height, color)
        elif part:
            self.rect(x, y - height * (1 - part) / 2, width, height * part, color)

    def cells(self, grid: Any, colors: Mapping[Any, Color], *, gap: float = 0.06) -> None:
        """A 2-D grid, with `grid[row, column]` at x = column, y = row. Sets the view if none is set."""
        rows, columns = np.shape(grid)
        if not self._view_is_fixed:
            self.view(-0.5, rows - 0.5, columns - 0.5, -0.5)
        for value, color in colors.items():
            for row, column in np.argwhere(np.asarray(grid) == getattr(value, "value", value)).tolist():
                self.rect(column, row, 1 - gap, 1 - gap, color)

    def text(
        self,
        x: float,
        y: float,
        text: object,
        color: Color = "white",
        *,
        size: int = 14,
        align: str = "center",
    ) -> None:
        """Text whose `align` edge ("left", "center" or "right") is at (x, y)."""
        world, ink, font = self._points([(x, y)]), _rgba(color), _font(round(size * OVERSAMPLING))
        anchor = {"left": "lm", "right": "rm"}.get(align, "mm")
        if len(world):
            self._strokes.append(lambda pen: pen.text(self._pixels(world), str(text), ink, font, anchor))

    def caption(self, text: object, color: Color = "white", *, size: int = 14) -> None:
        """Text in the picture's top left corner."""
        corner, ink, font = (
            (8 * OVERSAMPLING, 6 * OVERSAMPLING),
            _rgba(color),
            _font(round(size * OVERSAMPLING)),
        )
        self._strokes.append(lambda pen: pen.text(corner, str(text), ink, font))

    def to_world(self, column: float, row: float) -> tuple[float, float]:
        """The point of the world under a pixel."""
        centre, scale = self._projection()
        x, y = (np.array([column, row]) - np.divide(self.size, 2)) / scale + centre
        return float(x), float(y)

    def frame(self) -> np.ndarray:
        """Everything drawn since the last frame, as a [height, width, 3] array of bytes."""
        image = Image.new(
            "RGB", (self.size[0] * OVERSAMPLING, self.size[1] * OVERSAMPLING), self._background[:3]
        )
        pen = ImageDraw.Draw(image, "RGBA")
        centre, scale = self._projection()
        self._scale, self._shift = (
            scale * OVERSAMPLING,
            (np.divide(self.size, 2) - centre * scale) * OVERSAMPLING,
        )
        strokes, self._strokes = self._strokes, []
        for stroke in strokes:
            stroke(pen)
        return np.array(image.reduce(OVERSAMPLING))

    def _points(self, points: Iterable[Point]) -> np.ndarray:
        world = np.array(points if isinstance(points, np.ndarray) else list(points), float).reshape(-1, 2)
        if not np.isfinite(world).all():
            return world[:0]
        if len(world) and not self._view_is_fixed:  # it only grows, so the picture does not jump about
            low, high = np.minimum(world.min(0), self._view[:2]), np.maximum(world.max(0), self._view[2:])
            self._view = (low[0], low[1], high[0], high[1])
        return world

    def _projection(self) -> tuple[np.ndarray, np.ndarray]:
        left, bottom, right, top = self._view
        spans = np.array([right - left, bottom - top], float)
        zoom = (self.size / np.abs(spans)).min() * (1 if self._view_is_fixed else 0.9)
        return np.array([left + right, bottom + top]) / 2, zoom * np.sign(spans)

    def _pixels(self, world: np.ndarray) -> Any:
        return (world * self._scale + self._shift).clip(-FAR_PIXELS, FAR_PIXELS).ravel().tolist()
