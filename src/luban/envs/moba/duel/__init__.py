"""The full 1v1, in layers: `rules`, then what a seat sees in `view`, then the scripted `bots`."""

from luban.envs.moba.duel.env import Duel

__all__ = ["Duel"]
