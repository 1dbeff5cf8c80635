"""Turns typed functions into LLVM IR."""
