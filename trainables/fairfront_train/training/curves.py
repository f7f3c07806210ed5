"""The scores on the dev rows that each epoch adds to the curves."""

import torch
from torch import Tensor
from torch.nn import functional

from fairfront_train.models.network import Network
from fairfront_train.training.batches import Batch
from fairfront_train.training.losses import weighted_cross_entropy


@torch.no_grad()
def dev_scores(network: Network, dev: Batch, group_weights: Tensor, groups: int) -> dict[str, Tensor]:
    """The rows' features are h. `group_weights` make all groups count equally, and are 0 where unknown."""
    logits = network.head(dev.features)
    classes, right = logits.shape[1], (logits.argmax(1) == dev.labels).float()
    errors = logits.softmax(1) - functional.one_hot(dev.labels, classes)
    recalls = _shares(right, dev.labels, torch.ones_like(right), classes)
    cells, known = dev.labels * groups + dev.groups, (group_weights > 0).float()
    scores = {
        "dev_loss": weighted_cross_entropy(logits.T[None], dev.labels, dev.task_weights),
        "dev_brier": (errors.square().sum(1) * dev.task_weights).mean(),
        "dev_accuracy": right.mean(),
        "dev_balanced_accuracy": recalls.nanmean(),
        "dev_gap": _gap(_shares(right, cells, known, classes * groups).view(classes, groups)),
    }
    if (guesses := network.guess_groups(dev.features, dev.labels)) is not None:
        scores["dev_adversary_accuracy"] = ((guesses == dev.groups) * group_weights).mean()
    return scores


def _shares(right: Tensor, cells: Tensor, counted: Tensor, size: int) -> Tensor:
    """The share of each cell's counted rows that are right; NaN where it has none."""
    zeros = right.new_zeros(size)
    return zeros.index_add(0, cells, right * counted) / zeros.index_add(0, cells, counted)


def _gap(recalls: Tensor) -> Tensor:
    """The root mean square, over classes, of the spread of recall among the groups that have rows."""
    spreads = recalls.nan_to_num(0.0).amax(1) - recalls.nan_to_num(1.0).amin(1)
    comparable = recalls.isfinite().sum(1) > 1
    return ((spreads.square() * comparable).sum() / comparable.sum().clamp_min(1)).sqrt()
