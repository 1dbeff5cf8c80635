"""Each module registers the handlers for one kind of value."""

from luban.engine.compiler.operations import arrays, maths, numbers, records, sequences

__all__ = ["arrays", "maths", "numbers", "records", "sequences"]
