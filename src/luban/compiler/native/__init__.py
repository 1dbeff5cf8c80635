"""Machine code: the processor that it is for, keeping it on disk, and loading it."""
