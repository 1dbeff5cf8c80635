"""Reads a function into Numba's IR, and rewrites what Numba could not type."""
