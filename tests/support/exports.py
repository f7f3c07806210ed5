"""Exported models of any data and settings, trained in a moment and with no audit."""

from dataclasses import asdict, replace
from hashlib import sha256
from json import dumps

import numpy as np

from fairfront.exporting.mlflow_model import mlmodel
from fairfront_train import trial
from fairfront_train.baselines.crossfit import CrossFitted, fit_fold
from fairfront_train.datasets.estimates import FOLDS
from fairfront_train.models.storage import network_bytes
from fairfront_train.serving.files import DESCRIPTION, FORMAT, TREES, WEIGHTS
from fairfront_train.settings import TrainSettings
from tests.support import small

BRIEF = {"width": 4, "hidden": 16, "capacity": 8, "epochs": 2, "min_epoch_steps": 8, "lr": 0.02}


def applicants(rows=600, seed=0):
    """The small table, with an integer, a category of integers, and missing values."""
    rng, frame = np.random.default_rng(seed + 1), small.table(rows, seed).drop(columns="part")
    return frame.assign(
        years=rng.integers(0, 40, rows),
        grade=rng.integers(1, 4, rows),
        height=frame["height"].mask(rng.random(rows) < 0.1),
        town=frame["town"].mask(rng.random(rows) < 0.1),
    )


def write_model(folder, loaded, **settings):
    settings, dataset, trees = TrainSettings(**BRIEF | settings), loaded.dataset, []
    if settings.table_encoder == "trees":
        folds = [fit_fold(dataset, fold, 0) for fold in range(FOLDS)]
        dataset = CrossFitted.from_folds([estimates for _, estimates in folds]).as_inputs(dataset)
        trees = [fold.to_bytes() for fold, _ in folds]
    network, _ = trial.train(
        replace(dataset, test=None), settings, seed=0, device="cpu", checkpoint=None, save_checkpoint=len
    )
    weights, preprocessor = network_bytes(network), loaded.preprocessor.to_json()
    description = {
        "format": FORMAT,
        "weights_sha256": sha256(weights).hexdigest(),
        "trees_sha256": [sha256(fold).hexdigest() for fold in trees],
        "schema": asdict(dataset.schema),
        "preprocessor": preprocessor,
    }
    folder.mkdir(exist_ok=True)
    (folder / WEIGHTS).write_bytes(weights)
    (folder / DESCRIPTION).write_text(dumps(description))
    (folder / "MLmodel").write_text(mlmodel(preprocessor, dataset.schema.classes, "3.12"))
    for fold, content in enumerate(trees):
        (folder / TREES.format(fold=fold)).write_bytes(content)
    return folder
