"""Writes LLVM IR for values, branches and memory."""
