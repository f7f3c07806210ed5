"""Loads the data that a spec names, and checks that the spec suits it."""

from fairfront.spec.schema import StudySpec
from fairfront_train.datasets.cells.rules import LATEST, Rules
from fairfront_train.datasets.load import LoadedData, load_data
from fairfront_train.errors import InputError
from fairfront_train.metrics import METRICS


def load_study_data(spec: StudySpec, *, quiet: bool = False, rules: Rules = LATEST) -> LoadedData:
    """The data as a new study reads it. For a stored one, use `definition.load_same_data`."""
    loaded = load_data(spec, seed=spec.seed, quiet=quiet, rules=rules)
    classes = loaded.dataset.schema.classes
    for metric in [*spec.objectives, *(constraint.metric for constraint in spec.parsed_constraints)]:
        if METRICS[metric].binary and len(classes) > 2:
            raise InputError(
                f"{metric} needs two classes, and {spec.label!r} has {len(classes)}. Use eo_gap."
            )
    return loaded
