"""The learning algorithms. Only these import JAX."""
