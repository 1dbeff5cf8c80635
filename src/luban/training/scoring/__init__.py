"""Measures a policy, during training and after it."""
