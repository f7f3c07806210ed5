"""Loads the data that a spec names, and checks that the spec suits it."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fairfront.spec.code import user_code
from fairfront.spec.default_objectives import aims_at_retained
from fairfront.spec.schema import StudySpec, check_metrics
from fairfront_train.datasets.cells.rules import LATEST, Rules
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.datasets.decision import are_probabilities
from fairfront_train.datasets.load import LoadedData, load_data
from fairfront_train.errors import InputError

if TYPE_CHECKING:
    from fairfront_train.datasets.text.frozen import Encode


def load_study_data(
    spec: StudySpec, *, quiet: bool = False, rules: Rules = LATEST, encode: "Encode | None" = None
) -> LoadedData:
    """The data as a new study reads it. For a stored one, use `definition.load_same_data`."""
    encode = _on_cores if spec.gpus_per_trial == 0 else encode
    loaded = load_data(spec, seed=spec.seed, quiet=quiet, rules=rules, encode_text=encode or True)
    schema = loaded.dataset.schema
    for name in (name for name in spec.metrics_named if name not in spec.metric_table(schema.target)):
        if spec.is_encoder:
            raise InputError(
                f"{name} needs a label. With `task: encoder`, aim at retained and leakage, or a probe."
            )
        kinds = ("a number", "classes") if schema.response else ("classes", "a number")
        raise InputError(
            f"{name} is a metric of {kinds[1]}, and {spec.label!r} is read as {kinds[0]}. "
            "Name another, or set `task`."
        )
    check_metrics(spec, schema.target)
    for name in spec.metrics_named:
        if spec.metric_table(schema.target)[name].binary and (classes := len(schema.classes)) > 2:
            raise InputError(f"{name} needs two classes, and {spec.label!r} has {classes}. Use eo_gap.")
    if loaded.dataset.incumbent is not None and spec.select_rate is not None:
        _check_incumbent(spec, loaded.dataset)
    table, code = spec.metric_table(schema.target), user_code(spec.to_json())
    dataset = loaded.dataset.with_code(code)
    is_asked = bool(spec.probes) or any(table[name].needs == "kept" for name in spec.metrics_named)
    if is_asked and dataset.text is not None:
        raise InputError(
            "What h keeps is measured against fixed inputs, so a text needs `ngrams` or a frozen `encoder`."
        )
    if is_asked or aims_at_retained(spec, dataset):
        dataset = replace(dataset, schema=replace(dataset.schema, measures_kept=True))
    return replace(loaded, dataset=dataset, fingerprint=loaded.fingerprint | code.fingerprint)


def _on_cores(model: Any, shards: Any) -> Any:
    from fairfront_train.datasets.text.frozen import encode_here

    return encode_here(model, shards, may_use_card=False)


def _check_incumbent(spec: StudySpec, dataset: Dataset) -> None:
    assert dataset.incumbent is not None
    splits = filter(None, (dataset.train, dataset.dev, dataset.test, dataset.attack))
    if not all(are_probabilities(dataset.incumbent[split.rows]) for split in splits):
        table = spec.metric_table(dataset.schema.target)
        for metric in (name for name in spec.objectives if table[name].of_probabilities):
            raise InputError(
                f"The `incumbent` {spec.incumbent!r} is no probability, so it has no {metric} to chart. "
                "Make that objective a constraint, or give probabilities."
            )
