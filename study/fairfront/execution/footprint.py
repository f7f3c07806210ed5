"""Estimates the memory that training one model takes, without torch.

It counts only what must be held at once, so it errs low. A test holds it to real networks.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from fairfront_train.datasets.dataset import Dataset

_FLOAT_BYTES = 4
_SCORED_ROWS = 2048
_BYTES_A_ROW, _COPIES_OF_H = 64, 3


@dataclass(frozen=True)
class Footprint:
    """In bytes."""

    weights: int
    optimizer: int
    activations: int
    """Those of one batch, which are kept for the backward pass."""
    scoring: int
    """Those of the dev rows that are scored together."""
    products: int = 0
    """Not bytes, but the multiplications of one batch's forward pass."""

    def peak(self, *, on_gpu: bool = False) -> int:
        """Of the machine's own memory. A checkpoint holds the state again as a copy, and again as bytes."""
        state = self.weights + self.optimizer
        if on_gpu:
            return 2 * state
        gradients = self.weights
        return state + max(gradients + self.activations, self.scoring, 2 * state)


def footprint(settings: Mapping[str, Any], dataset: Dataset) -> Footprint:
    """`settings` has a value for every training setting."""
    if settings["model"] != "trained":
        return Footprint(0, 0, 0, 0)
    classes, groups, k = len(dataset.schema.classes), len(dataset.schema.groups), settings["k"]
    inputs, text_weights = _first_stage(settings, dataset)
    layers = settings["layers"]
    encoder = [inputs, *[settings["hidden"]] * (layers - 1), *[settings["width"]] * bool(layers)]
    head = [encoder[-1], *[settings["head_hidden"]] * bool(settings["head_hidden"]), classes]
    seen = encoder[-1] + classes * settings["adversary_sees_label"]
    adversary = [seen, *[settings["capacity"]] * settings["adversary_layers"], groups]

    weights = text_weights + _dense(encoder) + _dense(head) + k * _dense(adversary)
    rows = _batch_rows(settings, dataset)
    activations = rows * (sum(encoder) + sum(head[1:]) + k * sum(adversary[1:]) + k * seen * (k > 1))
    if settings["precision"] == "bf16":
        activations //= 2
    activations += _gram_values(settings, rows)
    widest = max(sum(sorted(encoder[1:])[-2:]), k * sum(sorted(adversary[1:])[-2:]))
    moments = 2 if settings["optimizer"] == "adamw" else 1
    counts = weights, moments * weights, activations, min(len(dataset.dev), _SCORED_ROWS) * widest
    return Footprint(*[_FLOAT_BYTES * count for count in counts] + [weights * rows])


def _dense(sizes: list[int]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


def _first_stage(settings: Mapping[str, Any], dataset: Dataset) -> tuple[int, int]:
    """The number of the dense layers' inputs, and of the weights that come before them."""
    inputs, text = dataset.train.features.shape[1], dataset.text
    if text is not None:
        inputs -= text.columns
        if model := text.pretrained:
            # Under LoRA these weights are shared, and have no moments.
            return inputs + model.width, (not model.lora) * sum(
                array.size for array in model.weights.values()
            )
        state = settings["hidden"] if settings["layers"] or inputs else settings["width"]
        embedding = settings["embedding"]
        return inputs + state, text.vocabulary * embedding + 4 * state * (embedding + state + 2)
    if settings["table_encoder"] == "trees":
        return 2 * len(dataset.schema.classes) * (len(dataset.schema.groups) + 1), 0
    if settings["table_encoder"] == "bins" and dataset.table and (numbers := len(dataset.table.numbers)):
        return inputs + numbers * min(max(2048 // numbers, 1), 31), 0
    return inputs, 0


def _batch_rows(settings: Mapping[str, Any], dataset: Dataset) -> int:
    count, size = len(dataset.train), settings["batch_size"]
    if dataset.text is not None:
        size = min(size, max(count // settings["min_epoch_steps"], 32))
    if settings["normalization"] == "whiten":
        size = max(size, 4 * settings["width"])
    return math.ceil(count / math.ceil(count / size))


def _gram_values(settings: Mapping[str, Any], rows: int) -> int:
    """The difference loss's matrices."""
    k, units = settings["k"], settings["capacity"]
    if k < 2 or not settings["lambda_diff"]:
        return 0
    if settings["difference_form"] == "normalized":
        return 2 * k * units**2 + k * units * rows
    return 2 * k * rows**2 if rows <= k * units else (k * units) ** 2


def share_of_pack(settings: Mapping[str, Any], dataset: Dataset) -> int:
    """The bytes that a trial adds to a pack: its training, its order and targets of the rows, and their h."""
    units = settings["width"] if settings["layers"] else dataset.train.features.shape[1]
    rows = sum(len(split) for split in (dataset.train, dataset.dev, dataset.test) if split is not None)
    return footprint(settings, dataset).peak() + rows * (_BYTES_A_ROW + _COPIES_OF_H * _FLOAT_BYTES * units)
