"""What Python's operators and built-in types do, as far as that must be written in LLVM IR."""
