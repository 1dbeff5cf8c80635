"""Runs an examination in a child process, which may hang or die."""
