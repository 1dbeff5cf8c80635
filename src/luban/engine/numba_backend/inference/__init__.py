"""Gives each value a type, and refuses what would differ from Python."""
