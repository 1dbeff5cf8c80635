"""Writes frames as a GIF."""

from collections.abc import Iterable
from os import PathLike

import numpy as np
from PIL import Image

from luban.errors import InputError

SHORTEST_FRAME_MS = 20  # browsers slow anything shorter down to 100 ms


def write_gif(frames: Iterable[np.ndarray], path: str | PathLike[str], fps: float = 30) -> None:
    """Write RGB frames as a looping GIF that plays at `fps`."""
    images = (Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE) for frame in frames)
    first = next(images, None)
    if first is None:
        raise InputError("there are no frames to write")
    duration = max(SHORTEST_FRAME_MS, round(1000 / fps))
    first.save(path, "GIF", save_all=True, append_images=images, duration=duration, loop=0, optimize=False)
