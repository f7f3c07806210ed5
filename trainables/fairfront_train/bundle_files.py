"""The files of an exported model. Light to import."""

FORMAT = 2
WEIGHTS = "model.safetensors"
DESCRIPTION = "model.json"
TREES = "trees-{fold}.json.gz"
"""One fold of the boosted trees, for a model that reads them."""
ENCODER = "encoder"
"""The folder of a Hugging Face model's files."""
