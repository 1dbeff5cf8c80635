"""Python's and NumPy's functions, written in the Python that compiles. Importing a file registers its own."""

from luban.compiler.library import (  # noqa: F401
    builtins,
    copying,
    dicts,
    distributions,
    frames,
    generators,
    hashing,
    heaps,
    iterators,
    maths,
    reductions,
    searching,
    sequences,
    sets,
    shapes,
    strings,
)
