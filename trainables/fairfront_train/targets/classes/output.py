"""A classifier's last stage: its decision, its levels and its calibrated probabilities."""

from collections.abc import Callable

import torch
from torch import Tensor

from fairfront_train.datasets.dataset import Dataset, Split
from fairfront_train.nn.fitted import Fitted
from fairfront_train.nn.layers import Head
from fairfront_train.nn.quantizer import Quantizer
from fairfront_train.settings import TrainSettings
from fairfront_train.targets.classes.calibration import Calibrator
from fairfront_train.targets.classes.cut import find_cut, neutral_calibrator, reaches


class ClassOutput(Fitted):
    def __init__(self, width: int, classes: int, levels: int, calibrated: bool) -> None:
        super().__init__(width=width, classes=classes, levels=levels, calibrated=calibrated)
        self.quantizer = Quantizer(levels, width) if levels else None
        self.calibrator = Calibrator(classes) if calibrated else None

    def forward(self, h: Tensor, head: Head) -> tuple[Tensor, Tensor, Tensor]:
        logits = head.of_rows(h)
        if self.quantizer is None:
            return h, self._calibrated(logits), logits.argmax(1)
        centres, levels = self.quantizer.centres, self.quantizer(h, logits.argmax(1))
        # Computed once for each level and looked up, so that not even a last bit tells two rows apart.
        by_level = self._calibrated(head.of_rows(centres))
        return centres[levels], by_level[levels], self.quantizer.decisions[levels]

    def _calibrated(self, logits: Tensor) -> Tensor:
        return logits if self.calibrator is None else self.calibrator(logits)


def fit_output(
    head: Head, h_of: Callable[[str], Tensor], dataset: Dataset, settings: TrainSettings
) -> ClassOutput:
    """Decides, cuts h into levels and calibrates, in this order."""
    decision, positive, dev, h = dataset.decision, dataset.schema.positive or 0, dataset.dev, h_of("dev")
    threshold = None if decision is None else decision.threshold
    output = ClassOutput(h.shape[1], len(dataset.schema.classes), levels=0, calibrated=False)

    def calibrator() -> Calibrator:
        output.calibrator = None
        return Calibrator.fit(output(h, head)[1], torch.tensor(dev.labels), _weights(dev))

    if decision is not None:
        fits = settings.calibrate and threshold is not None
        output.calibrator = calibrator() if fits else neutral_calibrator().to(h.device)
        cut = find_cut(decision, positive, head.of_rows(h), dev.weights, output.calibrator)
        # The head's own choice becomes the user's decision, so the levels follow it. No probability changes.
        head.last.bias[0, positive] -= cut
        output.calibrator.knots[positive] -= cut
        output.calibrator.knots[1 - positive] += cut
    if settings.levels:
        train = h_of("train")
        decided = head.of_rows(train).argmax(1)
        output.quantizer = Quantizer.fit(train, decided, settings.levels, _weights(dataset.train))
        output.config["levels"] = len(output.quantizer.centres)
    if settings.calibrate and (settings.levels or threshold is None):
        output.calibrator = calibrator()
    if output.quantizer is not None and output.calibrator is not None and threshold is not None:
        # A level has a probability of its own, which chance can put across the threshold from its rows'.
        selected = reaches(output.calibrator(head.of_rows(output.quantizer.centres)), positive, threshold)
        output.quantizer.decisions.copy_(torch.where(selected, positive, 1 - positive))
    output.config["calibrated"] = output.calibrator is not None
    return output


def _weights(split: Split) -> Tensor | None:
    return None if split.weights is None else torch.tensor(split.weights, dtype=torch.float32)
