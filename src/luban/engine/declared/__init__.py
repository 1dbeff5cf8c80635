"""Turns a `luban.Env` class into a record, columns and glue."""
