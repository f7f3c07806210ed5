"""Turns a column of text into token ids, or into the vectors of a frozen model."""
