"""Rewrites duel-observation.md from the declarations and, given `pictures`, each rung's picture."""

import inspect
import re
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import luban
from luban.envs.moba.duel import Duel, features, view

HERE = Path(__file__).parent
MOMENTS = {"Aim": 3, "AimLead": 8, "AimFlash": 13, "AimAmmo": 20, "LastHit": 14, "Kite": 30, "Tower": 70}
INTRODUCTION = """# Duel's observation

<!-- Written by generate.py. Edit the declarations in features.py, then run it. -->

A feature's index is the start of its block plus its offset. `env.feature_names` lists all 491 names.
A reading is clipped to its range and scaled to [-1, 1]; flags stay 0 or 1. Lengths are in metres.
"""


def meanings(cls):
    """The comment beside each field."""
    return dict(re.findall(r"^    (\w+): .*?  # (.*)$", inspect.getsource(cls), re.MULTILINE))


def struct_of(cls, name):
    annotation = inspect.get_annotations(cls)[name]
    item = getattr(annotation, "__args__", [annotation])[0]
    return item if issubclass(item, luban.Struct) else None


def observation_page():
    env = luban.make_games("luban/Duel-v0", compiled=False)
    blocks, tables = {}, {}
    for index, (path, (low, high, scaled)) in enumerate(
        zip(env.feature_names, env.sensor_ranges, strict=True)
    ):
        owner, parts = view.Observed, path.split(".")
        for depth, part in enumerate(parts[:-1], start=1):
            field = part.partition("[")[0]
            meaning, owner = meanings(owner)[field], struct_of(owner, field)
            block = blocks.setdefault(
                ".".join(parts[:depth]), {"first": index, "meaning": meaning, "cls": owner}
            )
            block["last"] = index
        field, offset = parts[-1].partition("[")[0], index - block["first"]
        row = tables.setdefault(owner, {}).setdefault(
            field, [set(), f"{low:g} to {high:g}" if scaled else "flag"]
        )
        row[0].add(offset)

    lines = [INTRODUCTION, features.__doc__.split("\n\n")[1], "## Blocks\n"]
    lines += ["| Indices | Block | Layout | Holds |", "|---|---|---|---|"]
    for path, block in blocks.items():
        meaning = block["meaning"] if not re.search(r"\[[1-9]\d*]$", path) else ""
        lines.append(f"| {block['first']}-{block['last']} | `{path}` | {block['cls'].__name__} | {meaning} |")
    for cls, rows in tables.items():
        lines += [f"\n## {cls.__name__}\n", "| Offset | Name | Range | Meaning |", "|---|---|---|---|"]
        for field, (offsets, span) in rows.items():
            where = "-".join(map(str, sorted({min(offsets), max(offsets)})))
            lines.append(f"| {where} | `{field}` | {span} | {meanings(cls)[field]} |")
    return "\n".join(lines) + "\n"


def draw_pictures():
    for name, steps in MOMENTS.items():
        env = luban.make(f"luban/{name}-v0", render_mode="rgb_array", compiled=False)
        env.reset(seed=0)
        for _ in range(steps):
            env.step(env.suggest("expert"))
        picture = Image.fromarray(env.render()).quantize(64, Image.Quantize.FASTOCTREE)
        stem = "-".join(re.findall("[A-Z][a-z]+", name)).lower()
        picture.save(HERE.parent / "images" / f"{stem}.png", optimize=True)


def film_duel(seed=0):
    """`champion` in blue against `hard`: the ten seconds before its first kill, then the game's last five."""
    games, champion = luban.make_games(Duel, render_mode="rgb_array"), luban.load(Duel.trained["champion"])
    champion.rng = np.random.default_rng(seed)
    (observations, info), moments, kills, ended = games.reset(seed=seed), [], [], False
    while not ended:
        actions = games.suggest("hard")
        actions[0, 0] = champion(observations[0, 0], info["action_mask"][0, 0])
        observations, _, terminated, truncated, info = games.step(actions)
        moments.append(games.snapshot())
        kills.append(games.get("kills")[0, 0])
        ended = terminated[0] or truncated[0]
    kill, frames = kills.index(1), []
    for moment in moments[max(kill - 100, 0) : kill + 12] + moments[-50:]:
        games.restore(moment)
        frames.append(Image.fromarray(games.render()))
    # One palette for all frames, so that the file holds only what changes.
    sheet = Image.fromarray(np.vstack(frames[::8] + frames[-1:]))
    palette = sheet.quantize(64, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [70] * len(rest) + [1500]
    first.save(
        HERE.parent / "images" / "duel.gif", save_all=True, append_images=rest, duration=durations, loop=0
    )


if __name__ == "__main__":
    (HERE / "duel-observation.md").write_text(observation_page(), encoding="utf-8")
    if "pictures" in sys.argv:
        draw_pictures()
        film_duel()
