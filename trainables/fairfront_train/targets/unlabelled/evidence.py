"""What the metrics of a model with no label are computed from."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from fairfront_train.evidence.base import Evidence
from fairfront_train.evidence.bootstrap import with_ends
from fairfront_train.metrics import KEPT_METRICS, Codes


class VectorEvidence(Evidence):
    def regrouped(self, groupings: Iterable[Codes]) -> Self:
        """No metric compares the groups' predictions."""
        return self

    def by_group(self) -> dict[str, dict[str, float]]:
        """What is kept of each group, since an eraser may move the smaller one further."""
        found, metrics = {}, [*KEPT_METRICS, *self.schema.probe_metrics]
        for code in np.unique(self.groups[self.groups >= 0]):
            rows = self.groups == code
            estimates = self.among(rows).measure(metrics)
            figures = (
                with_ends(estimates)
                if self.weights.shape[1] > 1
                else {n: e.value for n, e in estimates.items()}
            )
            found[self.group_names[code]] = {"rows": int(rows.sum()), **figures}
        return found

    @property
    def is_constant(self) -> bool:
        return False
