"""A regressor's last stage: its levels, and its prediction in the label's units."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import brentq
from torch import Tensor

from fairfront_train.datasets.dataset import Dataset
from fairfront_train.datasets.response import Response
from fairfront_train.nn.fitted import Fitted
from fairfront_train.nn.layers import Head
from fairfront_train.nn.quantizer import Quantizer
from fairfront_train.settings import TrainSettings
from fairfront_train.targets.numbers import LARGEST_SCORE


class NumberOutput(Fitted):
    offset: Tensor
    scale: Tensor

    def __init__(self, width: int, levels: int, log_link: bool, signed: bool) -> None:
        super().__init__(width=width, levels=levels, log_link=log_link, signed=signed)
        self.quantizer = Quantizer(levels, width) if levels else None
        for name in ("offset", "scale"):
            self.register_buffer(name, torch.zeros(1, dtype=torch.float64))

    def forward(self, h: Tensor, head: Head) -> tuple[Tensor, Tensor, Tensor]:
        decisions = torch.zeros_like(h[:, 0], dtype=torch.int64)
        if self.quantizer is None:
            return h, self.rates(head.of_rows(h)), decisions
        centres, levels = self.quantizer.centres, self.quantizer(h, decisions)
        return centres[levels], self.rates(head.of_rows(centres))[levels], decisions

    def rates(self, scores: Tensor) -> Tensor:
        if self.config["log_link"]:
            return scores.clamp(-LARGEST_SCORE, LARGEST_SCORE).double().exp() * self.scale
        rates = scores.double() * self.scale + self.offset
        return rates if self.config["signed"] else rates.clamp_min(0)


def fit_output(
    response: Response, head: Head, h_of: Callable[[str], Tensor], dataset: Dataset, settings: TrainSettings
) -> NumberOutput:
    """Cuts h into levels, and then matches the predictions' total on the dev rows to the label's."""
    h, dev = h_of("dev"), dataset.dev
    output = NumberOutput(h.shape[1], 0, response.has_log_link, response.is_signed).to(h.device)
    output.scale += response.mean if response.has_log_link else response.spread
    output.offset += response.mean * (not response.has_log_link)
    if settings.levels:
        train, weights = h_of("train"), dataset.train.weights
        undecided = torch.zeros(len(train), dtype=torch.int64)
        output.quantizer = Quantizer.fit(
            train, undecided, settings.levels, None if weights is None else torch.tensor(weights)
        )
        output.config["levels"] = len(output.quantizer.centres)
    scores, exposure = head.of_rows(output(h, head)[0]), 1 if dev.exposure is None else dev.exposure
    assert dev.values is not None
    wanted = float(np.average(dev.values, weights=dev.weights))

    def mean() -> float:
        return float(np.average(output.rates(scores)[:, 0].cpu().numpy() * exposure, weights=dev.weights))

    def excess(offset: float) -> float:
        output.offset.fill_(offset)
        return mean() - wanted

    if not (settings.calibrate and np.isfinite(mean()) and (wanted > 0 or response.is_signed)):
        return output
    if response.has_log_link:
        output.scale *= wanted / mean()
    else:
        # No prediction of an amount goes below 0, so a shift has no closed form.
        rate, reach = (
            wanted / np.average(exposure * np.ones(len(dev)), weights=dev.weights),
            response.spread * (float(scores.abs().max()) + 1),
        )
        excess(brentq(excess, rate - reach, rate + reach, xtol=1e-12 * response.spread))
    return output
