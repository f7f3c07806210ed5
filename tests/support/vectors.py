"""Vectors whose groups differ in mean and in spread, beside a topic that is worth keeping."""

import numpy as np
import pandas as pd

from fairfront_train.datasets.dataset import UNLABELLED, Dataset, Schema, Split

WIDTH = 24
KEYS = {"task": "encoder", "label": "", "protected": "group", "objectives": [], "probes": ["Topic name"]}


def vectors(rows=2400, groups=2, seed=0):
    rng = np.random.default_rng(seed)
    group, topic, x = (
        rng.integers(groups, size=rows),
        rng.integers(2, size=rows),
        rng.normal(size=(rows, WIDTH)),
    )
    x[:, 0] += 2.5 * (group == 1) - 2.5 * (group == 2)
    x[:, 1] *= 1 + 1.5 * (group == 1)
    x[:, 2] += 3 * topic
    x[:, 3:] *= 1.5
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(WIDTH, WIDTH)))[0]
    return (x @ turn * 0.01 + 5).astype(np.float32), group, topic


def dataset_of(x, groups, topics):
    def split(rows):
        own = groups[rows]
        return Split(x[rows], 0 * own, own, own[:, None], None, rows, probes=topics[rows, None])

    names = list("abcd")[: groups.max() + 1]
    schema = Schema("", ["rows"], None, {"s": names}, names, UNLABELLED, probes=["topic"], measures_kept=True)
    return Dataset(schema, *map(split, np.split(np.arange(len(x)), [len(x) // 2, len(x) * 3 // 4])))


def table(rows=2400, groups=2):
    x, group, topic = vectors(rows, groups)
    part = np.array(["train", "train", "dev", "test"])[np.arange(rows) % 4]
    named = {"group": np.array(["a", "b", "c"])[group], "Topic name": topic, "part": part}
    return pd.DataFrame(x).add_prefix("e").assign(**named)
