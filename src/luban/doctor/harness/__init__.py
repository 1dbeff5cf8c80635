"""Plays an env for the probes, and records and checks every call."""
