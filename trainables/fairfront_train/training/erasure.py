"""Applying an eraser to a trained network."""

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from fairfront_train.methods.base import Context, Eraser
from fairfront_train.models.network import Network
from fairfront_train.models.normalization import Affine
from fairfront_train.training.batches import Batch

_HEAD_ITERATIONS = 100


def erase(network: Network, eraser: Eraser, train: Batch, context: Context) -> None:
    """Fit the eraser on the training rows, store it in the network, and fit the head again."""
    assert network.eraser is not None
    h = network.represent(train.features)
    network.eraser.assign(Affine(*eraser.fit(h, train.labels, train.groups_or_unknown(), context)))
    _refit_head(network.head, network.eraser(h), train.labels, train.task_weights)


def _refit_head(head: nn.Module, h: Tensor, labels: Tensor, weights: Tensor) -> None:
    """Fit the head on the erased h, because the trained head relies on what was erased."""
    # Units × rows, since products and a softmax over a few neighbouring values are slow.
    columns, parameters = h.T.contiguous().double(), list(head.double().parameters())
    classes = torch.arange(len(parameters[-1]), device=h.device)
    targets = (labels == classes[:, None]) * weights.double() / len(h)
    matrices = [parameter for parameter in parameters if parameter.ndim > 1]

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        vector_to_parameters(torch.tensor(values, device=h.device), parameters)
        units = columns
        for layer in list(head.children()) or [head]:
            if isinstance(layer, nn.Linear):
                units = torch.addmm(layer.bias[:, None], layer.weight, units)
            else:
                units = layer(units)
        loss = -(functional.log_softmax(units, 0) * targets).sum()
        # A unit Gaussian prior keeps the weights finite where the training rows are separable.
        loss = loss + sum(matrix.square().sum() for matrix in matrices) / (2 * len(h))
        return loss.item(), parameters_to_vector(torch.autograd.grad(loss, parameters)).cpu().numpy()

    # torch's own L-BFGS launches several operations for each step in its history.
    start = parameters_to_vector(parameters).detach().cpu().numpy()
    best = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": _HEAD_ITERATIONS}).x
    vector_to_parameters(torch.tensor(best, device=h.device), parameters)
    head.float()
