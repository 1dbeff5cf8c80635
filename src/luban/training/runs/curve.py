"""Draws a run's learning curve. As a program, it waits for the run's folder on standard input."""

import io
import os
import sys
from pathlib import Path
from typing import Any

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from luban.training.runs.metrics import read_metrics
from luban.training.storage import read_json, write_atomically

PANELS = {
    "reward/": "Reward terms, an episode",
    "eval/versus/": "Share of points against each bot",
    "eval/rating": "Elo rating",
}


def draw_curve(folder: Path) -> None:
    rows, summary = read_metrics(folder), read_json(folder / "summary.json")
    columns = list(dict.fromkeys(name for row in rows for name in row))

    def plot(axes: Any, column: str, label: str, **style: Any) -> None:
        if points := [(row["steps"], row[column]) for row in rows if column in row]:
            marker = "o" if column.startswith("eval/") or len(points) == 1 else None
            axes.plot(*zip(*points, strict=True), label=_plain(label), marker=marker, markersize=3, **style)

    panels = {"return": "Return"} | ({"success": "Success rate"} if "success" in columns else {})
    panels |= {start: title for start, title in PANELS.items() if any(c.startswith(start) for c in columns)}
    height = 2.5 * len(panels) + 0.9
    figure = Figure((8.5, height))
    figure.subplots_adjust(0.09, 0.55 / height, 0.78, 1 - 0.65 / height, hspace=0.25)
    figure.suptitle(_plain(summary["target"].rpartition(os.sep)[2]), y=1 - 0.1 / height, fontweight="bold")
    for axes, (start, title) in zip(
        figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0], panels.items(), strict=True
    ):
        if start in PANELS:
            for index, column in enumerate(c for c in columns if c.startswith(start)):
                plot(
                    axes,
                    column,
                    column.removeprefix(start) or "policy",
                    linestyle=["-", "--", ":"][index // 10 % 3],
                )
        else:
            plot(axes, start, "training", alpha=0.7)
            plot(axes, f"eval/{start}", "evaluation")
        levels = {}
        if start == "return":
            checked = (
                summary["periods"]["validation"]["against"] if "periods" in summary else summary["baselines"]
            )
            levels = {name: result["return_mean"] for name, result in checked.items()}
            # A baseline far below the curve would flatten it.
            low, high = axes.get_ylim()
            levels = {name: level for name, level in levels.items() if level > low - 2 * (high - low)}
            levels |= {} if summary["threshold"] is None else {"solved": summary["threshold"]}
        elif start in ("success", "eval/versus/"):
            axes.set_ylim(-0.03, 1.03)
        elif start == "eval/rating":
            levels = {name: rating for name, rating in summary["ratings"].items() if name != "policy"}
        for index, (name, level) in enumerate(levels.items()):
            axes.axhline(level, label=_plain(name), color=f"C{index + 2}", linestyle="--", linewidth=1)
        axes.set_title(title, loc="left", fontsize=10)
        axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=8)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("steps")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    FigureCanvasAgg(figure).print_png(image := io.BytesIO())
    write_atomically(folder / "curve.png", image.getvalue())


def _plain(text: str) -> str:
    return text.replace("$", r"\$")  # Matplotlib would read it as a formula


if __name__ == "__main__":
    typed = b""
    while not typed.endswith(b"\0") and (more := os.read(sys.stdin.fileno(), 4096)):
        typed += more
    if typed:
        draw_curve(Path(os.fsdecode(typed[:-1])))
