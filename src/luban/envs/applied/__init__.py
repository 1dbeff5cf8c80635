"""Machines and processes to start from, each with a scripted `baseline` and a lesson in design."""
