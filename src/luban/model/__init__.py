"""Declarations: `Env`, its fields and actions, and the random stream."""
