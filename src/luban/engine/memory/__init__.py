"""How the copies lie in memory, and how Python reads and writes them."""
