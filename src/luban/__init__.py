"""Luban: a workshop for custom reinforcement-learning environments."""
