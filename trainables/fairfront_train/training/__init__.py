"""Trains one network against its adversaries and penalties."""
