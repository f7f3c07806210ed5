"""The MLP attackers. They train when first asked, unless `train_together` has trained them before."""

from collections.abc import Sequence

import numpy as np
import torch

from fairfront_train.audit.attackers.fitting import Fitting, Schedule
from fairfront_train.audit.attackers.networks import Networks, Parts, drawn
from fairfront_train.audit.attackers.training import train_fittings
from fairfront_train.audit.problem import AttackProblem, distinct_rows
from fairfront_train.audit.sampling import stratified_group_folds
from fairfront_train.metrics import Codes, Floats

_HELD_OUT_PARTS = 10
_MOST_HELD_OUT = 2500
_LEAST_STEPS = 150
_MOST_EPOCHS = 40
_PREDICTED_VALUES = 2**18
_WIDEST_LAYER = 64


class NetworkPredictor:
    """The `Predictor` of an MLP attacker."""

    def __init__(self, fitting: Fitting) -> None:
        self.fitting: Fitting | None = fitting
        """It is None once the networks are trained, which frees their rows."""
        self.best: Parts = []
        self._rows_repeat = fitting.rows_repeat

    def __call__(self, fit: int, new: Floats) -> Floats:
        train_together([self])
        if not self._rows_repeat:
            return self._logits(fit, new)
        asked, row = distinct_rows(new)
        return self._logits(fit, new[asked])[:, row]

    @torch.inference_mode()
    def _logits(self, fit: int, new: Floats) -> Floats:
        # On the host, so that a card is used only while networks train.
        network = Networks.of([part[fit : fit + 1] for part in self.best], "cpu")
        chunks = np.array_split(new, 1 + len(new) * max(new.shape[1], _WIDEST_LAYER) // _PREDICTED_VALUES)
        # torch's copies are aligned, and BLAS rounds differently on memory that is not.
        return torch.cat([network.logits(torch.tensor(chunk[None])) for chunk in chunks], 2).numpy().mT


def train_together(predictors: Sequence[NetworkPredictor], *, batched: bool = False) -> None:
    """Trains those that are not yet trained. If `batched`, like ones train as one model in torch."""
    waiting = {predictor.fitting: predictor for predictor in predictors if predictor.fitting}
    for fitting, best in train_fittings(list(waiting), batched=batched):
        waiting[fitting].best, waiting[fitting].fitting = best, None


def mlp(
    task: AttackProblem, *, hidden: tuple[int, ...], steps: int, batch: int, orthogonal: bool
) -> NetworkPredictor:
    """Keeps the running average of the weights at the point where it did best on held-out persons."""
    steps = min(steps, max(_LEAST_STEPS, _MOST_EPOCHS * len(task.x) // batch))
    parts = max(_HELD_OUT_PARTS, len(task.x) // _MOST_HELD_OUT)
    held = stratified_group_folds(task.groups, task.persons, parts, task.rng) == 1
    draws = [_draw(w * ~held if w[~held].any() else w, steps * batch, task.rng) for w in task.weights]
    fitting = Fitting(
        task,
        Schedule(hidden, steps, _LEAST_STEPS, batch, orthogonal),
        rows=np.stack([draw.reshape(steps, batch) for draw in draws], axis=1, dtype=np.int32),
        held=np.flatnonzero(held),
        start=drawn([task.x.shape[1], *hidden, task.group_count], len(task.weights), task.rng),
    )
    return NetworkPredictor(fitting)


def _draw(weights: Floats, count: int, rng: np.random.Generator) -> Codes:
    """Rows in random order, each as often as its weight says."""
    total = np.cumsum(weights)
    ends = np.rint(total / total[-1] * count).astype(np.int64)
    rows = np.repeat(np.arange(len(weights)), np.diff(ends, prepend=0))
    rng.shuffle(rows)
    return rows
