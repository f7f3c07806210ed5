"""Runs a study's own code once in the caller's process, and holds the search space to it."""

import inspect
from collections.abc import Iterator

from fairfront.spec.default_space import space_for
from fairfront.spec.schema import StudySpec
from fairfront.spec.space import build_space
from fairfront_spaces.parameters import Range
from fairfront_spaces.space import Params, Space
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.errors import InputError, suggest
from fairfront_train.settings import TrainSettings
from fairfront_train.user_code.source import MODULE_PREFIX, Source, explained


def check_code(spec: StudySpec, dataset: Dataset) -> None:
    if not (code := dataset.code).sources:
        return
    # Imported here, since it loads torch.
    from fairfront_train.analyses.dry_run import dry_run

    for source in code.sources:
        with explained(f"{source.file} failed as it was imported"):
            source.load()
    space = build_space(space_for(spec, dataset), code.module_defaults())
    if code.module:
        _check_keywords(space, code.module)
    dry_run(dataset, (TrainSettings(**space.defaults | params) for params in _trials(space)))  # type: ignore[arg-type]


def _check_keywords(space: Space, module: Source) -> None:
    keywords = module.keywords()
    takes_any = any(keyword.kind is inspect.Parameter.VAR_KEYWORD for keyword in keywords.values())
    for setting in (name for name in space.defaults if name.startswith(MODULE_PREFIX)):
        name, parameter = setting.removeprefix(MODULE_PREFIX), space.parameters.get(setting)
        if name not in keywords and not takes_any:
            advice = suggest(name, keywords) if keywords else ""
            raise InputError(f"{module} has no parameter {name!r} after the shape and the width. {advice}")
        is_whole = parameter and isinstance(parameter.domain, Range) and parameter.domain.integer
        if is_whole and isinstance(space.defaults[setting], float):
            raise InputError(
                f"{setting} would take whole numbers only, though its default is {space.defaults[setting]}. "
                "Write the ends of its range with a decimal point, as in 0.0 and 1.0."
            )


def _trials(space: Space) -> Iterator[Params]:
    """The first trials, and each choice and end of a range beside the other settings' lows and highs."""
    yield from (params for _, params in space.initial_trials())
    options = {name: parameter.domain.extremes() for name, parameter in space.parameters.items()}
    for end in (0, -1):
        corner = {name: values[end] for name, values in options.items()}
        for name, values in options.items():
            yield from (space.nearest(corner | {name: value}) for value in values)
