"""Chooses one model of a study, writes it out and describes it."""
