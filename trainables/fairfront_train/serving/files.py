"""The files of an exported model. Light to import."""

FORMAT = 2
WEIGHTS = "model.safetensors"
DESCRIPTION = "model.json"
TREES = "trees-{fold}.json.gz"
"""One fold of the boosted trees, for a model that reads them."""
MODULE = "module.py"
"""A copy of the user's code that the weights hold, for reading before it is trusted."""
ENCODER = "encoder"
"""The folder of a Hugging Face model's files."""
