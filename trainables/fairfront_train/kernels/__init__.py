"""Compiled routines for small networks on a CPU, where torch spends most of its time between the products.

Each does for one model what some torch code does for a stack, and tests hold the two equal. Importing one of
these modules imports Numba and may compile, so callers import them only when they train on a CPU.
"""
