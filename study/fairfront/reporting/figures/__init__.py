"""Figures for papers and notebooks. Its modules import matplotlib."""
