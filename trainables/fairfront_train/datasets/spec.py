"""What a user says about their data. Each field is a top-level key of study.yaml."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class DataSpec:
    data: str | dict[str, str]
    """A file, or one file for each of `train`, `dev` and `test`."""
    label: str
    """The column to predict."""
    protected: str | list[str]
    """The protected column. With several, the groups are their intersection."""
    split: str | None = None
    """A column that holds `train`, `dev` or `test`. Without it, rows are split by label and group."""
    group_by: str | None = None
    """A column that names a person, whose rows then stay in one split and one attacker fold."""

    @property
    def protected_columns(self) -> list[str]:
        return [self.protected] if isinstance(self.protected, str) else list(self.protected)
