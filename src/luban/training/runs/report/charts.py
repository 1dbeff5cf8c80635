"""Charts that need no script. Their labels are HTML, so they stay readable at any width."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from luban.training.runs.display import brief
from luban.training.runs.verdict import number

MOST_POINTS = 400
COLOURS = 8  # as many as the stylesheet has


def lines(
    title: str, series: Mapping[str, tuple[Any, Any]], across: str, levels: Mapping[str, float] | None = None
) -> str:
    """`series` gives the x and y of each line, and `levels` are dashed lines."""
    series = {name: (np.asarray(x, float), np.asarray(y, float)) for name, (x, y) in series.items() if len(x)}
    values = np.concatenate([[], *(y[np.isfinite(y)] for _, y in series.values())])
    if not len(values):
        return ""
    low, high = values.min(), values.max()
    reach = 2 * (high - low) or math.inf  # a level further off would flatten the lines
    levels = {name: level for name, level in (levels or {}).items() if low - reach <= level <= high + reach}
    ticks = _ticks(min([low, *levels.values()]), max([high, *levels.values()]))
    end = max(x.max() for x, _ in series.values()) or 1

    def height(y: Any) -> Any:
        return 100 * (ticks[-1] - y) / (ticks[-1] - ticks[0])

    marks = [f'<path class="grid" d="M0 {height(tick):.2f}H100"/>' for tick in ticks]
    for index, (x, y) in enumerate(series.values()):
        kept = np.unique(np.linspace(0, len(x) - 1, MOST_POINTS).astype(int))
        points = [
            f"{100 * a / end:.2f} {height(b):.2f}"
            for a, b in zip(x[kept], y[kept], strict=True)
            if math.isfinite(b)
        ]
        marks.append(f'<path class="c{index % COLOURS}" d="M{"L".join(points)}h0"/>')
    names = [*series, *levels]
    for index, level in enumerate(levels.values(), len(series)):
        marks.append(f'<path class="c{index % COLOURS} level" d="M0 {height(level):.2f}H100"/>')
    legend = "".join(
        f'<span><i class="c{index % COLOURS}{" level" * (index >= len(series))}"></i>{escape(name)}</span>'
        for index, name in enumerate(names)
    )
    return (
        f'<figure><figcaption>{escape(title)}</figcaption><div class="plot">'
        f'<div class="y">{"".join(f"<span>{number(tick)}</span>" for tick in ticks[::-1])}</div>'
        f'<svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="{escape(title)}">'
        f'{"".join(marks)}</svg><div class="x"><span>0</span><span>{escape(across)}</span>'
        f'<span>{brief(end)}</span></div></div><div class="legend">{legend}</div></figure>'
    )


def bars(shares: Sequence[tuple[str, float]]) -> str:
    most = max((share for _, share in shares), default=0) or 1
    rows = "".join(
        f'<span>{escape(name)}</span><div><b style="width:{100 * share / most:.1f}%"></b></div>'
        f"<em>{share:.1%}</em>"
        for name, share in shares
    )
    return f'<div class="bars">{rows}</div>'


def _ticks(low: float, high: float) -> list[float]:
    if high - low <= 1e-9 * max(abs(low), abs(high)):
        low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
    power = 10.0 ** math.floor(math.log10((high - low) / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= 4)
    return [step * index for index in range(math.floor(low / step), math.ceil(high / step) + 1)]
