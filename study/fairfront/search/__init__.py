"""Decides what to run next: the samplers, pruning and the schedule. It knows nothing of Ray."""
