"""Reads the label, the protected attribute, the split and the person of each row."""
