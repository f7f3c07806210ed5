"""The files of an exported model. Light to import."""

FORMAT = 1
WEIGHTS = "model.safetensors"
DESCRIPTION = "model.json"
ENCODER = "encoder"
"""The folder of a Hugging Face model's files."""
