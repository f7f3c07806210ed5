"""The MLflow mirror of a study. MLflow itself is only ever imported by child processes."""

from fairfront.tracking.commands import sync, ui

__all__ = ["sync", "ui"]
