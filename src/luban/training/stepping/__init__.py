"""Steps a batch of envs or games for a learner."""
