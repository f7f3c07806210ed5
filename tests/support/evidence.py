"""A classifier's evidence, from plain arrays."""

import numpy as np

from fairfront_train.datasets.dataset import Schema, Split
from fairfront_train.targets import TARGETS


def evidence_of(labels, logits, groups, group_names, weights, *, positive=None, decisions=None, classes=None):
    """`group_names` may be their number."""
    names = [f"g{code}" for code in range(group_names)] if isinstance(group_names, int) else group_names
    classes = classes or [f"c{code}" for code in range(logits.shape[1])]
    schema = Schema("y", classes, positive, {"group": names}, names)
    split = Split(logits[:, :0], labels, groups, groups[:, None], None, np.arange(len(labels)))
    decisions = logits.argmax(1) if decisions is None else decisions
    return TARGETS["classes"].evidence(schema, split, logits, decisions, weights)
