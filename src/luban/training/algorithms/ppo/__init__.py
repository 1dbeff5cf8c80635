"""Proximal policy optimisation: its rollouts, its loss and its learner."""
