"""The reference lines that a leakage figure is read against."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fairfront_train.audit import suites
from fairfront_train.audit.attack import Attack, Progress
from fairfront_train.audit.leakage import leakage, leakage_alone
from fairfront_train.audit.pooling import pooled_guesses
from fairfront_train.audit.sampling import AttackRows, balance, cell_counts, stratified_group_folds, stream
from fairfront_train.datasets.dataset import Dataset, Tokens

_SHUFFLED_WIDTH = 4
_TOKEN_FOLDS = 10


def reference_lines(dataset: Dataset, *, seed: int, device: str) -> dict[str, dict[str, float]]:
    """The value of each of `metrics.REFERENCES` on `dev` and, if the dataset has it, `test`."""
    rows, schema = input_rows(dataset, seed), dataset.schema
    inputs = _strongest(rows, suites.REPRESENTATION, len(schema.groups), seed, device)
    lines = baselines(
        rows, len(schema.groups), len(schema.classes) * schema.has_label, seed=seed, device=device
    )
    lines = {name: lines[name] | {"leakage_input": inputs[name]} for name in lines}
    return lines | {"dev": _out_of_fold(dataset, seed, device)} if dataset.folds else lines


def input_rows(dataset: Dataset, seed: int) -> dict[str, AttackRows]:
    """Each split's inputs, in a form that attackers can read."""
    rows, shape = _known(dataset, seed), (len(dataset.schema.groups), len(dataset.schema.classes))
    return rows if dataset.text is None else _with_bags(rows, dataset.text, shape, seed)


def _known(dataset: Dataset, seed: int) -> dict[str, AttackRows]:
    splits = {"train": dataset.attack or dataset.train, "dev": dataset.dev, "test": dataset.test}
    return {
        name: AttackRows.known(split.features, split.groups, split.labels, split.persons, seed, split.weights)
        for name, split in splits.items()
        if split is not None
    }


def _out_of_fold(dataset: Dataset, seed: int, device: str) -> dict[str, float]:
    """On the rows that the trials are scored on, since the best of many attackers scores higher on fewer."""
    schema, folds = dataset.schema, [_known(fold, seed) for fold in dataset.folds]
    codes = np.eye(len(schema.classes), dtype=np.float32)

    def strongest(
        attackers: Sequence[suites.Attacker], view: Callable[[AttackRows, str], AttackRows]
    ) -> float:
        guesses, held_out = [], []
        for fold in folds:
            rows = {name: view(part, name) for name, part in fold.items()}
            attack = Attack(rows, group_count=len(schema.groups), seed=seed, device=device)
            guesses.append(attack.run(attackers, "full")["test"])
            held_out.append(rows["test"])
        groups = np.concatenate([part.groups for part in held_out])
        weights = np.concatenate([part.weights for part in held_out])
        return leakage(pooled_guesses(guesses), groups, weights[:, None]).estimate().value

    lines = {
        "leakage_chance": 1 / len(np.unique(np.concatenate([fold["test"].groups for fold in folds]))),
        "leakage_shuffled": strongest(suites.REPRESENTATION, lambda part, name: _shuffled(part, seed, name)),
        "leakage_input": strongest(suites.REPRESENTATION, lambda part, _: part),
    }
    if schema.has_label:
        lines["leakage_label"] = strongest(suites.LABEL, lambda part, _: replace(part, x=codes[part.labels]))
    return lines


def baselines(
    rows: dict[str, AttackRows],
    group_count: int,
    class_count: int | None,
    *,
    seed: int,
    device: str,
    progress: Progress | None = None,
) -> dict[str, dict[str, float]]:
    """For each scored split: the leakage of chance, of shuffled groups and of the label, if any."""
    shuffled = {name: _shuffled(part, seed, name) for name, part in rows.items()}
    lines = {
        "leakage_shuffled": _strongest(shuffled, suites.REPRESENTATION, group_count, seed, device, progress)
    }
    if class_count:
        lines["leakage_label"] = label_alone(rows, group_count, class_count, seed, device, progress)
    return {
        name: {"leakage_chance": 1 / len(np.unique(part.groups))} | {k: v[name] for k, v in lines.items()}
        for name, part in rows.items()
        if name != "train"
    }


def label_alone(
    rows: dict[str, AttackRows],
    group_count: int,
    class_count: int,
    seed: int,
    device: str = "cpu",
    progress: Progress | None = None,
) -> dict[str, float]:
    codes = np.eye(class_count, dtype=np.float32)
    labels = {name: replace(part, x=codes[part.labels]) for name, part in rows.items()}
    return _strongest(labels, suites.LABEL, group_count, seed, device, progress)


def _with_bags(
    rows: dict[str, AttackRows], tokens: Tokens, shape: tuple[int, int], seed: int
) -> dict[str, AttackRows]:
    """Replaces token ids by bags of words, since an id read as a number tells an attacker nothing."""
    from fairfront_train.audit.bags import Bags

    train, dev, first = rows["train"], rows["dev"], rows["train"].x.shape[1] - tokens.columns
    weights = balance(
        train.groups, train.labels, cell_counts(dev.groups, dev.labels, shape), False, train.weights
    )
    bags = Bags(train.x[:, first:], train.groups, weights, (shape[0], tokens.vocabulary), seed)
    folds = stratified_group_folds(train.groups, train.persons, _TOKEN_FOLDS, stream(seed, "tokens"))

    def inputs(part: AttackRows) -> np.ndarray:
        words = bags.of_fitted(folds) if part is train else bags.of_new(part.x[:, first:])
        return np.hstack([part.x[:, :first], words])

    return {name: replace(part, x=inputs(part)) for name, part in rows.items()}


def _shuffled(rows: AttackRows, seed: int, split: str) -> AttackRows:
    """The rows with their groups shuffled. With nothing to find, a narrow sketch of the vectors is enough."""
    rng = stream(seed, "shuffle", split)
    _, first, person = np.unique(rows.persons, return_index=True, return_inverse=True)
    one_group_each = np.array_equal(rows.groups[first][person], rows.groups)
    groups = rng.permutation(rows.groups[first])[person] if one_group_each else rng.permutation(rows.groups)
    sketch = stream(seed, "sketch").standard_normal((rows.x.shape[1], _SHUFFLED_WIDTH), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        # Values near the largest float can overflow in the sum.
        return replace(rows, x=np.nan_to_num(rows.x @ sketch), groups=groups)


def _strongest(
    rows: dict[str, AttackRows],
    attackers: Sequence[suites.Attacker],
    group_count: int,
    seed: int,
    device: str,
    progress: Progress | None = None,
) -> dict[str, float]:
    attack = Attack(rows, group_count=group_count, seed=seed, device=device)
    found = leakage_alone(attack, attackers, "full", progress)
    return {name: own.estimate().value for name, own in found.items()}
