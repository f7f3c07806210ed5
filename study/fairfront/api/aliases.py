"""The types of the public functions' arguments."""

import os
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import pandas as pd
from numpy.typing import ArrayLike

FilePath: TypeAlias = str | os.PathLike[str]

StoredData: TypeAlias = FilePath | Mapping[str, FilePath]
"""A data file, a corpus's folder, a study.yaml, `openml:ID`, `hf:OWNER/NAME`, or a file for each split."""

Data: TypeAlias = StoredData | pd.DataFrame | ArrayLike
"""Stored data, or a table or a matrix in memory."""

Column: TypeAlias = str | ArrayLike
"""The name of a column or, beside data in memory, a value for each row."""

Columns: TypeAlias = Column | Sequence[Column] | dict[str, ArrayLike] | pd.DataFrame
"""One column or several."""
