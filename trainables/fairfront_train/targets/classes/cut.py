"""Where the user's decision falls on a model's margin: the positive class's logit less the other's."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairfront_train.datasets.decision import Decision, cut_for_share
from fairfront_train.targets.classes.calibration import Calibrator

# Equal rows can differ by so much between batches, and must not fall on both sides of a cut.
_TIE = 1e-6
# A threshold that no margin within this reaches selects no row, or every row.
_FARTHEST_CUT = 1000.0
_BISECTIONS = 45


def margins(logits: Tensor, positive: int) -> Tensor:
    return logits[:, positive].double() - logits[:, 1 - positive].double()


def reaches(logits: Tensor, positive: int, threshold: float) -> Tensor:
    """Whether each row's probability of the positive class is at least the threshold."""
    return margins(logits, positive) >= math.log(threshold / (1 - threshold))


def find_cut(
    decision: Decision,
    positive: int,
    logits: Tensor,
    weights: NDArray[np.float64] | None,
    calibrator: Calibrator,
) -> float:
    """The least margin that is selected, from the dev rows' logits before calibration."""
    if decision.select_rate is not None:
        return cut_for_share(margins(logits, positive).cpu().numpy(), decision.select_rate, weights, _TIE)
    assert decision.threshold is not None
    low, high, trial = -_FARTHEST_CUT, _FARTHEST_CUT, logits.new_zeros(1, 2, dtype=torch.float64)
    for _ in range(_BISECTIONS):
        trial[0, positive] = middle = (low + high) / 2
        is_selected = reaches(calibrator(trial), positive, decision.threshold)
        low, high = (low, middle) if is_selected else (middle, high)
    return high


def neutral_calibrator() -> Calibrator:
    """For two classes. It leaves the probabilities as they are, since each class carries half the margin."""
    calibrator = Calibrator(2)
    calibrator.slopes /= 2
    return calibrator
