"""Runs a study: the driver hands jobs to an executor, whose workers carry them out."""
