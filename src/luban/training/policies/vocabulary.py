"""What a policy learns of an observation's values before it trains: its texts, and its kinds of tile."""

from collections import Counter
from dataclasses import replace

import numpy as np

from luban.spaces.leaves import Leaf
from luban.spaces.text import pieces_of
from luban.training.policies import features

MOST_TEXTS = 64  # with more, a text is read word by word
MOST_CUES = 512
MOST_CELLS = 4096  # numbers in a grid that may be of tiles


def is_open(leaf: Leaf) -> bool:
    """Whether the space leaves unsaid how to read the leaf, as when a grid of tiles is declared an image."""
    is_wide = features.is_grid(leaf) and "int" in leaf.dtype and features.tile_kinds(leaf) is None
    return leaf.text or (is_wide and min(leaf.low) == 0 and max(leaf.high) > 2 and leaf.size <= MOST_CELLS)


def learnt_from(leaf: Leaf, seen: np.ndarray) -> Leaf:
    """`seen` holds the leaf's texts or arrays."""
    if not leaf.text:
        top = int(np.max(seen))
        return replace(leaf, kinds=top + 1) if 2 <= top < features.MOST_TILE_KINDS else leaf
    texts = Counter(map(str, seen))
    if len(texts) <= MOST_TEXTS:
        return replace(leaf, cues=tuple((0, text) for text in sorted(texts)))
    words = Counter(cue for text in texts for cue in list(enumerate(pieces_of(text)))[1:])
    varying = [cue for cue, count in words.most_common() if count < len(texts)]
    return replace(leaf, cues=tuple(sorted(varying[:MOST_CUES])) or ((0, min(texts)),))
