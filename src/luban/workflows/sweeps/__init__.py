"""Trains over a grid of seeds, options and settings, on this machine or a Ray cluster."""
