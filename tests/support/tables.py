"""Small tables, and short ways to load them."""

import numpy as np
import pandas as pd

from fairfront_train.datasets.load import load_data, prepare
from fairfront_train.datasets.spec import DataSpec


def people(rows=120, seed=0, **columns):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": random.integers(18, 70, rows),
            "pay": (random.random(rows) * 90_000).round(2),
            "job": random.choice(["clerk", "nurse", "pilot"], rows),
            "sex": np.resize(["Female", "Male"], rows),
            "hired": np.resize(["no", "no", "yes", "yes"], rows),
        }
    ).assign(**columns)


def cycle(*values, rows=120):
    return [values[row % len(values)] for row in range(rows)]


def spec_for(data, **keys):
    data = {name: str(path) for name, path in data.items()} if isinstance(data, dict) else str(data)
    return DataSpec(**({"data": data, "label": "hired", "protected": "sex"} | keys))


def load(data, seed=0, **keys):
    return load_data(spec_for(data, **keys), seed=seed)


def load_frame(frame, seed=0, **keys):
    return prepare(frame, spec_for("", **keys), seed=seed)


def write(path, content):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def warning(loaded, *parts):
    """The warnings that hold all these parts."""
    return [text for text in loaded.summary["warnings"] if all(part in text for part in parts)]


def assert_same_study(one, other):
    assert one.fingerprint == other.fingerprint
    for name in ("train", "dev", "test"):
        first, second = getattr(one.dataset, name), getattr(other.dataset, name)
        np.testing.assert_allclose(first.features, second.features, atol=1e-6)
        np.testing.assert_array_equal(first.labels, second.labels)
        np.testing.assert_array_equal(first.groups, second.groups)
