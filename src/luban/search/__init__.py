"""Chooses actions by trying them in spare copies of the env, which never show it the true future."""
