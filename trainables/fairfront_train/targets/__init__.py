"""The kinds of target that a model can learn. Importing this does not import torch."""

from fairfront_train.targets.base import Target
from fairfront_train.targets.classes import Classes

TARGETS: dict[str, Target] = {Classes.name: Classes()}
"""The keys are the names that stored studies and models hold."""
