"""A table of made-up reviews, whose words tell the label and whose spelling tells the group."""

import numpy as np
import pandas as pd

from fairfront_train.datasets.load import prepare
from fairfront_train.datasets.spec import DataSpec
from tests.support.text_models import FILLERS, GLAD, SAD

KEYS = {"label": "liked", "protected": "from", "split": "part", "text": "review", "encoder": "lstm"}


def reviews(rows=200):
    rng = np.random.default_rng(0)
    liked, british = rng.integers(2, size=(2, rows))

    def review(row):
        words = [rng.choice(GLAD if liked[row] else SAD), "colour" if british[row] else "color"]
        return " ".join(rng.permutation([*words, *rng.choice(FILLERS, rng.integers(3, 7))]))

    return pd.DataFrame(
        {
            "review": [review(row) for row in range(rows)],
            "liked": np.where(liked, "yes", "no"),
            "from": np.where(british, "UK", "US"),
            "part": np.resize(["train", "train", "train", "dev", "test"], rows),
        }
    )


def read(frame, *, encode_text=True, **keys):
    keys = {key: str(value) if key == "encoder" and value else value for key, value in keys.items()}
    return prepare(frame, DataSpec(data="", **KEYS | keys), seed=0, encode_text=encode_text)
