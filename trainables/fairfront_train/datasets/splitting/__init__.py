"""Assigns rows to train, dev and test."""
