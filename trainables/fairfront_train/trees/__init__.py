"""Boosted trees for tables: a frozen encoder, a teacher, and the models that a study must beat."""
