"""How objects lie in a copy's memory, and how they pass to and from Python."""
