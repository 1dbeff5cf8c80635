"""Walks the syntax of Python functions, with kinds in the place of values."""
