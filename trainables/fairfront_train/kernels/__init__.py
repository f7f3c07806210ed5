"""Compiled routines for small networks and trees on a CPU, where libraries spend much time on overhead.

Each does for one model what some torch code does for a stack, or what LightGBM does, and tests hold the two
equal. Importing one of these modules imports Numba and may compile, so callers import them only at need.
"""
