"""Looks inside an env: its attributes, its source and what its instances share."""
