"""Runs an ordinary env, unmodified, as a batch of compiled copies."""
