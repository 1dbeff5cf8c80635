"""Experiments on an env. Each plays it in its own way and tells the lab what it saw."""
