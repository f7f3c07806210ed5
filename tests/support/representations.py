"""Small data sets whose leakage is known."""

import numpy as np

from fairfront_train.audit.audit import Encoded
from fairfront_train.audit.scoring import score_model
from fairfront_train.datasets.dataset import Schema, Split


def schema_of(groups=2, classes=2):
    names = [f"g{i}" for i in range(groups)]
    return Schema(
        "label", [f"c{i}" for i in range(classes)], 1 if classes == 2 else None, {"a": names}, names
    )


def split_of(x, labels, groups, persons=None, attributes=None):
    attributes = groups[:, None] if attributes is None else attributes
    return Split(x.astype(np.float32), labels, groups, attributes, persons, np.arange(len(labels)))


def encoded(rng, h, groups, labels=None, classes=2, **more):
    """With logits that know the label and nothing else, and two adversaries that guess."""
    labels = rng.integers(classes, size=len(h)) if labels is None else labels
    logits = (np.eye(classes)[labels] + rng.normal(size=(len(h), classes))).astype(np.float32)
    split = split_of(h, labels, groups, **more)
    return Encoded(split, split.features, logits, rng.integers(2, size=(2, len(h))))


def planted(plant, rows=(2000, 1000), shares=(0.5, 0.5), width=8, seed=0, classes=2):
    """Splits whose h is `plant(noise, groups)`."""
    rng = np.random.default_rng(seed)
    splits = []
    for count in rows:
        groups = rng.choice(len(shares), count, p=shares)
        splits.append(encoded(rng, plant(rng.normal(size=(count, width)), groups), groups, classes=classes))
    return splits


def score(train, dev, test=None, suite="quick", schema=None, seed=0):
    return score_model(schema or schema_of(), train, dev, test, suite=suite, seed=seed, device="cpu")
