"""Iterative null-space projection (INLP; Ravfogel et al. 2020)."""

from __future__ import annotations

import warnings
from itertools import cycle
from typing import TYPE_CHECKING

from fairfront_train.methods.base import Context, Eraser, register
from fairfront_train.methods.fields import number

if TYPE_CHECKING:
    from numpy import ndarray
    from torch import Tensor

    from fairfront_train.nn.fitted import Fitted

_LEAST_DIRECTION = 1e-6
_NEAR_CHANCE = 0.005


@register
class Inlp(Eraser):
    """Projects out the directions of one linear SVM after another.

    With `adversary_sees_label`, each SVM is fitted on the rows of one label, and the labels take turns.
    """

    name, title = "inlp", "INLP"

    inlp_iterations: int = number(30, 1, 8192)
    """The most classifiers whose directions INLP removes. It stops sooner once one is at chance."""

    def fit(self, h: Tensor, labels: Tensor, groups: Tensor, context: Context) -> Fitted:
        import torch
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.svm import LinearSVC

        from fairfront_train.nn.fitted import Affine

        strata = labels if context.within_label else torch.zeros_like(labels)
        samples = _samples(*(column.cpu().numpy() for column in (groups, context.weights, strata)))
        # The rows are kept in a basis of what is left, so that no removed direction can come back.
        x, basis = h.double().cpu(), torch.eye(h.shape[1], dtype=torch.float64)
        removed = at_chance = 0
        for rows, targets, shares in cycle(samples):
            if removed == self.inlp_iterations or at_chance == len(samples) or not basis.shape[1]:
                break
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                classifier = LinearSVC(dual=False).fit(x.numpy()[rows], targets, shares)
            if (
                classifier.score(x.numpy()[rows], targets, shares)
                < 1 / len(classifier.classes_) + _NEAR_CHANCE
            ):
                at_chance += 1
                continue
            _, strengths, directions = torch.linalg.svd(torch.from_numpy(classifier.coef_))
            null_space = directions[int((strengths > _LEAST_DIRECTION * strengths[0]).sum()) :].T
            x, basis, removed, at_chance = x @ null_space, basis @ null_space, removed + 1, 0
        return Affine.of((basis @ basis.T).to(h.device), h.new_zeros(h.shape[1]))


def _samples(groups: ndarray, weights: ndarray, strata: ndarray) -> list[tuple[ndarray, ndarray, ndarray]]:
    """The rows, groups and weights of each stratum that has several groups, which then count equally."""
    import numpy as np

    samples = []
    for stratum in np.unique(strata):
        rows = np.flatnonzero((strata == stratum) & (weights > 0))
        totals = np.bincount(groups[rows], weights[rows])
        if (present := np.count_nonzero(totals)) > 1:
            samples.append((rows, groups[rows], weights[rows] / totals[groups[rows]] * len(rows) / present))
    return samples
