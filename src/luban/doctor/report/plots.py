"""The plots of the HTML report, as SVG that takes its colours from the page."""

import math
from collections.abc import Callable
from html import escape
from typing import Any

from luban.doctor.report.terminal import harmless

WIDTH, LEFT, RIGHT, ROW = 900, 250, 770, 22
Scale = Callable[[float], float]


def _svg(height: float, parts: list[str]) -> str:
    return f'<svg class="note" viewBox="0 0 {WIDTH} {height}" role="img">{"".join(parts)}</svg>'


def _label(x: float, y: float, text: str, anchor: str = "middle", style: str = "") -> str:
    text = harmless(text if len(text) <= 38 else f"{text[:37]}…")
    return f'<text x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}" class="{style}">{escape(text)}</text>'


def _bar(x1: float, x2: float, y: float, thickness: float, style: str = "mark", opacity: float = 1.0) -> str:
    box = f'x="{min(x1, x2):.1f}" y="{y - thickness / 2:.1f}" width="{max(abs(x2 - x1), 1):.1f}"'
    return f'<rect {box} height="{thickness:.1f}" class="{style}" stroke-width="0" opacity="{opacity}"/>'


def _scale(low: float, high: float, left: float = LEFT, right: float = RIGHT) -> Scale:
    return lambda value: left + (right - left) * ((value - low) / (high - low) if high > low else 0.5)


def _ticks(low: float, high: float) -> list[float]:
    if high <= low:
        return [low]
    power = 10 ** math.floor(math.log10((high - low) / 4))
    step = next(power * each for each in (1, 2, 5, 10) if (high - low) / (power * each) <= 7)
    return [step * i for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _grid(ticks: list[float], x: Scale, height: float) -> list[str]:
    lines = [f'<line x1="{x(t):.1f}" x2="{x(t):.1f}" y2="{height}" class="rule"/>' for t in ticks]
    return lines + [_label(x(t), height + 10, f"{t:g}", style="faint") for t in ticks]


def _squash(value: float) -> float:
    return value if abs(value) <= 1 else math.copysign(1 + math.log10(abs(value)), value)


def features(rows: list[dict[str, Any]]) -> str:
    reach = max(1.0, *(abs(value) for row in rows for value in row["seen"]))
    decades = math.ceil(math.log10(reach) - 1e-6)
    linear = _scale(-1 - decades, 1 + decades)

    def x(value: float) -> float:
        return min(max(linear(_squash(value)), LEFT), RIGHT)

    ticks = [sign * 10.0**power for sign in (-1, 1) for power in range(0, decades + 1, 1 + decades // 4)]
    parts = _grid([0, *ticks], x, len(rows) * ROW)
    for number, row in enumerate(rows):
        y, (least, low, median, high, most) = (number + 0.5) * ROW, row["seen"]
        declared = [
            x(end) if end is not None else edge
            for end, edge in zip(row["declared"], (LEFT, RIGHT), strict=True)
        ]
        parts += [
            f'<g class="{"warning" if row["flagged"] else "note"}">',
            _label(LEFT - 10, y, row["name"], "end"),
            _bar(declared[0], declared[1], y, 14, "rule", 0.6),
            _bar(x(least), x(most), y, 2),
            _bar(x(low), x(high), y, 8, opacity=0.7),
            _bar(x(median) - 1, x(median) + 1, y, 14),
            _label(RIGHT + 10, y, f"{least:.3g} to {most:.3g}", "start", "faint"),
            "</g>",
        ]
    return _svg(len(rows) * ROW + 22, parts)


def rewards(histogram: dict[str, Any]) -> str:
    counts, edges, height = histogram["counts"], histogram["edges"], 130
    x = _scale(edges[0], edges[-1], 70, WIDTH - 30)
    decades = math.ceil(math.log10(max(counts) + 1))
    y = _scale(-0.3, decades, height, 8)
    single = len(counts) == 1
    parts = _grid([(edges[0] + edges[-1]) / 2] if single else _ticks(edges[0], edges[-1]), x, height)
    parts += [_label(60, y(power), f"{10**power:,}", "end", "faint") for power in range(decades + 1)]
    for number, count in enumerate(counts):
        if count:
            top, width = y(math.log10(count)), (WIDTH - 100) / 40
            left = WIDTH / 2 + 10 if single else 70 + number * width
            parts.append(_bar(left, left + width - 2, (top + height) / 2, height - top, opacity=0.8))
    return _svg(height + 22, parts)


def returns(totals: dict[str, list[float | None]]) -> str:
    rows = {name: known for name, values in totals.items() if (known := [v for v in values if v is not None])}
    everything = [0.0, *(value for values in rows.values() for value in values)]
    x = _scale(min(everything), max(everything))
    parts = _grid(_ticks(min(everything), max(everything)), x, len(rows) * ROW)
    for number, (name, values) in enumerate(rows.items()):
        y, mean = (number + 0.5) * ROW, sum(values) / len(values)
        parts += [
            f'<g class="{"good" if name == "best found" else "note"}">',
            _label(LEFT - 10, y, name, "end"),
            _bar(x(0), x(mean), y, 12, opacity=0.45),
            *(
                f'<circle cx="{x(value):.1f}" cy="{y}" r="2.5" class="mark"/>'
                for value in values
                if len(values) > 1
            ),
            _label(RIGHT + 10, y, f"{mean:.4g}", "start", "faint"),
            "</g>",
        ]
    return _svg(len(rows) * ROW + 22, parts)


def terms(sums: dict[str, float | None]) -> str:
    return returns({name: [value] for name, value in sums.items()})
