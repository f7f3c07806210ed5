"""Loads the data that a spec names, and checks that the spec suits it."""

from typing import Any

from fairfront.spec.schema import StudySpec
from fairfront.spec.space import build_space
from fairfront_spaces.space import expand
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.datasets.load import LoadedData, load_data
from fairfront_train.errors import InputError
from fairfront_train.metrics import METRICS

# The trees estimate one number for each class and group, and their cost grows with both.
_MOST_CELLS_FOR_TREES = 256


def load_study_data(spec: StudySpec, *, quiet: bool = False) -> LoadedData:
    loaded = load_data(spec, seed=spec.seed, quiet=quiet)
    classes = loaded.dataset.schema.classes
    for metric in [*spec.objectives, *(constraint.metric for constraint in spec.parsed_constraints)]:
        if METRICS[metric].binary and len(classes) > 2:
            raise InputError(
                f"{metric} needs two classes, and {spec.label!r} has {len(classes)}. Use eo_gap."
            )
    return loaded


def suits_trees(dataset: Dataset) -> bool:
    cells = len(dataset.schema.classes) * len(dataset.schema.groups)
    return dataset.table is not None and cells <= _MOST_CELLS_FOR_TREES


def space_for(spec: StudySpec, dataset: Dataset) -> dict[str, Any]:
    """The spec's space written out, with `default` standing for the preset that suits the data."""
    preset = ("trees" if spec.estimate_attribute else "bins") if suits_trees(dataset) else "vectors"
    given = {"extends": spec.space} if isinstance(spec.space, str) else spec.space
    space = expand(given | {"extends": preset} if given.get("extends") == "default" else given)
    built = build_space(space)
    encoders = built.values_of("table_encoder") - {"none"}
    if dataset.table is None and (encoders or True in built.values_of("teacher")):
        raise InputError(
            "`table_encoder` and `teacher` need a table of numbers and categories, with no text or vectors."
        )
    if "trees" in encoders and not spec.estimate_attribute:
        raise InputError(
            "`table_encoder: trees` estimates the protected attribute, which `estimate_attribute: false` "
            "forbids. Use `table_encoder: bins` and `teacher: true`, as the preset `bins` does."
        )
    return space
