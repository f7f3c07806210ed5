"""The steps that turn a trained network into the model that is scored and shipped."""

from functools import cache

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from fairfront_train.datasets.dataset import Dataset
from fairfront_train.models.network import Network
from fairfront_train.settings import TrainSettings
from fairfront_train.training.batches import eraser_rows, load_rows

_HEAD_ITERATIONS = 100


def finish(network: Network, settings: TrainSettings, dataset: Dataset) -> None:
    """Fits the normalisation, the eraser and the target's output. The caller seeds torch for the eraser."""

    @cache
    def encoded(split: str) -> Tensor:
        return network.encode_rows(getattr(dataset, split).features)

    @torch.no_grad()
    def h_of(split: str) -> Tensor:
        return network.represent(encoded(split))

    if network.normalizer is not None:
        network.normalizer.store(network.normalizer.method.statistics(encoded("train")))
    if settings.model == "trained" and (eraser := settings.chosen_eraser):
        train = load_rows(dataset.train, settings.reweight, network.device)
        module = eraser.fit(h_of("train"), *eraser_rows(dataset, settings, network.device))
        network.eraser = module.to(network.device).eval()
        own = network.target.targets(dataset.train)
        targets = train.labels if own is None else torch.tensor(own, device=network.device)
        _refit_head(network, h_of("train"), targets, train.task_weights[None])
    with torch.no_grad():
        network.output = network.target.fit_output(network.head, h_of, dataset, settings).eval()


def _refit_head(network: Network, h: Tensor, targets: Tensor, weights: Tensor) -> None:
    """Fit the head on the erased h, because the trained head relies on what was erased."""
    head, columns = network.head.double(), h.T[None].contiguous().double()
    parameters = list(head.parameters())
    matrices = [parameter for name, parameter in head.named_parameters() if name.endswith("weight")]

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        vector_to_parameters(torch.tensor(values, device=h.device), parameters)
        loss = network.target.loss(head(columns), targets[None], weights)[0]
        # A unit Gaussian prior keeps the weights finite where the training rows are separable.
        loss = loss + sum(matrix.square().sum() for matrix in matrices) / (2 * len(h))
        return loss.item(), parameters_to_vector(torch.autograd.grad(loss, parameters)).cpu().numpy()

    # torch's own L-BFGS launches several operations for each step in its history.
    start = parameters_to_vector(parameters).detach().cpu().numpy()
    best = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": _HEAD_ITERATIONS}).x
    vector_to_parameters(torch.tensor(best, device=h.device), parameters)
    head.float()
