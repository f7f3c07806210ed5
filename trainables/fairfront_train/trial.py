"""One trial: train from the last checkpoint, then attack and score the result."""

import io
import time
from collections.abc import Callable

import torch

from fairfront_train.audit.scoring import Encoded, score_model
from fairfront_train.datasets.dataset import Dataset, Split
from fairfront_train.loop import Trainer
from fairfront_train.network import Network
from fairfront_train.scores import Scores, Suite
from fairfront_train.settings import TrainSettings


def train(
    dataset: Dataset,
    settings: TrainSettings,
    *,
    seed: int,
    device: str,
    checkpoint: bytes | None,
    save_checkpoint: Callable[[bytes], None],
    time_limit: float | None = None,
) -> tuple[Network, dict[str, list[float]]]:
    """The trained network and its curves. A checkpoint is saved after every epoch."""
    trainer = Trainer(dataset, settings, seed=seed, device=device)
    started = time.monotonic()
    if checkpoint is not None:
        state = torch.load(io.BytesIO(checkpoint), weights_only=True, map_location="cpu")
        trainer.load_state_dict(state["trainer"])
        started -= state["seconds"]
    while not trainer.finished:
        trainer.run_epoch()
        seconds = time.monotonic() - started
        if time_limit is not None and seconds > time_limit and not trainer.finished:
            raise TimeoutError(f"Training passed `trial_time_limit` ({time_limit:g} s).")
        buffer = io.BytesIO()
        torch.save({"trainer": trainer.state_dict(), "seconds": seconds}, buffer)
        save_checkpoint(buffer.getvalue())
    return trainer.network(), trainer.curves


def score(network: Network, dataset: Dataset, suite: Suite, *, seed: int, device: str) -> dict[str, Scores]:
    """The scores on dev, and on test if the dataset has it."""

    def encoded(split: Split) -> Encoded:
        h, logits = network.infer(split.features)
        return Encoded(split, h, logits, network.adversary_predictions(h, split.labels))

    test = None if dataset.test is None else encoded(dataset.test)
    train, dev = encoded(dataset.attack or dataset.train), encoded(dataset.dev)
    return score_model(dataset.schema, train, dev, test, suite=suite, seed=seed, device=device)
