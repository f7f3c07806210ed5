"""The table of a study of classes, for tests that have no study."""

from fairfront.core import pareto
from fairfront.core.recommendation import Skill
from fairfront_train.targets import metric_table

TABLE = metric_table("classes")
TWO_CLASSES = Skill(TABLE["balanced_accuracy"], 0.5)


def metrics(*names):
    return [TABLE[name] for name in names]


def constraints_of(texts, protected=()):
    return pareto.parse_constraints(texts, TABLE, protected)
