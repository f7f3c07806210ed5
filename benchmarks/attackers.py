"""Both suites against patient scikit-learn attackers, on adversarially trained representations.

python benchmarks/attackers.py DATA --label COL --protected COL [--split COL]
"""

import argparse
from functools import partial

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from fairfront_train.audit.audit import Encoded
from fairfront_train.audit.scoring import score_model
from fairfront_train.datasets.dataset import UNKNOWN, Dataset
from fairfront_train.datasets.load import load_data
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.settings import TrainSettings
from fairfront_train.training.member import Member
from fairfront_train.training.pack import Pack

adversarial = partial(TrainSettings, k=3, lambda_adv=3.0, adversary_lr_ratio=5.0, adversary_steps=2, epochs=8)
MODELS = {
    "128": adversarial(width=128, normalization="none"),
    "32, whitened": adversarial(width=32, normalization="whiten"),
    "8, whitened": adversarial(width=8, normalization="whiten"),
    "2, batch-normalised": adversarial(width=2, normalization="batch"),
}


def encode(dataset: Dataset, settings: TrainSettings) -> list[Encoded]:
    member = Member(dataset, settings, seed=0, device="cpu")
    while not member.finished:
        Pack([member]).run_epoch()
    network = member.network()
    splits = filter(None, (dataset.train, dataset.dev, dataset.test))
    return [Encoded(split, *network.infer(split.features)) for split in splits]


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--label", required=True)
    parser.add_argument("--protected", required=True)
    parser.add_argument("--split")
    dataset = load_data(DataSpec(**vars(parser.parse_args())), seed=0).dataset
    score = partial(score_model, dataset.schema, seed=0, device="cpu")
    print("| Width of h | Linear | MLP | Trees | kNN | Quick | Full |\n" + "|---" * 7 + "|")
    for name, settings in MODELS.items():
        train, dev, test = encode(dataset, settings)
        # Test takes dev's place, so that the quick suite sees one unseen split, as in a trial.
        quick = score(train, test, None, suite="quick")["dev"]
        full = score(train, dev, test, suite="full")["test"]
        leakages = (*outsider(train, test).values(), quick.metrics["leakage"], full.metrics["leakage"])
        print(f"| {name} | {' | '.join(f'{100 * value:.1f}' for value in leakages)} |", flush=True)


if __name__ == "__main__":
    main()
