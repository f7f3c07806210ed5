"""The settings that a user asks for by `enqueue`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fairfront.spec.default_space import space_for
from fairfront.spec.schema import StudySpec
from fairfront.spec.space import build_space
from fairfront_spaces.space import Params, Space
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.errors import InputError


def filled_in(entry: Params, space: Space) -> Params:
    """What the entry leaves out takes its default, or the nearest value in the space. It may lie outside."""
    return space.nearest(entry) | entry


def still_due(entries: Sequence[Params], begun: Sequence[Params]) -> list[Params]:
    """The entries that none of these enqueued trials has taken."""
    due = list(entries)
    for params in begun:
        if taken := [entry for entry in due if entry.items() <= params.items()]:
            due.remove(taken[0])
    return due


def with_room(
    spec: StudySpec, space: dict[str, Any], dataset: Dataset, begun: Sequence[Params] = (), others: int = 0
) -> StudySpec:
    """The spec with enough trials for every entry, after `begun` enqueued ones and so many `others`.

    An entry meets every check that a baseline does.
    """
    if not (due := still_due(spec.enqueue, begun)):
        return spec
    try:
        built = build_space(space | {"starts": due})
        tried = {str(place): filled_in(entry, built) for place, entry in enumerate(due)}
        space_for(replace(spec, space=space | {"baselines": tried}), dataset)
    except InputError as error:
        raise InputError(f"In `enqueue`: {str(error).removeprefix('In the search space: ')}") from None
    least = max(others, len(built.baselines)) + len(begun) + len(due)
    return replace(spec, trials=max(spec.trials, least))
