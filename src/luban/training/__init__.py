"""Algorithms, networks, self-play and run folders. Only the learners import JAX."""
