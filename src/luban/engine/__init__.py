"""Memory layout, compiling, the cache, and the batch."""
