"""One trial: train from the last checkpoint, then attack and score the result."""

import io
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch

from fairfront_train.audit.scoring import Encoded, encode_for_fitting, score_model
from fairfront_train.datasets.dataset import Dataset, Split
from fairfront_train.models.network import Network
from fairfront_train.scores import Scores, Suite
from fairfront_train.settings import TrainSettings
from fairfront_train.training.intermediate import intermediate_metrics
from fairfront_train.training.trainer import Trainer


@dataclass
class Rungs:
    """The epochs at which a trial may be pruned, and the intermediate metrics measured at each so far."""

    epochs: Sequence[int]
    should_prune: Callable[[list[dict[str, float]]], bool]
    """Decides from the metrics of the rungs passed so far."""
    metrics: list[dict[str, float]] = field(default_factory=list)
    """The metrics at each rung passed."""
    stopped: bool = False

    def judge(self, trainer: Trainer, dataset: Dataset) -> Network | None:
        """Measure the rungs that are due, as all are once training ends. Return the measured model."""
        due = [
            epoch for epoch in self.epochs[len(self.metrics) :] if epoch <= trainer.epoch or trainer.finished
        ]
        if not due:
            return None
        network = trainer.network()
        seen = intermediate_metrics(network, dataset)
        for _ in due:
            if not self.stopped:
                self.metrics.append(seen)
                self.stopped = self.should_prune(self.metrics)
        return network


def train(
    dataset: Dataset,
    settings: TrainSettings,
    *,
    seed: int,
    device: str,
    checkpoint: bytes | None,
    save_checkpoint: Callable[[bytes], None],
    time_limit: float | None = None,
    rungs: Rungs | None = None,
) -> tuple[Network, dict[str, list[float]]]:
    """The trained network and its curves. A checkpoint is saved after every epoch."""
    rungs = rungs or Rungs((), lambda _: False)
    trainer = Trainer(dataset, settings, seed=seed, device=device)
    started = time.monotonic()
    if checkpoint is not None:
        state = torch.load(io.BytesIO(checkpoint), weights_only=True, map_location="cpu")
        trainer.load_state_dict(state["trainer"])
        started -= state["seconds"]
        rungs.metrics = state.get("glances", [])
    network = None
    while not trainer.finished:
        trainer.run_epoch()
        network = rungs.judge(trainer, dataset)
        if rungs.stopped:
            # This epoch is not saved, so a retried task reaches the same rung and is pruned there too.
            break
        seconds = time.monotonic() - started
        if time_limit is not None and seconds > time_limit and not trainer.finished:
            raise TimeoutError(f"Training passed `trial_time_limit` ({time_limit:g} s).")
        buffer = io.BytesIO()
        torch.save({"trainer": trainer.state_dict(), "seconds": seconds, "glances": rungs.metrics}, buffer)
        save_checkpoint(buffer.getvalue())
    return trainer.network() if network is None else network, trainer.curves


def score(network: Network, dataset: Dataset, suite: Suite, *, seed: int, device: str) -> dict[str, Scores]:
    """The scores on dev, and on test if the dataset has it."""

    discrete, adversaries = network.quantizer is not None, network.architecture.adversaries
    see_label = adversaries is not None and adversaries.label_inputs > 0

    def encoded(split: Split) -> Encoded:
        h, logits, decisions = network.outputs(split.features)
        guesses = network.adversary_predictions(h, split.labels)
        return Encoded(
            split, h, logits, guesses, decisions, discrete=discrete, adversaries_see_label=see_label
        )

    test = None if dataset.test is None else encoded(dataset.test)
    fitted = dataset.attack or dataset.train
    train, dev = encode_for_fitting(fitted, network.outputs, seed), encoded(dataset.dev)
    return score_model(dataset.schema, train, dev, test, suite=suite, seed=seed, device=device)
