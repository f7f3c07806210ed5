"""Both papers' folders: a file for each label × attribute cell, split by position."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairfront_train.datasets import limits
from fairfront_train.datasets.cells.table import VECTORS, Origin, Table
from fairfront_train.datasets.cells.values import name_key
from fairfront_train.datasets.corpora import layouts
from fairfront_train.datasets.corpora.layouts import CELLS, TEXT, VOCABULARY
from fairfront_train.datasets.corpora.token_ids import as_words, read_token_ids, read_vocabulary
from fairfront_train.datasets.readers.files import failing_as
from fairfront_train.datasets.readers.vectors import as_matrix
from fairfront_train.datasets.splitting.splits import DEV, TEST, TRAIN, split_code
from fairfront_train.errors import InputError


@dataclass(frozen=True)
class _Sizes:
    """How a paper splits each cell file: train, then dev, then test."""

    name: str
    rows: int
    """The number of rows up to the end of the test split."""
    held_out: int
    """The number of dev rows, which is also the number of test rows."""
    train_rows: int
    """The number of train rows in all four files together."""
    later_rows_train: bool = False
    """Whether rows after the test rows may train too."""


# Elazar and Goldberg have no dev set: here it is the end of their train lines.
_DIAL = _Sizes("DIAL", 44_000, 2_500, 166_000, later_rows_train=True)
# The lines after PAN16's test lines are by the test authors.
_PAN16 = _Sizes("PAN16", 42_500, 2_500, 160_000)
_DEEPMOJI = _Sizes("DeepMoji", 44_000, 2_000, 100_000)


def read_token_folder(folder: Path, wanted: Sequence[str]) -> Table:
    """Elazar and Goldberg's token ids, as text with a space between tokens."""
    *paths, vocabulary = _existing(folder, [*CELLS, VOCABULARY])
    words = np.array(as_words(read_vocabulary(vocabulary)), dtype=object)
    cells = [[" ".join(words[ids]) for ids in read_token_ids(path, len(words))] for path in paths]
    columns, lengths = _column_names(folder, wanted), [len(cell) for cell in cells]
    is_pan16 = columns[1] in layouts.PAN16_ATTRIBUTES or _PAN16.rows <= min(lengths) < _DIAL.rows
    sizes = _PAN16 if is_pan16 else _DIAL
    table = _split_by_position(folder, paths, lengths, columns, sizes, "line")
    texts = [
        text for cell, origin in zip(cells, table.origins, strict=True) for text in cell[: len(origin.lines)]
    ]
    table.columns[TEXT] = pd.Series(texts, dtype=object)
    table.form = {folder.name: {"format": f"Elazar and Goldberg's token ids, split as {sizes.name}"}}
    return table


def read_vector_folder(folder: Path, wanted: Sequence[str]) -> Table:
    """Han et al.'s vectors: four arrays, or four under each of train, dev and test."""
    names, columns = [f"{cell}.npy" for cell in CELLS], _column_names(folder, wanted)
    parts = layouts.split_folders(folder)
    if parts and split_code(parts[0].name) != TRAIN:
        raise InputError(f"{folder} has {parts[0].name}/ but no train/ with the four cell files.")
    paths = [path for part in parts or [folder] for path in _existing(part, names)]
    arrays = [_mapped(path, _source(folder, path)) for path in paths]
    lengths = [len(array) for array in arrays]
    if parts:
        table = _labelled(folder, paths, lengths, columns, "row")
        table.parts = np.repeat([split_code(path.parent.name) or TRAIN for path in paths], lengths)
        table.usual_train_rows = _DEEPMOJI.train_rows
    else:
        table = _split_by_position(folder, paths, lengths, columns, _DEEPMOJI, "row")
    table.matrices[VECTORS], table.beside_vectors = _stacked(table, arrays), True
    table.form = {folder.name: {"format": f"Han et al.'s vectors, {'in splits' if parts else 'flat'}"}}
    return table


def _existing(folder: Path, names: list[str]) -> list[Path]:
    if lacking := [name for name in names if not (folder / name).is_file()]:
        raise InputError(
            f"{folder} lacks {', '.join(lacking)}. This layout needs {', '.join(names[:-1])} and {names[-1]}."
        )
    return [folder / name for name in names]


def _source(folder: Path, path: Path) -> str:
    return path.relative_to(folder).as_posix()


def _column_names(folder: Path, wanted: Sequence[str]) -> tuple[str, str]:
    """Name the two halves of a file's name after the user's columns, or else after the folder."""
    said = [name_key(name) for name in wanted]
    task, attribute = layouts.column_names(folder)
    return (
        next((name for name in said if name in layouts.TASKS), task),
        next((name for name in said if name in layouts.ATTRIBUTES), attribute),
    )


def _labelled(
    folder: Path, paths: list[Path], lengths: list[int], columns: tuple[str, str], unit: str
) -> Table:
    limits.check_shape(folder.name, sum(lengths), 2)
    origins = [
        Origin(_source(folder, path), np.arange(1, length + 1), unit)
        for path, length in zip(paths, lengths, strict=True)
    ]
    table = Table(origins, {}, strings=set(columns), cell_files=True)
    for half, (column, meanings) in enumerate(zip(columns, (layouts.TASKS, layouts.ATTRIBUTES), strict=True)):
        values = [meanings[column][path.stem.split("_")[half] == "neg"] for path in paths]
        table.columns[column] = pd.Series(np.repeat(np.array(values, dtype=object), lengths), dtype=object)
    return table


def _split_by_position(
    folder: Path, paths: list[Path], lengths: list[int], columns: tuple[str, str], sizes: _Sizes, unit: str
) -> Table:
    end = min(*lengths, sizes.rows)
    if end < 3:
        raise InputError(
            f"{paths[lengths.index(end)]} is too short to split: a cell file needs three {unit}s or more."
        )
    held_out = max(end * sizes.held_out // sizes.rows, 1)
    read = lengths if sizes.later_rows_train else [min(length, sizes.rows) for length in lengths]
    table = _labelled(folder, paths, read, columns, unit)
    position = np.concatenate([np.arange(length) for length in read])
    table.parts = np.select(
        [position >= end, position >= end - held_out, position >= end - 2 * held_out],
        [TRAIN, TEST, DEV],
        TRAIN,
    )
    table.usual_train_rows = max(end * sizes.train_rows // sizes.rows, len(paths))
    table.skipped[f"after {unit} {sizes.rows:,} of a file"] = sum(lengths) - sum(read)
    if end < sizes.rows:
        table.warnings.append(
            f"{paths[lengths.index(end)].name} has {end:,} {unit}s, and the paper splits {sizes.rows:,}. The "
            f"splits are scaled down alike in each file: {unit}s {end - 2 * held_out + 1:,} to "
            f"{end - held_out:,} are dev, and the next {held_out:,} test."
        )
    return table


def _mapped(path: Path, source: str) -> NDArray[Any]:
    """Memory-map the array, since the published files hold far more rows than the paper uses."""
    with failing_as(source, "a NumPy array of numbers", ValueError):
        return as_matrix(np.lib.format.open_memmap(path, mode="r"), source)


def _stacked(table: Table, arrays: list[NDArray[Any]]) -> NDArray[np.float32]:
    width = arrays[0].shape[1]
    for origin, array in zip(table.origins, arrays, strict=True):
        if array.shape[1] != width:
            raise InputError(
                f"{origin.source} has vectors of width {array.shape[1]:,}, and {table.origins[0].source} of "
                f"width {width:,}. All must come from one encoder."
            )
    limits.check_size(table.source, 4 * len(table) * width, copies=2)
    blocks = [array[: len(origin.lines)] for origin, array in zip(table.origins, arrays, strict=True)]
    with np.errstate(over="ignore"):
        return np.concatenate(blocks, out=np.empty((len(table), width), dtype=np.float32))
