"""From the user's columns to the model's inputs, as `datasets/tabular/features.py` computes them."""

from collections import defaultdict
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront_train.datasets.cells.table import Table, numbered
from fairfront_train.datasets.cells.values import (
    ALWAYS_MISSING,
    TRUTHS,
    code_key,
    is_number,
    missing_in,
    missing_numbers,
    value_key,
)
from fairfront_train.datasets.preprocessor import Preprocessor
from fairfront_train.datasets.spec import ReadOptions
from fairfront_train.datasets.tabular.features import (
    LARGEST_INPUT,
    LARGEST_RAW,
    Categorical,
    Numeric,
    Vectors,
)
from fairfront_train.datasets.tabular.new_categories import new_categories
from fairfront_train.serving.onnx_file import spellings
from fairfront_train.serving.onnx_file.graph import Graph, unsupported


class Inputs(NamedTuple):
    features: str
    """What `Preprocessor.transform` gives."""
    slots: list[str]
    """For each categorical column, what `Categorical.slots` gives."""


def check_features(preprocessor: Preprocessor) -> None:
    if text := preprocessor.text:
        raise unsupported(f"it reads the text in {text.name!r}, and ONNX is for tables and vectors")


def read_columns(op: Graph, preprocessor: Preprocessor) -> Inputs:
    check_features(preprocessor)
    options, slots = preprocessor.options, []
    numeric = [feature for feature in preprocessor.features if isinstance(feature, Numeric)]
    # The numbers are computed together, values and then marks, and each column is then put in its place.
    blocks, order = [_numbers(op, numeric, options)] if numeric else [], list[int]()
    numbers, start = iter(range(len(numeric))), 2 * len(numeric)
    for feature in preprocessor.features:
        if isinstance(feature, Numeric):
            order += [position := next(numbers), position + len(numeric)][: feature.width]
            continue
        if isinstance(feature, Categorical):
            read = _number_slots if _holds_numbers(feature) else _text_slots
            slots.append(read(op, feature, options))
            blocks.append(op.cast(op("Equal", slots[-1], np.arange(feature.width)), np.float64))
        else:
            assert isinstance(feature, Vectors)
            blocks.append(_vectors(op, feature))
        order += range(start, start + feature.width)
        start += feature.width
    # A tree's or a bin's threshold was fitted to float32, and may lie between that and the exact value.
    return Inputs(op.single(op("Gather", op.join(blocks), order, axis=1)), slots)


def _numbers(op: Graph, features: list[Numeric], options: ReadOptions) -> str:
    def each(field: str) -> np.ndarray:
        return np.array([getattr(feature, field) for feature in features])

    kinds = {True: "Days since 1970-01-01 UTC, or NaN if missing.", False: "A number, or NaN if missing."}
    x = op.join([op.input(one.name, np.float64, [1], kinds[one.dates]) for one in features])
    missing = op("IsNaN", x)
    declared = [[] if one.dates else missing_numbers(options, one.name) for one in features]
    for values in zip_longest(*declared, fillvalue=np.nan):
        missing = op("Or", missing, op("Equal", x, np.array(values)))
    x = op("Where", op("Equal", x, np.inf), each("highest"), x)
    x = op("Where", op("Equal", x, -np.inf), each("lowest"), x)
    x = op("Where", missing, each("median"), x)
    if features[0].raw:
        return op.join([op("Clip", x, -LARGEST_RAW, LARGEST_RAW), op.cast(missing, np.float64)])
    x = op("Clip", op("Div", op("Sub", x, each("median")), each("spread")), -1e100, 1e100)
    # onnxruntime's Asinh takes only float32.
    size = op("Log", op("Add", op("Abs", x), op("Sqrt", op("Add", op("Mul", x, x), 1.0))))
    x = op("Where", each("heavy_tailed"), op("Mul", op("Sign", x), size), x)
    x = op("Clip", op("Div", op("Sub", x, each("mean")), each("deviation")), -LARGEST_INPUT, LARGEST_INPUT)
    return op.join([x, op.cast(missing, np.float64)])


def _vectors(op: Graph, feature: Vectors) -> str:
    x = op.input(feature.name, np.float64, feature.shape or [feature.width], "NaN where a cell is missing.")
    if feature.raw:
        return op("Where", op("Less", op("Abs", x), LARGEST_RAW), x, np.array(feature.means))
    x = op("Sub", op("Flatten", x), feature.means)
    x = op("Where", op("Less", op("Abs", x), np.inf), x, 0.0)
    return op("Clip", op("Mul", x, feature.scales), -LARGEST_INPUT, LARGEST_INPUT)


def _holds_numbers(feature: Categorical) -> bool:
    """Whether float64 keeps all that tells these categories apart. It would lose the zero of 038."""
    keys = [key.removesuffix(".0") for key in feature.categories if key]
    exact = all(is_number(key) and value_key(float(key)) == key for key in keys)
    return exact and len(set(keys)) == len(keys) > 0


def _slot(feature: Categorical, options: ReadOptions, cell: str | float) -> int:
    """How the model itself reads a cell, in a table of one row."""
    table = Table([numbered("", 1)], {feature.name: pd.Series([cell])})
    column = new_categories(table, feature.name, options, feature.categories, feature.codes)
    return int(feature.slots(column, np.arange(1))[0])


def _first_match(op: Graph, feature: Categorical, matches: list[str], slots: list[int]) -> str:
    """The slot of each row's first match, or else that of an unseen category."""
    found = op("Pad", op.cast(op.join(matches), np.float32), [0, 0, 0, 1], np.float32(1))
    return op("Gather", [*slots, len(feature.categories)], op("ArgMax", found, axis=1))


def _number_slots(op: Graph, feature: Categorical, options: ReadOptions) -> str:
    x = op.input(feature.name, np.float64, [1], "The number of a category, or NaN if missing.")
    known = [*(float(key) for key in feature.categories if key), *missing_numbers(options, feature.name)]
    slots = [_slot(feature, options, value) for value in (np.nan, *known)]
    return _first_match(op, feature, [op("IsNaN", x), op("Equal", x, known)], slots)


def _text_slots(op: Graph, feature: Categorical, options: ReadOptions) -> str:
    x = op.input(feature.name, object, [1], "A category, or the empty string if missing.")

    def slot(text: str) -> int:
        # The hidden character keeps the category `NAN`, whose key is `nan`, from being read as missing.
        return _slot(feature, options, f"{text}\u200b")

    unseen = len(feature.categories)
    patterns, numbers = defaultdict[int, list[str]](list), dict[str, int]()
    missing = missing_in(options, feature.name)
    by_value = {value_key(value) for value in missing if not isinstance(value, str)}
    declared = [key(value) for value in missing for key in (value_key, code_key)]
    for key in dict.fromkeys(["", *feature.categories, *declared, *TRUTHS]):
        if (own := slot(key)) == unseen and key not in feature.categories and not is_number(key):
            continue
        if is_number(key) and key == value_key(key) and (key in by_value or not feature.codes):
            numbers[key] = own
            patterns[own].append(spellings.number(key))
            continue
        codes = [key.replace(".", ","), f"{key}.0", f"{key},0"] if is_number(key) else []
        for text in dict.fromkeys([key, *codes]):
            plain, pointed = slot(text), slot(f"{text}.")
            patterns[plain].append(spellings.folding_to(text, optional_point=pointed == plain))
            if pointed != plain:
                patterns[pointed].append(spellings.folding_to(f"{text}."))
    patterns.pop(unseen, None)

    alternatives = [spellings.exactly(ALWAYS_MISSING), *map("|".join, patterns.values())]
    matches = [op("RegexFullMatch", x, pattern=pattern) for pattern in alternatives]
    if numbers := {key: own for key, own in numbers.items() if own != unseen}:
        has_exponent = op("RegexFullMatch", x, pattern=spellings.WITH_EXPONENT)
        value = op.cast(op("Where", has_exponent, x, np.array("nan", object)), np.float64)
        matches.append(op("Equal", value, [float(key) for key in numbers]))
    return _first_match(op, feature, matches, [slot(""), *patterns, *numbers.values()])
