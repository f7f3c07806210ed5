"""Compiled routines for small networks and the audit on a CPU, where libraries spend much time on overhead.

Each does for one model what some torch code does for a stack, or what a library does, and tests hold the two
equal. Importing one of these modules imports Numba and may compile, so callers import them only at need.
"""
