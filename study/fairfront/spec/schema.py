"""The definition of a study, validated before anything starts."""

import ast
import dataclasses
import inspect
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Final, Literal

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from fairfront.core.pareto import Constraint, find_metric, parse_constraints
from fairfront.spec.code import with_code
from fairfront.spec.space import build_space
from fairfront.spec.yaml_file import read_spec_file
from fairfront.system.credentials import is_url, redact, without_password
from fairfront.system.watchdog import STALL_SECONDS
from fairfront_train.datasets.corpora.layouts import with_corpus_defaults
from fairfront_train.datasets.dataset import UNLABELLED
from fairfront_train.datasets.spec import LSTM, NO_LABEL, REMOTE_PREFIXES, DataSpec, is_built_in
from fairfront_train.errors import SEVERAL_LABELS, InputError, suggest
from fairfront_train.metrics import MetricTable
from fairfront_train.settings import all_settings
from fairfront_train.targets import TARGETS, metric_table
from fairfront_train.user_code.metrics import Direction

MOST_TRIALS = 100_000
DEFAULT_SAMPLER: Final = "front"
SAMPLER_NAMES = ("front", "tpe", "gp", "nsga2", "random", "grid")
ON_CLUSTER = "cluster:"
"""Marks a path in a submitted spec as one on the cluster's head."""
PATH_KEYS = ("data", "table", "out")
# Nothing in a study rests on these, and fields define them in their own ways.
_PRESETS_OF_THE_LSTM = ("elazar2018", "han2021")
_REPLACEABLE = ("average_precision", "precision", "recall", "retained", "neighbours")
_NUMBER_KEYS = (
    "trials",
    "repeats",
    "seed",
    "confirm_seeds",
    "concurrency",
    "cpus_per_trial",
    "max_retries",
    "max_cost",
    "skew",
    "threshold",
    "select_rate",
    "train_rows",
    "max_tokens",
    "tweedie_power",
)
_INSTEAD_OF_URL = {
    "data": "Download the file and give its path, or name it as openml:ID or hf:OWNER/NAME.",
    "table": "Download the file and give its path.",
    "encoder": "Give a folder or a name on Hugging Face, with any token in HF_TOKEN.",
    "out": "Give a folder. `database` and `storage` put a study on servers.",
}
# A metric's name is also a part of columns' names, and of constraints.
_METRIC_NAME = re.compile(r"(?!(and|rows|leakage.*|.*_low|.*_high)$)[a-z][a-z0-9_]{0,39}")
_TAG = re.compile(r"(?!mlflow\.|fairfront\.)\w([\w \-.]{0,98}\w)?")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(value: Any) -> Any:
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([smhd]?)\s*", value) if isinstance(value, str) else None
    return float(match[1]) * _SECONDS[match[2]] if match else value


def _listed(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


Duration = Annotated[float, Field(gt=0), BeforeValidator(_seconds, json_schema_input_type=float | str)]
Names = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]


@dataclass(frozen=True, kw_only=True)
class StudySpec(DataSpec):
    """A fairfront study."""

    __pydantic_config__ = ConfigDict(
        extra="forbid", use_attribute_docstrings=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    out: str | None = None
    """The study's folder. By default, that of people.csv is people-study."""
    name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """The study's name in reports and MLflow. By default, the folder's."""
    space: str | dict[str, Any] = "default"
    """A preset (such as `default`, `core` or `han2021`), or the range or value of each setting."""
    module: str | None = None
    """Your own nn.Module as the encoder, written FILE:NAME. It is built as NAME(shape, width, **params)."""
    penalty: str | None = None
    """Your own fn(h, logits, labels, groups), written FILE:NAME. The setting `lambda_penalty` weighs it."""
    metrics: dict[str, dict[Direction, str]] = field(default_factory=dict)
    """Your own metrics, each written NAME: {minimize: FILE:FUNCTION}, or with `maximize`."""
    code: dict[str, dict[str, str]] = field(default_factory=dict)
    """The texts of the files that the three keys above name. fairfront fills it in."""
    objectives: Names = field(default_factory=list)
    """The metrics that span the front. By default they are chosen to suit the data."""
    max_cost: Annotated[float, Field(ge=0, le=1)] | None = None
    """The share of the best model's skill that the recommended model may give up. By default 0.1."""
    constraints: Names = field(default_factory=list)
    """Bounds such as `accuracy>=0.83`, which steer the search and which every front point meets on dev."""
    trials: Annotated[int, Field(ge=1, le=MOST_TRIALS)] = 60
    """The number of settings to try, baselines included. A grid sets it itself."""
    repeats: Annotated[int, Field(ge=1, le=100)] = 1
    """The seeds under which each setting is trained, each as a trial. The front is chosen by their mean."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Decides the split, the suggestions and each trial's training."""
    sampler: str | None = None
    """`front`, `tpe`, `gp`, `nsga2`, `random`, `grid`, or FILE:NAME of a function from a seed to one."""
    enqueue: list[dict[str, Any]] = field(default_factory=list)
    """Settings to try straight after the baselines, such as `[{k: 3, lambda_adv: 2}]`."""
    starts_from: str | list[dict[str, Any]] | None = None
    """The folder of a study whose front is tried first, beginning with its recommended point."""
    prune: bool = False
    """Stop a trial early when earlier ones were better in every objective at the same point of training."""
    audit: Literal["front", "baselines", "all"] = "front"
    """Whether every named baseline, or every trial, gets the full audit, as the front does."""
    quick_audit: bool = True
    """With false, only the models that get the full audit are attacked, and the others have no leakage."""
    estimate_attribute: bool = True
    """Whether a model may estimate the protected attribute from the other columns when it predicts."""
    reference_models: bool = True
    """Also audit boosted trees, plain and with a fair rule, and the recommended model with no removal."""
    confirm_seeds: Annotated[int, Field(ge=0, le=100)] = 3
    """How many times each finalist is retrained with a fresh seed."""
    address: str | None = None
    """A Ray cluster to run on, as HOST:PORT or `auto`. By default, a private Ray on this machine."""
    concurrency: Annotated[int, Field(ge=1)] | None = None
    """The most trials at once. By default, as many as fit."""
    cpus_per_trial: Annotated[int, Field(ge=1)] = 1
    """The cores, and so the threads, of each worker."""
    gpus_per_trial: Annotated[float, Field(ge=0, le=1)] | None = None
    """Each worker's share of a card. Where there are GPUs, by default one core's for small models, else 1."""
    max_retries: Annotated[int, Field(ge=0)] = 3
    """How often a trial whose worker died is taken up again before it is recorded as failed."""
    stall_limit: Duration = STALL_SECONDS
    """A worker that is silent for longer is ended, and its trials go on from their checkpoints."""
    trial_time_limit: Duration | None = None
    """A trial that has trained for longer fails. Seconds, or a time such as `10m` or `2h`."""
    time_limit: Duration | None = None
    """After this long, a run or resume starts no new search trial and audits the front it has."""
    time_budget: Duration | None = None
    """Search for this long in all, then audit and finish. `trials` then has no limit unless you give one."""
    tags: dict[str, str] = field(default_factory=dict)
    """Tags for the study's experiment and runs in MLflow."""
    owner: str | None = None
    """Tells one submitter's study from another's of the same name. fairfront fills it in."""
    database: str | None = None
    """A postgresql:// address for the record. By default FAIRFRONT_DATABASE, or else the study's folder."""
    storage: str | None = None
    """An s3:// address or shared folder for models. By default FAIRFRONT_STORAGE, or else the study's."""
    tracking_uri: str | None = None
    """An MLflow server. By default MLFLOW_TRACKING_URI, or else `mlflow.db` in the study's folder."""

    @property
    def parsed_constraints(self) -> list[Constraint]:
        return parse_constraints(self.constraints, self.metric_table(None), self.protected_columns)

    def metric_table(self, target: str | None) -> MetricTable:
        return metric_table(target, self.metrics, self.probe_columns)

    @property
    def metrics_named(self) -> list[str]:
        return [*self.objectives, *(constraint.metric for constraint in self.parsed_constraints)]

    def to_json(self) -> dict[str, Any]:
        """The spec as it is saved and shown: with no password."""
        keys = _adapter().dump_python(self, mode="json")
        return keys | {key: without_password(keys[key]) for key in ("tracking_uri", "address") if keys[key]}


@cache
def _adapter() -> TypeAdapter[StudySpec]:
    return TypeAdapter(StudySpec)


def json_schema() -> dict[str, Any]:
    """The JSON Schema of study.yaml, for editors."""
    schema = _adapter().json_schema()
    # Pydantic reads the docstrings of a class's own fields, but not those of a plain dataclass's bases.
    for base in StudySpec.__mro__[1:-1]:
        body = ast.parse(inspect.getsource(base)).body[0].body  # type: ignore[attr-defined]
        for declared, below in pairwise(body):
            if isinstance(declared, ast.AnnAssign) and isinstance(below, ast.Expr):
                schema["properties"][ast.unparse(declared.target)]["description"] = ast.literal_eval(
                    below.value
                )
    return schema


def is_spec_file(source: object) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() in (".yaml", ".yml")


def build_spec(source: str | Path | None, overrides: Mapping[str, Any]) -> StudySpec:
    """The spec of a study.yaml or a data file, with the overrides that are not None on top."""
    keys: dict[str, Any] = {}
    _refuse_urls({"data": source})
    if source is not None and is_spec_file(source):
        keys = _anchored(read_spec_file(Path(source)), Path(source).parent)
    elif source is not None:
        overrides = {"data": source, **overrides}
    given = {key: value for key, value in overrides.items() if value is not None}
    keys = with_code(
        keys | _anchored(given, Path.cwd()),
        lambda key: Path.cwd() if key in given else Path(source or "").parent,
    )
    spec = validate(with_corpus_defaults(keys))
    build_space(spec.space)
    preset = spec.space if isinstance(spec.space, str) else spec.space.get("extends")
    if spec.text and spec.encoder is None and preset in _PRESETS_OF_THE_LSTM:
        return dataclasses.replace(spec, encoder=LSTM)
    return spec


def validate(keys: Mapping[str, Any]) -> StudySpec:
    known = [entry.name for entry in dataclasses.fields(StudySpec)]
    for key in keys:
        if key in ("baselines", "starts"):
            raise InputError(f"`{key}` belongs inside `space`, as in space: {{extends: core, {key}: ...}}.")
        if key == "label" and isinstance(keys[key], list | tuple):
            raise InputError(SEVERAL_LABELS)
        if key == "regression":
            raise InputError("There is no spec key 'regression'. Write `task: regression`.")
        if key not in known and key in all_settings():
            raise InputError(
                f"There is no spec key {key!r}. As a training setting, it belongs inside `space`."
            )
        if key not in known:
            raise InputError(redact(f"There is no spec key {key!r}. {suggest(key, known)}"))
        if isinstance(keys[key], bool) and key in _NUMBER_KEYS:
            raise InputError(f"`{key}` must be a number, not {str(keys[key]).lower()}.")
    try:
        spec = _adapter().validate_python(keys)
    except ValidationError as error:
        raise InputError(_explain(error)) from None
    if not (spec.label or spec.is_encoder):
        raise InputError(NO_LABEL)
    if spec.time_budget and "trials" not in keys:
        spec = dataclasses.replace(spec, trials=MOST_TRIALS // spec.repeats)
    _check_search(spec)
    check_metrics(spec)
    for key in (
        key for key in ("module", "penalty", "metrics", "prune") if spec.is_encoder and getattr(spec, key)
    ):
        raise InputError(f"`{key}` is for models that learn a label, and cannot go with `task: encoder`.")
    if spec.prune and spec.folds:
        raise InputError("`prune` cannot go with `folds`: it would judge a trial by the few dev rows alone.")
    if spec.prune and spec.repeats > 1:
        raise InputError("`prune` cannot go with `repeats`: it would stop a setting's unlucky seeds.")
    if spec.trials * spec.repeats > MOST_TRIALS:
        raise InputError(f"`trials` × `repeats` may be {MOST_TRIALS:,} at most.")
    if spec.database and spec.database != without_password(spec.database):
        raise InputError(
            "A spec is saved, so `database` must hold no password. Set PGPASSWORD or use ~/.pgpass."
        )
    check_storage(spec.storage)
    return spec


def _check_search(spec: StudySpec) -> None:
    if spec.sampler not in (None, *SAMPLER_NAMES) and ":" not in str(spec.sampler):
        advice = suggest(str(spec.sampler), SAMPLER_NAMES)
        raise InputError(f"`sampler` cannot be {spec.sampler!r}. {advice} Your own is written FILE:NAME.")
    if spec.sampler == "grid" and (spec.enqueue or spec.starts_from):
        raise InputError(
            "A grid runs only its own cells. Add the values to its space, or choose another `sampler`."
        )
    for name in (name for name in spec.tags if not _TAG.fullmatch(name)):
        raise InputError(
            f"A tag cannot be named {name!r}. Use up to 100 letters, digits, spaces, dots and dashes, with "
            "no `mlflow.` or `fairfront.` at the start."
        )


def check_metrics(spec: StudySpec, target: str | None = None) -> None:
    """Until the data has told the target, a spec may name any target's metrics."""
    targets = [TARGETS[name] for name in ([target] if target else TARGETS.keys() - {UNLABELLED})]
    for name in spec.metrics:
        if all(name in each.metrics for each in targets) and name not in _REPLACEABLE:
            raise InputError(f"{name!r} is one of fairfront's metrics. Give yours another name.")
        if not _METRIC_NAME.fullmatch(name):
            raise InputError(
                f"A metric cannot be named {name!r}. Use up to 40 small letters, digits and underscores, "
                "with no `leakage` at the start and no `_low` or `_high` at the end."
            )
    if len(set(spec.objectives)) < len(spec.objectives):
        raise InputError("`objectives` must name each metric only once.")
    table = spec.metric_table(target)
    for name in spec.metrics_named:
        metric, is_objective = find_metric(name, table), name in spec.objectives
        if metric.needs == "adversaries" and is_objective:
            raise InputError(f"{name} cannot be an objective: a model with no adversary has none.")
        if metric.needs in ("attackers", "adversaries") and not spec.quick_audit:
            raise InputError(
                f"With `quick_audit: false` the search never sees {name}, so that can be neither an "
                "objective nor a constraint. Keep the quick audit, or aim at others, such as [accuracy, gap]."
            )
        if metric.ideal is not None and is_objective:
            raise InputError(
                f"{name} is best at {metric.ideal:g}, so it can be a constraint but no objective."
            )
        if metric.test_only:
            raise InputError(f"{name} is measured on test rows alone, so no model may be chosen by it.")
        if spec.prune and is_objective and not metric.known_in_training:
            raise InputError(
                f"{name} is not known until a trial's audit, so no trial could be pruned by it. "
                "Set `prune: false`, or make it a constraint."
            )


def check_storage(storage: str | None) -> str | None:
    if storage and not (storage.startswith("/") or re.fullmatch(r"s3://[\w.-]+(/[^?@]*)?", storage)):
        raise InputError(
            "`storage` is s3://BUCKET/PREFIX, with keys in the AWS_* variables, or an absolute path."
        )
    return storage


def map_paths(keys: Mapping[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """The keys with each local path changed."""

    def changed(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {part: changed(path) for part, path in value.items()}
        if isinstance(value, os.PathLike) or (isinstance(value, str) and not _is_remote(value)):
            return change(os.fspath(value))
        return value

    return {key: changed(value) if key in PATH_KEYS else value for key, value in keys.items()}


def _anchored(keys: Mapping[str, Any], base: Path) -> dict[str, Any]:
    """The keys with their paths made absolute. An `encoder` is a path only if there is such a folder."""
    _refuse_urls(keys)
    absolute = _absolute_from(base)
    anchored, encoder = map_paths(keys, absolute), keys.get("encoder")
    if isinstance(encoder, str | os.PathLike) and encoder and not is_built_in(encoder):
        folder = absolute(os.fspath(encoder))
        anchored["encoder"] = folder if os.path.isdir(folder) else os.fspath(encoder)
    if isinstance(earlier := keys.get("starts_from"), str | os.PathLike):
        anchored["starts_from"] = absolute(os.fspath(earlier))
    return anchored


def _refuse_urls(keys: Mapping[str, Any]) -> None:
    """Without quoting them. Taken for a path, a URL would reach messages and the record with its secret."""
    for key, advice in _INSTEAD_OF_URL.items():
        given = keys.get(key)
        for value in given.values() if isinstance(given, Mapping) else [given]:
            if isinstance(value, str | os.PathLike) and is_url(os.fspath(value)):
                raise InputError(f"`{key}` cannot be a URL. {advice}")


def _is_remote(source: str) -> bool:
    return source.startswith(REMOTE_PREFIXES) or "://" in source


def _absolute_from(base: Path) -> Callable[[str], str]:
    return lambda path: (
        path if path.startswith(ON_CLUSTER) else os.path.abspath(base / os.path.expanduser(path))
    )


def _shown(key: str, value: object) -> str:
    is_address = key in (*_INSTEAD_OF_URL, "address", "database", "storage", "tracking_uri")
    return f"this {type(value).__name__}" if is_address and "@" in repr(value) else redact(repr(value))[:200]


def _explain(error: ValidationError) -> str:
    lines: dict[str, str] = {}
    for problem in error.errors():
        key = str(problem["loc"][0]) if problem["loc"] else ""
        if problem["type"] == "missing":
            line = f"`{key}` is missing. Give it in study.yaml or on the command line."
        elif problem["type"] == "value_error":
            line = str(problem["ctx"]["error"])
        else:
            line = f"`{key}`: {problem['msg']}, not {_shown(key, problem['input'])}."
        lines.setdefault(key, line)
    return "\n".join(lines.values())
