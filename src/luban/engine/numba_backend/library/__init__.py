"""Plain Python that is compiled in place of built-in and NumPy functions. It is never run as Python."""
