"""What every tool needs to know about the spaces of any env."""
