"""Compiled routines for the network attackers and nearest neighbours on a CPU, private to the audit.

Each does what some code in torch or SciPy does, and tests hold the two equal. Importing one of these modules
imports Numba and may compile, so callers import them only at need.
"""
