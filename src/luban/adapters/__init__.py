"""Thin views of the engine for other libraries, and the way in for outside envs."""
