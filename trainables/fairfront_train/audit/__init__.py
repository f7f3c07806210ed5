"""The outside audit: task metrics, gaps, and attackers that had no part in training."""

from fairfront_train.audit.audit import Encoded
from fairfront_train.audit.references import reference_lines
from fairfront_train.audit.scoring import score_model

__all__ = ["Encoded", "reference_lines", "score_model"]
