"""Token ids as numbers that an attacker can use, for the reference line of what the raw input gives away."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.utils.extmath import randomized_svd

_TOPICS = 32
_SMOOTHING = 0.3


class Bags:
    """Which tokens a text holds: its main tf-idf directions, and naive Bayes' evidence for each group."""

    def __init__(
        self,
        ids: NDArray[Any],
        groups: NDArray[np.int64],
        weights: NDArray[Any],
        shape: tuple[int, int],
        seed: int,
    ) -> None:
        """`shape` is the number of groups and the highest id."""
        self._vocabulary = shape[1]
        self._present = self._bags(ids)
        self._by_group = sparse.csr_array(
            (weights / weights.mean(), (groups, np.arange(len(groups)))), (shape[0], len(groups))
        )
        self._weighting = TfidfTransformer().fit(self._present)
        topics = min(_TOPICS, *self._present.shape)
        weighted = self._weighting.transform(self._present)
        self._topics = randomized_svd(weighted, topics, random_state=seed % 2**32)[2].T

    def of_fitted(self, folds: NDArray[np.int64]) -> NDArray[np.float32]:
        """A row's evidence comes from the other folds, or attackers would trust it more than it deserves."""
        evidence = np.zeros(self._by_group.shape[::-1])
        for fold in np.unique(folds):
            evidence[folds == fold] = self._present[folds == fold] @ self._log_odds(folds != fold)
        return self._joined(self._present, evidence)

    def of_new(self, ids: NDArray[Any]) -> NDArray[np.float32]:
        present = self._bags(ids)
        return self._joined(present, present @ self._log_odds(np.ones(self._by_group.shape[1], bool)))

    def _bags(self, ids: NDArray[Any]) -> Any:
        rows, places = np.nonzero(ids)
        entries = rows, ids[rows, places].astype(np.int64) - 1
        return sparse.csr_array((np.ones(len(rows)), entries), (len(ids), self._vocabulary)).sign()

    def _log_odds(self, rows: NDArray[np.bool_]) -> NDArray[np.float64]:
        counts = (self._by_group[:, rows] @ self._present[rows]).toarray()
        seen = counts.any(0)
        counts += _SMOOTHING
        logs = np.log(counts / counts[:, seen].sum(1, keepdims=True).clip(1)) * seen
        return (logs - logs.mean(0)).T

    def _joined(self, present: Any, evidence: NDArray[np.float64]) -> NDArray[np.float32]:
        topics = self._weighting.transform(present) @ self._topics
        return np.column_stack([topics, evidence, np.log1p(present.sum(1))]).astype(np.float32)
