"""Compiles the glue and the rules with `luban.compiler`, whose local values may be any objects."""
