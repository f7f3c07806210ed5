"""Both suites against patient scikit-learn attackers, on adversarially trained representations.

python benchmarks/attackers.py DATA --label COL --protected COL [--split COL]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from fairfront_train.audit import Encoded, reference_lines, score_model
from fairfront_train.datasets.dataset import UNKNOWN, Dataset
from fairfront_train.datasets.load import load_data
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.loop import Trainer
from fairfront_train.settings import TrainSettings

adversarial = partial(TrainSettings, k=3, lambda_adv=3.0, adversary_lr_ratio=5.0, adversary_steps=2, epochs=8)
MODELS = {
    "128": adversarial(width=128, normalization="none"),
    "32, whitened": adversarial(width=32, normalization="whiten"),
    "8, whitened": adversarial(width=8, normalization="whiten"),
    "2, batch-normalised": adversarial(width=2, normalization="batch"),
}


def encode(dataset: Dataset, settings: TrainSettings) -> list[Encoded]:
    trainer = Trainer(dataset, settings, seed=0, device="cpu")
    while not trainer.finished:
        trainer.run_epoch()
    network, encoded = trainer.network(), []
    for split in filter(None, (dataset.train, dataset.dev, dataset.test)):
        with torch.no_grad():
            h = network.represent(torch.tensor(split.features))
            encoded.append(Encoded(split, h.numpy(), network.head(h).numpy()))
    return encoded


def outsider(train: Encoded, test: Encoded) -> dict[str, float]:
    """Each kind's best over standardised and whitened h, with cells weighted to the test rows' mix."""
    (h, groups, labels), (test_h, test_groups, test_labels) = (
        [array[part.split.groups != UNKNOWN] for array in (part.h, part.split.groups, part.split.labels)]
        for part in (train, test)
    )
    cells, test_cells = groups * (labels.max() + 1) + labels, test_groups * (labels.max() + 1) + test_labels
    wanted = np.bincount(test_cells, 1 / np.bincount(test_groups)[test_groups], cells.max() + 1)
    weights = wanted[cells] / np.bincount(cells)[cells]
    weights /= weights.mean()
    rank = np.linalg.matrix_rank(h - h.mean(0, dtype=float), rtol=3e-7)
    best: dict[str, float] = {}
    for view in (StandardScaler(), PCA(rank, whiten=True, svd_solver="full")):
        x = view.fit_transform(h.astype(float)).astype(np.float32)
        test_x = view.transform(test_h.astype(float)).astype(np.float32)
        models = {
            "linear": LogisticRegression(max_iter=1000),
            "MLP": MLPClassifier((256,), early_stopping=True, random_state=0),
            "trees": HistGradientBoostingClassifier(max_iter=300, early_stopping=True, random_state=0),
        }
        guesses = [
            (kind, m.fit(x, groups, sample_weight=weights).predict(test_x)) for kind, m in models.items()
        ]
        nearest = NearestNeighbors(n_neighbors=50).fit(x).kneighbors(test_x, return_distance=False)
        votes = np.eye(groups.max() + 1)[groups] * weights[:, None]
        guesses += [("kNN", votes[nearest[:, :k]].sum(1).argmax(1)) for k in (5, 50)]
        for kind, guessed in guesses:
            best[kind] = max(best.get(kind, 0), balanced_accuracy_score(test_groups, guessed))
    return best


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--label", required=True)
    parser.add_argument("--protected", required=True)
    parser.add_argument("--split")
    dataset = load_data(DataSpec(**vars(parser.parse_args())), seed=0).dataset
    score = partial(score_model, dataset.schema, seed=0, device="cpu")
    print(
        "| Width of h | Linear | MLP | Trees | kNN | Quick | Full | Quick, s | Full, s |" + "\n|" + "---|" * 9
    )
    for name, settings in MODELS.items():
        train, dev, test = encode(dataset, settings)
        # Test takes dev's place, so that the quick suite is timed on one split, as in a trial.
        quick, quick_seconds = timed(score, train, test, None, suite="quick")
        full, full_seconds = timed(score, train, dev, test, suite="full")
        ours = (quick["dev"].metrics["leakage"], full["test"].metrics["leakage"])
        figures = " | ".join(f"{100 * value:.1f}" for value in (*outsider(train, test).values(), *ours))
        print(f"| {name} | {figures} | {quick_seconds:.1f} | {full_seconds:.1f} |", flush=True)
    print(f"Reference lines: {timed(reference_lines, dataset, seed=0, device='cpu')[1]:.1f} s")


if __name__ == "__main__":
    main()
