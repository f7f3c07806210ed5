"""The steps that turn a trained network into the model that is scored and shipped."""

import torch

from fairfront_train.datasets.dataset import Dataset, Split
from fairfront_train.methods.base import Context
from fairfront_train.models.network import Network
from fairfront_train.settings import TrainSettings
from fairfront_train.training.batches import Batch
from fairfront_train.training.erasure import erase


def finish(network: Network, settings: TrainSettings, dataset: Dataset, train: Batch, dev: Batch) -> None:
    """Normalise, erase, decide, cut into cells and calibrate. The caller seeds torch for the eraser."""
    network.fit_normalizer(train.features, settings.normalization)
    if network.eraser is not None and (eraser := settings.chosen_eraser):
        classes, groups = len(dataset.schema.classes), len(dataset.schema.groups)
        context = Context(train.adversary_weights, classes, groups, settings.adversary_sees_label)
        erase(network, eraser, train, context)
    decision, positive = dataset.decision, dataset.schema.positive or 0
    threshold = None if decision is None else decision.threshold
    if settings.calibrate and threshold is not None:
        network.fit_calibrator(dev.features, dev.labels, _weights(dataset.dev))
    if decision is not None:
        network.fit_decision(dev.features, dataset.dev.weights, decision, positive)
    if settings.levels:
        network.fit_quantizer(train.features, settings.levels, _weights(dataset.train))
    if settings.calibrate and (settings.levels or threshold is None):
        network.fit_calibrator(dev.features, dev.labels, _weights(dataset.dev))
    if settings.levels and threshold is not None:
        network.decide_cells(threshold, positive)


def _weights(split: Split) -> torch.Tensor | None:
    return None if split.weights is None else torch.tensor(split.weights)
