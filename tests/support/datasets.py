"""Small data in which the label and the group are related, and both show in the inputs."""

import io

import numpy as np
import torch

from fairfront_train.datasets.dataset import UNKNOWN, Dataset, Schema, Split
from fairfront_train.methods.base import Context
from fairfront_train.settings import TrainSettings
from fairfront_train.training.batches import Batch, load_rows
from fairfront_train.training.member import Member, Purpose
from fairfront_train.training.pack import Pack
from fairfront_train.training.step import Stepper

SMALL = {"hidden": 16, "width": 8, "capacity": 12, "epochs": 3, "batch_size": 100, "min_epoch_steps": 1}
EVERYTHING = SMALL | {
    "k": 3,
    "lambda_diff": 0.5,
    "lambda_mmd": 1.0,
    "normalization": "whiten",
    "adversary_sees_label": True,
    "adversary_steps": 2,
    "reweight": "independence",
    "warmup": 0.3,
    "dropout": 0.1,
    "input_dropout": 0.1,
    "rounding": 0.25,
    "eraser": "leace",
}
ELAZAR = {
    "k": 3,
    "schedule": "joint",
    "optimizer": "momentum",
    "lr": 0.01,
    "head_hidden": 5,
    "adversary_reduction": "sum",
    "adversary_activation": "tanh",
}


def make_split(rng, rows, classes, groups, unknown, skew):
    labels = rng.integers(classes, size=rows)
    group = np.where(rng.random(rows) < skew, labels % groups, rng.integers(groups, size=rows))
    features = rng.normal(size=(rows, classes + groups + 4)).astype(np.float32)
    features[np.arange(rows), labels] += 2
    features[np.arange(rows), classes + group] += 2
    group[rng.random(rows) < unknown] = UNKNOWN
    for array in (features, labels, group):
        array.flags.writeable = False
    return Split(features, labels, group, group[:, None], None, np.arange(rows))


def make_dataset(rows=400, *, classes=2, groups=2, unknown=0.0, skew=0.3, dev_rows=400):
    rng = np.random.default_rng(0)
    names = [f"g{group}" for group in range(groups)]
    schema = Schema("y", [str(c) for c in range(classes)], 1 if classes == 2 else None, {"g": names}, names)
    train, dev = (make_split(rng, count, classes, groups, unknown, skew) for count in (rows, dev_rows))
    return Dataset(schema, train, dev, None)


class Trainer(Member):
    """A trial in a pack of its own."""

    def run_epoch(self):
        for error in Pack([self]).run_epoch().values():
            raise error
        return {name: curve[-1] for name, curve in self.curves.items()}


def start(dataset, settings, *, seed=0, device="cpu"):
    return Trainer(dataset, TrainSettings(**settings), seed=seed, device=device)


def finish(trainer):
    while not trainer.finished:
        trainer.run_epoch()
    return trainer


def first_step(members):
    """A stepper, and its arguments for a batch of all the train rows."""
    stepper, first = Stepper(members), members[0]
    stepper.penalties.seed([member.seed(0, Purpose.NOISE) for member in members])
    stepper.network.train()
    rows = [load_rows(first.dataset.train, member.settings.reweight, first.device) for member in members]
    rows = [own._replace(features=torch.arange(len(own.labels), device=first.device)) for own in rows]
    return stepper, Batch(*map(torch.stack, zip(*rows, strict=True))), stepper.rates(0, [0.3])[0]


def fit_eraser(eraser, h, groups, weights):
    """The eraser's map, fitted on rows that all have one label."""
    context = Context(weights, class_count=1, group_count=int(groups.max()) + 1, within_label=False)
    return eraser.fit(h, torch.zeros_like(groups), groups, context)


def reloaded(state):
    """The state after a trip through a checkpoint file."""
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file, weights_only=True, map_location="cpu")
