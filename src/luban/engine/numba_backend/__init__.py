"""Turns the glue and an author's rules into machine code, through Numba's front end and LLVM."""
