"""Whole jobs built from the layers below: bench, compare, list, play."""
