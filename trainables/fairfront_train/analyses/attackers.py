"""The papers' own attackers. Each is fitted on the attackers' rows and scored on test."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import balanced_accuracy_score
from sklearn.svm import LinearSVC

from fairfront_train import trial
from fairfront_train.analyses.rows import attacked_splits
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.models.network import Network
from fairfront_train.training.probe import fit_probe

Codes = NDArray[np.int64]


def recovered(groups: Codes, guesses: Codes) -> float:
    """Balanced accuracy. With two groups, a score below chance leaks as much as its mirror."""
    score = float(balanced_accuracy_score(groups, guesses))
    return max(score, 1 - score) if len(np.unique(groups)) == 2 else score


def linear_output_leakage(network: Network, dataset: Dataset, *, seed: int) -> float:
    """Han et al.'s Leakage@ŷ: a LinearSVC on the logits."""
    fitted, _, test = attacked_splits(dataset)
    attacker = LinearSVC(class_weight="balanced", random_state=seed)
    attacker.fit(network.infer(fitted.features)[1], fitted.groups)
    return recovered(test.groups, attacker.predict(network.infer(test.features)[1]))


@dataclass(frozen=True)
class MlpAttacker:
    """Elazar and Goldberg's attacker, which has one hidden layer on raw h. Its epoch is chosen on dev."""

    seed: int
    device: str

    def guesses(self, network: Network, dataset: Dataset) -> Codes:
        """The group guessed for each test row whose group is known."""
        return self._predictions(network, dataset, "groups", len(dataset.schema.groups))

    def leakage(self, network: Network, dataset: Dataset) -> float:
        return recovered(attacked_splits(dataset)[2].groups, self.guesses(network, dataset))

    def task_accuracy(self, network: Network, dataset: Dataset) -> float:
        """The accuracy of the same classifier when it is fitted to the label in place of the group."""
        predictions = self._predictions(network, dataset, "labels", len(dataset.schema.classes))
        return float(np.mean(predictions == attacked_splits(dataset)[2].labels))

    def beside_audit(self, network: Network, dataset: Dataset) -> dict[str, float]:
        """The full audit's test metrics, with this attacker's score as `attacker`."""
        scores = trial.score(network, dataset, "full", seed=self.seed, device=self.device)
        return scores["test"].metrics | {"attacker": self.leakage(network, dataset)}

    def _predictions(self, network: Network, dataset: Dataset, target: str, count: int) -> Codes:
        fitted, dev, test = attacked_splits(dataset)
        probe = fit_probe(
            network.infer(fitted.features)[0],
            getattr(fitted, target),
            network.infer(dev.features)[0],
            getattr(dev, target),
            group_count=count,
            seed=self.seed,
            device=self.device,
        )
        return probe.predict(network.infer(test.features)[0])
