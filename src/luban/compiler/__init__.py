"""Compiles ordinary Python, starting from live objects. What it cannot prove, it leaves to Python."""
