"""A policy: what it sees, its network, how it picks an action, and its export."""
