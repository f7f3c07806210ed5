"""What is tried on a model outside a trial: the papers' own measurements, and a dry run of a user's code."""
