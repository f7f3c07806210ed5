"""Gaussian transport: quadratic LEACE, under an estimate of the group in place of the true one."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

from fairfront_train.methods.base import Context, Eraser, register
from fairfront_train.methods.fields import borrowed, number

if TYPE_CHECKING:
    from torch import Tensor

    from fairfront_train.nn.erasure import Erasure, Transport
    from fairfront_train.nn.fitted import Fitted

_MOST_MAPS = 8
"""Each group's map costs rank² for every row, so only the largest groups get one."""
_PRIOR_VARIANCE, _ITERATIONS, _MOST_ROWS = 0.05, 30, 50_000


@register
class GaussianTransport(Eraser):
    """Gives all groups one mean and one covariance, by the linear maps that move rows least."""

    name, title = "transport", "transport"

    rank: int = borrowed(0)
    transports: int = number(2, 0, 8)
    """How many times the groups are estimated and transported."""
    transport_shrinkage: float = number(0.02, 1e-3, 1)
    """The share of the pooled covariance in each group's. With 1, only the means are matched."""

    @classmethod
    def module(cls) -> type[Fitted]:
        from fairfront_train.nn.erasure import Erasure

        return Erasure

    def fit(self, h: Tensor, labels: Tensor, groups: Tensor, context: Context) -> Fitted:
        return fit_map_back(*self.begin(h, groups, context), h)

    def begin(self, h: Tensor, groups: Tensor, context: Context) -> tuple[Erasure, Tensor]:
        """The stages so far, and the rows' components as new rows' would be: moved out of fold."""
        from fairfront_train.nn.erasure import Erasure
        from fairfront_train.nn.regression import principal_components

        mean, variances, basis = principal_components(h, self.rank)
        erasure = Erasure(len(basis), basis.shape[1], []).to(h.device)
        erasure.mean, erasure.basis = mean.float(), (basis / variances.mean().sqrt()).float()
        z, folds = erasure.components(h), folds_of(context)
        for _ in range(self.transports):
            erasure.append(stage := _fit_stage(z, groups, context, self.transport_shrinkage))
            z = stage(z, folds)
        return erasure, z


def persons_of(context: Context) -> Tensor:
    """Each row's person, counted from 0, on the host."""
    import torch

    if context.persons is None:
        return torch.arange(len(context.weights))
    return context.persons.cpu().unique(return_inverse=True)[1]


def folds_of(context: Context) -> Tensor:
    import torch

    from fairfront_train.nn.erasure import FOLDS

    # Shuffled, since a file may list its groups in turn.
    order = torch.randperm(len(context.weights), generator=torch.Generator().manual_seed(0))
    return (order[persons_of(context)] % FOLDS).to(context.weights.device)


def fit_map_back(erasure: Erasure, z: Tensor, h: Tensor, drop: int = 0) -> Erasure:
    """Ends it with the linear map that brings the rows nearest to their inputs. That adds no information.

    A stage bends the space but can be undone, so the `drop` directions that were bent most are left out.
    """
    import torch

    from fairfront_train.nn.regression import least_squares, principal_components

    kept = torch.eye(z.shape[1], dtype=torch.float64, device=z.device)
    if drop := min(drop, z.shape[1] - 1):
        _, variances, directions = principal_components(z, 0)
        white, start = (
            z @ (whiten := directions / variances.sqrt()).float(),
            erasure.components(h, stages=slice(0)),
        )
        matrix, offset = least_squares(start, white)
        bends = white - torch.addmm(offset, start.double(), matrix)
        kept = whiten @ torch.linalg.eigh(bends.T @ bends)[1][:, : max(len(variances) - drop, 1)]
    matrix, erasure.offset = least_squares(z.double() @ kept, h)
    erasure.matrix = kept @ matrix
    # BLAS rounds by the layout, which must be that of a stored model.
    for buffer in erasure.buffers():
        buffer.data = buffer.contiguous()
    return erasure


def _fit_stage(z: Tensor, groups: Tensor, context: Context, shrinkage: float) -> Transport:
    import torch

    from fairfront_train.nn.erasure import Transport

    count, rank = context.group_count, z.shape[1]
    members = torch.nn.functional.one_hot(groups.clamp_min(0), count) * context.weights[:, None].float()
    masses, sizes = members.sum(0), (members > 0).sum(0)
    means = members.T @ z / masses.clamp_min(1e-30)[:, None]
    mapped = sizes.argsort(descending=True, stable=True)[: min(_MOST_MAPS, int((sizes > 0).sum()))]
    covariances = []
    for group in mapped.tolist():
        rows = members[:, group] > 0
        centred = z[rows] - means[group]
        covariances.append(((centred.T * members[rows, group]) @ centred / masses[group]).double())
    pooled = torch.einsum(
        "g,gij->ij", (masses[mapped] / masses[mapped].sum()).double(), torch.stack(covariances)
    )

    stage, maps = Transport(rank, count, len(mapped)).to(z.device), []
    stage.offsets = masses @ means / masses.sum() - means
    for group, covariance in zip(mapped.tolist(), covariances, strict=True):
        # The covariance of a group with few rows is mostly noise.
        share = max(shrinkage, (rank / (rank + int(sizes[group]))) ** 3)
        maps.append(
            _optimal_map(covariance.lerp(pooled, share), pooled).float() - torch.eye(rank, device=z.device)
        )
        stage.offsets[group] -= means[group] @ maps[-1]
    stage.maps, stage.mapped = torch.cat(maps, 1), mapped
    _estimate_groups(stage, z, groups, context)
    return stage


def _optimal_map(source: Tensor, target: Tensor) -> Tensor:
    """The symmetric matrix that carries a Gaussian of one covariance to the other."""
    import torch

    # Directions in which neither varies are left alone.
    floor = torch.eye(len(source), device=source.device) * (1e-6 * target.diagonal().mean() + 1e-30)
    values, vectors = torch.linalg.eigh(source + floor)
    root, inverse = (vectors * values.sqrt()) @ vectors.T, (vectors / values.sqrt()) @ vectors.T
    values, vectors = torch.linalg.eigh(root @ (target + floor) @ root)
    return inverse @ (vectors * values.clamp_min(0).sqrt()) @ vectors.T @ inverse


def _estimate_groups(stage: Transport, z: Tensor, groups: Tensor, context: Context) -> None:
    """A logistic regression for each fold, and one temperature that calibrates them out of fold."""
    import numpy as np
    import torch
    from scipy.optimize import minimize_scalar
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    folds = folds_of(context)
    x, codes, weights, fold_of = (own.cpu().numpy() for own in (z, groups, context.weights, folds))
    for fold in range(len(stage.weights)):
        rows = np.flatnonzero((fold_of != fold) & (weights > 0))
        rows = rows[:: len(rows) // _MOST_ROWS + 1]
        present = np.unique(codes[rows])
        stage.biases[fold, np.setdiff1d(np.arange(context.group_count), present)] = -30
        if len(present) < 2:
            continue
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(C=_PRIOR_VARIANCE, max_iter=_ITERATIONS, tol=1e-3)
            model.fit(x[rows], codes[rows], sample_weight=weights[rows])
        # Of two groups, only the second has a score.
        scored = present[-len(model.coef_) :]
        stage.weights[fold][:, scored] = z.new_tensor(model.coef_.T)
        stage.biases[fold, scored] = z.new_tensor(model.intercept_)
    logits, targets = stage.logits(z, folds), groups.clamp_min(0)

    def loss(scale: float) -> float:
        return float(
            torch.nn.functional.cross_entropy(logits * scale, targets, reduction="none")
            @ context.weights.float()
        )

    scale = float(minimize_scalar(loss, bounds=(0.1, 10), options={"xatol": 0.01}).x)
    stage.weights *= scale
    stage.biases *= scale
