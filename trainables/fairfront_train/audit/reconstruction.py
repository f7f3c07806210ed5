"""Rebuilds the input from h. Whoever holds an encoder can make the pairs to learn that from."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fairfront_train.audit.sampling import stratified_group_folds, stream
from fairfront_train.datasets.dataset import UNKNOWN, Split
from fairfront_train.metrics import Codes, Floats
from fairfront_train.nn.modes import seeded
from fairfront_train.nn.regression import descend, least_squares, noisy_batches, principal_components
from fairfront_train.nn.tensors import shared_tensor

_Map = Callable[[Tensor], Tensor]

MOST_FITTED_ROWS, _FRESH_ROWS = 20_000, 4096
_FEWEST_ROWS, _FRESH_EVERY = 10, 5
_STEPS, _BATCH, _LR, _NOISE_ROWS = 1000, 256, 4e-3, 4096
_LEADING, _TARGETS, _MOST_READINGS = 256, 24, 8
_READINGS = 0.3
"""The spread of the classifier's readings, as a share of that of all else that is to be learnt."""
_BALANCE = 0.6
"""An eraser moves small groups furthest, so a row's chance falls with this power of its group's size."""
_CPU = torch.device("cpu")


class _Plan(NamedTuple):
    hidden: tuple[int, ...]
    steps: float
    """As a share of `_STEPS`."""
    noise: float
    decay: float


_CLASSIFIER = _Plan((128,), 0.3, 0.8, 1.0)
_WIDE = _Plan((192, 192, 192), 1.0, 0.4, 0.5), _Plan((192, 192), 0.3, 0.0, 0.01)
_NARROW = _Plan((192, 192), 0.4, 0.0, 0.5), _Plan((192, 192), 1.6, 0.0, 0.01)
"""A narrow h has no spare columns with which to see through noise, and its steps are cheap."""


class Rebuilder:
    """Fitted on some train rows' inputs, h and groups."""

    def __init__(self, x: Floats, h: Floats, groups: Codes) -> None:
        self._x, self._h, self._groups = shared_tensor(x, _CPU), shared_tensor(h, _CPU), groups
        # An h in its input's coordinates is corrected, not mapped afresh, which few rows could not do.
        self._carried = h.shape == x.shape and bool((self._x - self._h).var(0).sum() < self._x.var(0).sum())
        self._matrix, self._offset = least_squares(self._h, self._x - self._h if self._carried else self._x)

    def linear(self, h: Tensor) -> Tensor:
        mapped = torch.addmm(self._offset, h.double(), self._matrix)
        return mapped + h if self._carried else mapped

    def learned(self, fresh_x: Floats, fresh_h: Floats, seed: int) -> Callable[[Floats], Floats]:
        """It also reads some rows that the eraser never saw, and never their groups."""
        rows = slice(None, None, len(fresh_x) // _FRESH_ROWS + 1)
        pairs = (self._x, fresh_x), (self._h, fresh_h)
        x, h = (torch.cat([fitted, shared_tensor(new[rows], _CPU)]) for fitted, new in pairs)
        return _reconstruction(x, h, self._groups, self.linear, seed)


def cross_fitted(split: Split, h: Floats, seed: int) -> Floats | None:
    """With no train rows, each third is rebuilt from the others. It reads no group, so leaks none across."""
    persons = np.arange(len(split)) if split.persons is None else split.persons
    folds = stratified_group_folds(np.zeros_like(persons), persons, 3, stream(seed, "reconstruction"))
    if np.bincount(folds, minlength=3).min() < _FEWEST_ROWS:
        return None
    x, rebuilt = split.features, np.empty_like(split.features)
    for fold in range(3):
        others = np.flatnonzero(folds != fold)
        is_fresh = np.unique(persons[others], return_inverse=True)[1] % _FRESH_EVERY == 0
        fitted, fresh = others[~is_fresh], others[is_fresh]
        fitted = fitted[:: len(fitted) // MOST_FITTED_ROWS + 1]
        rebuilder = Rebuilder(x[fitted], h[fitted], np.full(len(fitted), UNKNOWN))
        rebuilt[folds == fold] = rebuilder.learned(x[fresh], h[fresh], seed)(h[folds == fold])
    return rebuilt


@torch.no_grad()
def _reconstruction(
    x: Tensor, h: Tensor, groups: Codes, linear: _Map, seed: int
) -> Callable[[Floats], Floats]:
    """From h to the input, and in further columns to what a classifier reads of the group in the input.

    Two networks in turn learn what the `linear` map leaves. The first sees the leading components under
    noise, and learns from their clusters what a row has lost. The second sees every direction alike, and so
    undoes a scramble among faint ones.

    They are fitted on the first rows, whose `groups` are given. The others, which the eraser never saw,
    only decide how far each output counts.
    """
    if (h[: len(groups)] == h[0]).all():
        return lambda new: new
    mean, variances, directions = principal_components(h[: len(groups)], 0)
    bases = directions[:, :_LEADING] / variances[:_LEADING].mean().sqrt(), directions / variances.sqrt()
    chances = torch.from_numpy(np.bincount(groups + 1)[groups + 1] ** -_BALANCE)
    parts: list[_Map] = []
    with seeded(seed, _CPU):
        rest = (x - linear(h)).float()
        rest = torch.cat([rest, _readings(x, groups, chances) * rest.var(0).sum().sqrt() * _READINGS], 1)
        for basis, plan in zip(bases, _WIDE if len(variances) > 32 else _NARROW, strict=True):
            if parts:
                rest = rest - parts[0](h)
            parts.append(_regress(h, mean.float(), basis.float(), rest, chances, plan))

    @torch.no_grad()
    def reconstruct(new: Floats) -> Floats:
        own = shared_tensor(new, _CPU)
        rebuilt = parts[0](own) + parts[1](own)
        rebuilt[:, : x.shape[1]] += linear(own)
        return rebuilt.numpy()

    return reconstruct


def _readings(x: Tensor, groups: Codes, chances: Tensor) -> Tensor:
    """Logits whose variances sum to 1. They are a far less noisy target than the group itself."""
    codes, seen = torch.from_numpy(groups).long(), (x - x.mean(0)) / (x.var(0).mean().sqrt() + 1e-30)
    if not (known := codes >= 0).any():
        return x[:, :0]
    loss, count = nn.functional.cross_entropy, int(codes.max()) + 1
    logits = _trained(seen, codes, count, loss, chances * known, _CLASSIFIER)(seen)
    logits -= logits.mean(1, keepdim=True)
    mean, variances, axes = principal_components(logits, min(max(count - 1, 1), _MOST_READINGS))
    return ((logits - mean) @ axes / variances.sum().sqrt()).float()


def _regress(h: Tensor, mean: Tensor, basis: Tensor, rest: Tensor, chances: Tensor, plan: _Plan) -> _Map:
    """Only the leading components of `rest` are learnt. The others are mostly noise, and would drown them."""
    _, variances, axes = principal_components(rest, _TARGETS)
    scale, fresh = variances.mean().sqrt(), slice(len(chances), None)
    seen, wanted = (h - mean) @ basis, rest @ (axes / scale).float()
    network = _trained(seen, wanted, len(variances), nn.functional.mse_loss, chances, plan)
    guessed = network(seen[fresh])
    trust = ((guessed * wanted[fresh]).sum(0) / (guessed.square().sum(0) + 1e-12)).clamp_min(0)
    back = (axes * scale * trust).T.float()
    return lambda new: network((new - mean) @ basis) @ back


def _trained(
    seen: Tensor,
    wanted: Tensor,
    outputs: int,
    loss_of: Callable[[Tensor, Tensor], Tensor],
    chances: Tensor,
    plan: _Plan,
) -> nn.Module:
    sizes, steps = pairwise([seen.shape[1], *plan.hidden, outputs]), max(round(plan.steps * _STEPS), 1)
    network = nn.Sequential(*(layer for size in sizes for layer in (nn.Linear(*size), nn.SiLU())))[:-1]
    batches = torch.multinomial(chances, steps * _BATCH, True).view(steps, -1)
    inputs = noisy_batches(seen, batches, plan.noise, _NOISE_ROWS)

    def loss(step: int) -> Tensor:
        return loss_of(network(inputs(step)), wanted[batches[step]])

    descend(network.parameters(), loss, steps=steps, lr=_LR, decay=plan.decay)
    return network
