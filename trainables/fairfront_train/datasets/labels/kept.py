"""The rows that are left out, and why."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.cells.values import CodedColumn, quoted
from fairfront_train.datasets.labels.targets import by_column, code_of, read_target
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.errors import InputError

_NOT_SELECTED = "not selected"


class KeptRows:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.mask = np.ones(len(table), bool)
        self._dropped: dict[str, NDArray[np.int64]] = {}
        for reason, rows in table.unusable.items():
            self.drop(rows, reason)

    @property
    def rows(self) -> NDArray[np.int64]:
        return np.flatnonzero(self.mask)

    @property
    def dropped(self) -> Counter[str]:
        return Counter({reason: len(rows) for reason, rows in self._dropped.items() if len(rows)})

    def drop(self, rows: NDArray[np.bool_], reason: str) -> None:
        self._dropped[reason] = np.flatnonzero(rows & self.mask)
        self.mask &= ~rows

    def select(self, spec: DataSpec, targets: Mapping[str, CodedColumn]) -> None:
        for column, values in by_column(self.table, "select", spec.select).items():
            names = targets.get(column) or read_target(self.table, column, spec)
            chosen = [code_of(names, value, column, "select") for value in values]
            self.drop(~np.isin(names.codes, chosen), f"{column} {_NOT_SELECTED}")

    def check_losses(self, targets: Mapping[str, CodedColumn], *, needs_two: bool = True) -> None:
        """Say which classes and groups went with the dropped rows, unless `select` asked for that."""
        for column, names in targets.items():
            left = names.counts(self.rows) > 0
            lost = ~left
            for reason, rows in self._dropped.items():
                if reason.endswith(_NOT_SELECTED):
                    lost &= names.counts(rows) == 0
            reasons = [reason for reason, rows in self._dropped.items() if names.counts(rows)[lost].any()]
            if not reasons:
                continue
            lost &= names.counts(np.flatnonzero(~self.mask)) > 0
            spellings = names.usual_spellings(np.flatnonzero(~self.mask))
            listed = " or ".join(quoted(spellings[code]) for code in np.flatnonzero(lost)[:10])
            loss = f"Every row whose {column!r} is {listed} is dropped ({', '.join(reasons)})"
            if needs_two and left.sum() < 2:
                raise InputError(f"{self.table.source}: {loss}, and two of its values are needed.")
            self.table.warnings.append(f"{loss}, so no figure says anything of those.")
