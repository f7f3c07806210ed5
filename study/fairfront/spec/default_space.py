"""Fits a spec's search space to its data: chooses what `default` stands for, and refuses what cannot run."""

from typing import Any

from fairfront.core.methods import LINEAR_MODELS
from fairfront.core.pareto import aims_at_balance
from fairfront.spec.code import check_space_fits_code
from fairfront.spec.schema import StudySpec
from fairfront.spec.space import build_space
from fairfront_spaces.space import Space, expand
from fairfront_train.datasets.dataset import UNKNOWN, Dataset
from fairfront_train.errors import InputError
from fairfront_train.settings import check_target
from fairfront_train.targets import target_of

# The trees estimate one number for each class and group, and their cost grows with both.
_MOST_CELLS_FOR_TREES = 256
_WIDEST, _MOST_LEVELS = 32, 256
_PRESET_WIDTH, _HIGHEST_RANK = 384, 1024
_FINE_TUNING_EPOCHS = 3
_EQUAL_CLASSES = {"none": "classes", "independence": "balance"}
_LADDER = ((0.3, 4.0), (1.0, 30.0), (0.1, 0.7), (0.1, 0.1))
_PENALTY_WEIGHTS = {"low": 0.01, "high": 100.0, "log": True}


def suits_trees(dataset: Dataset) -> bool:
    cells = target_of(dataset.schema).outputs(dataset.schema) * len(dataset.schema.groups)
    return dataset.table is not None and dataset.schema.has_label and cells <= _MOST_CELLS_FOR_TREES


def space_for(spec: StudySpec, dataset: Dataset) -> dict[str, Any]:
    """The spec's space, written out."""
    given = {"extends": spec.space} if isinstance(spec.space, str) else spec.space
    if spec.is_encoder:
        space = _for_encoder(given, dataset.train.features.shape[1])
        _check_erasers(spec, build_space(space))
        return space
    space = expand(given)
    if given.get("extends") == "default":
        space = _default(spec, dataset) | {name: given[name] for name in given if name != "extends"}
    if dataset.schema.response and "baselines" not in given:
        space["baselines"] = _for_numbers(space["baselines"])
    if dataset.text is not None and "baselines" not in given:
        # A linear model needs fixed vectors.
        space["baselines"] = {
            name: own for name, own in space["baselines"].items() if own.get("model") not in LINEAR_MODELS
        }
    built = build_space(space)
    check_target(built.values_of, is_number=bool(dataset.schema.response))
    check_space_fits_code(built, dataset)
    encoders = built.values_of("table_encoder") - {"none"}
    models, has_rule = (
        built.values_of("model"),
        built.values_of("rule_gap") | built.values_of("rule_dp_gap") != {1},
    )
    for model in models & LINEAR_MODELS.keys() if dataset.text is not None else ():
        raise InputError(
            f"`model: {model}` needs fixed inputs, so a text needs `ngrams` or a frozen `encoder`."
        )
    if has_rule and not spec.estimate_attribute:
        raise InputError(
            "A fair rule estimates the protected attribute, which `estimate_attribute: false` forbids."
        )
    if dataset.table is None and ("trees" in models or encoders or True in built.values_of("teacher")):
        raise InputError(
            "`table_encoder`, `teacher` and `model: trees` need a table, with no text or vectors in it."
        )
    _check_erasers(spec, built)
    if "trees" in encoders and not spec.estimate_attribute:
        raise InputError(
            "`table_encoder: trees` estimates the protected attribute, which `estimate_attribute: false` "
            "forbids. Use `table_encoder: bins` and `teacher: true`, as the preset `bins` does."
        )
    return space


def _check_erasers(spec: StudySpec, space: Space) -> None:
    for eraser in sorted(space.values_of("eraser") & {"transport", "rounds"}, key=str) * (
        not spec.estimate_attribute
    ):
        raise InputError(
            f"`eraser: {eraser}` estimates the attribute, which `estimate_attribute: false` forbids."
        )


def _for_encoder(given: dict[str, Any], width: int) -> dict[str, Any]:
    """The preset's ranks become the same shares of these vectors' width."""

    def scaled(rank: int) -> int:
        return max(round(rank * min(width, _HIGHEST_RANK) / _PRESET_WIDTH), min(width, 2))

    def with_rank(settings: dict[str, Any]) -> dict[str, Any]:
        return settings | ({"rank": scaled(settings["rank"])} if "rank" in settings else {})

    space = expand("encoder")
    space["rank"] |= {end: scaled(space["rank"][end]) for end in ("low", "high")}
    space["starts"] = list(map(with_rank, space["starts"]))
    space["baselines"] = {name: with_rank(own) for name, own in space["baselines"].items()}
    if "extends" not in given:
        space = {name: space[name] for name in ("model", "eraser", "baselines")}
    space |= {name: value for name, value in given.items() if name != "extends"}
    if given.get("extends", "default") not in ("default", "encoder") or build_space(space).values_of(
        "model"
    ) != {"input"}:
        raise InputError(
            "A study with `task: encoder` trains no network. Its space can only extend `encoder`."
        )
    return space


def _default(spec: StudySpec, dataset: Dataset) -> dict[str, Any]:
    """What the data and the objectives decide is fixed here, so that no trials are spent on finding it."""
    for_tables = suits_trees(dataset) and not spec.module
    space = expand(("trees" if spec.estimate_attribute else "bins") if for_tables else "vectors")
    if spec.fine_tune:
        space["epochs"] = _FINE_TUNING_EPOCHS
    if spec.penalty:
        space["lambda_penalty"] = _PENALTY_WEIGHTS
    if dataset.schema.response:
        return _continuous(space, spec.objectives)
    classes, levels = len(dataset.schema.classes), space["levels"]
    sizes = {
        "width": min(classes - 1, _WIDEST),
        "levels": min(max(levels["value"], 2 * classes), _MOST_LEVELS),
    }
    space |= {name: levels | {"value": value} for name, value in sizes.items()}
    if _is_skewed(dataset):
        space["starts"] = [start | {"reweight": "independence"} for start in space["starts"]]
    return _with_equal_classes(space) if aims_at_balance(spec.objectives) else space


def _continuous(space: dict[str, Any], objectives: list[str]) -> dict[str, Any]:
    """A number has no levels. Its gaps compare whole groups, unless an objective looks within labels."""
    unused = [
        "levels",
        *([] if "leakage_within_label" in objectives else ["adversary_sees_label", "reweight"]),
    ]
    ladder = [{"lambda_adv": adversary, "lambda_mmd": mmd} for adversary, mmd in _LADDER]
    starts = [start | rung for start, rung in zip(space["starts"], ladder, strict=True)]
    starts = [{name: value for name, value in start.items() if name not in unused} for start in starts]
    return {name: value for name, value in space.items() if name not in unused} | {"starts": starts}


def _for_numbers(baselines: dict[str, Any]) -> dict[str, Any]:
    """A preset's simple methods, as a regression has them. No fair rule moves a number."""
    kept = {
        name: own
        for name, own in baselines.items()
        if own.get("model") != "logistic" and not own.keys() & {"rule_gap", "rule_dp_gap"}
    }
    if len(kept) < len(baselines) or any(own.get("model") == "trees" for own in kept.values()):
        kept["linear model"] = {"k": 0, "model": "linear"}
        kept["linear model after LEACE"] = {"k": 0, "model": "linear", "eraser": "leace"}
    return kept


def _with_equal_classes(space: dict[str, Any]) -> dict[str, Any]:
    """Every model then decides as balanced accuracy asks, the baselines too."""

    def changed(settings: dict[str, Any]) -> dict[str, Any]:
        return settings | {"reweight": _EQUAL_CLASSES[settings.get("reweight", "none")]}

    return space | {
        "reweight": [_EQUAL_CLASSES[choice] for choice in space["reweight"]],
        "baselines": {name: changed(own) for name, own in space["baselines"].items()},
        "starts": list(map(changed, space["starts"])),
    }


def _is_skewed(dataset: Dataset) -> bool:
    """Whether label and group go together differently in train than in dev, as sampling can make them."""
    # Imported here, since it loads SciPy.
    from fairfront_train.audit.sampling import cell_counts, mixes_differ

    shape, counts = (len(dataset.schema.groups), len(dataset.schema.classes)), []
    for split in (dataset.train, dataset.dev):
        known = split.groups != UNKNOWN
        counts.append(cell_counts(split.groups[known], split.labels[known], shape))
    return mixes_differ(*counts)
