"""The papers' corpora, and the tasks that they derive from tweets."""
