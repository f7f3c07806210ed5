"""Hyperparameter studies for adversarial fairness."""
