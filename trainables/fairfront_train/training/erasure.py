"""Applying an eraser to a trained network."""

import torch
from torch import Tensor, nn

from fairfront_train.models.network import Network
from fairfront_train.models.normalization import Affine
from fairfront_train.settings.methods.base import Context, Eraser
from fairfront_train.training.batches import Batch
from fairfront_train.training.losses import weighted_cross_entropy

_HEAD_ITERATIONS = 100


def erase(network: Network, eraser: Eraser, train: Batch, context: Context) -> None:
    """Fit the eraser on the training rows, store it in the network, and fit the head again."""
    assert network.eraser is not None
    h = network.represent(train.features)
    network.eraser.assign(Affine(*eraser.fit(h, train.labels, train.groups_or_unknown(), context)))
    _refit_head(network.head, network.eraser(h), train.labels, train.task_weights)


def _refit_head(head: nn.Module, h: Tensor, labels: Tensor, weights: Tensor) -> None:
    """Fit the head on the erased h, because the trained head relies on what was erased."""
    optimizer = torch.optim.LBFGS(head.parameters(), max_iter=_HEAD_ITERATIONS, line_search_fn="strong_wolfe")
    matrices = [parameter for parameter in head.parameters() if parameter.ndim > 1]

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = weighted_cross_entropy(head(h).T[None], labels, weights)
        # A unit Gaussian prior keeps the weights finite where the training rows are separable.
        value = value + sum(matrix.square().sum() for matrix in matrices) / (2 * len(h))
        value.backward()
        return value

    optimizer.step(loss)
