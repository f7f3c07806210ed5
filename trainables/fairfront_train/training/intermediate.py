"""Rough dev scores of a model still in training. They decide on pruning and are never reported."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from fairfront_train.datasets.dataset import UNKNOWN, Dataset
from fairfront_train.evidence.bootstrap import row_weights
from fairfront_train.models.network import Network
from fairfront_train.targets import target_of

_MOST_ATTACKED_ROWS = 4096
_MOST_DIRECTIONS = 64
_RANDOM_FEATURES = 128
_RIDGE = 1e-2


def intermediate_metrics(network: Network, dataset: Dataset) -> dict[str, float]:
    """Every metric that needs only predictions, and `leakage` as one closed-form attacker finds it."""
    dev, schema = dataset.dev, dataset.schema
    h, logits, decisions = network.outputs(dev.features)
    estimates = target_of(schema).evidence(schema, dev, logits, decisions, row_weights(dev)).estimates()
    known = np.flatnonzero(dev.groups != UNKNOWN)
    rows = known[:: math.ceil(len(known) / _MOST_ATTACKED_ROWS)]
    metrics = {name: estimate.value for name, estimate in estimates.items()}
    return metrics | {"leakage": rough_leakage(h[rows], dev.groups[rows])}


def rough_leakage(h: NDArray[np.float32], groups: NDArray[np.int64]) -> float:
    """The leave-one-out balanced accuracy of ridge regression on random features of h, or chance."""
    _, codes, counts = torch.tensor(groups).unique(return_inverse=True, return_counts=True)
    guesses = left_out_predictions(_features(torch.tensor(h)), codes, counts).argmax(1)
    recalls = torch.bincount(codes, (guesses == codes).double()) / counts
    return max(recalls.mean().item(), 1 / len(counts))


def left_out_predictions(x: torch.Tensor, codes: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
    """For each row, the groups' scores from a fit to the other rows in which all groups weigh the same."""
    weights = 1 / (len(counts) * counts[codes, None]).to(x.dtype)
    targets = functional.one_hot(codes).to(x.dtype) - 1 / len(counts)
    weighted = x * weights
    solved = x @ torch.linalg.inv(x.T @ weighted + _RIDGE * torch.eye(x.shape[1], dtype=x.dtype))
    leverage = (solved * weighted).sum(1, keepdim=True)
    return (solved @ (weighted.T @ targets) - leverage * targets) / (1 - leverage)


def _features(h: torch.Tensor) -> torch.Tensor:
    h = h - h.mean(0)
    variances, directions = torch.linalg.eigh((h.T @ h).double() / len(h))
    kept = torch.nonzero(variances > 1e-8 * variances[-1])[-_MOST_DIRECTIONS:, 0]
    white = h @ (directions[:, kept] / variances[kept].sqrt()).float()
    # Every model meets the same features, so that their luck is no part of the ranking.
    generator = torch.Generator().manual_seed(0)
    mixing = torch.randn(len(kept), _RANDOM_FEATURES, generator=generator) / math.sqrt(max(len(kept), 1))
    bends = (white @ mixing + torch.randn(_RANDOM_FEATURES, generator=generator)).relu()
    return torch.cat([torch.ones(len(h), 1), white, bends], 1)
