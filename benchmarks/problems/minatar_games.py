"""Registers the unmodified MinAtar games, which the package leaves to its caller."""

from minatar.gym import register_envs

register_envs()
