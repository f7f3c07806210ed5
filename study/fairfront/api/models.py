"""Takes a model out of a study, and uses it on new rows."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairfront.system.files import write_atomically
from fairfront_train.bundle import Model
from fairfront_train.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from fairfront.system.files import Folder


def load_model(folder: "Folder") -> Model:
    """An exported model, with `predict`, `predict_proba` and `transform`."""
    return Model.load(Path(folder))


def predict(model: "Folder", data: Any, *, out: "Folder | None" = None) -> "pd.DataFrame":
    """A `prediction` and a probability for each class, for each row. `out` is a CSV file to write."""
    from fairfront.reporting.tables import to_csv

    _check_not_input(out, data)
    loaded = load_model(model)
    frame = loaded.predict_frame(data)
    if out is not None:
        spelling = dict(zip(loaded.classes.tolist(), loaded.class_names, strict=True))
        write_atomically(
            Path(out), to_csv(frame.assign(prediction=frame["prediction"].map(spelling))).encode()
        )
    return frame


def encode(model: "Folder", data: Any, *, out: "Folder | None" = None) -> "np.ndarray":
    """The representation h of each row. `out` is a .npy file to write."""
    import numpy as np

    _check_not_input(out, data)
    h = load_model(model).transform(data)
    if out is not None:
        buffer = io.BytesIO()
        np.save(buffer, h, allow_pickle=False)
        write_atomically(Path(out), buffer.getvalue())
    return h


def _check_not_input(out: "Folder | None", data: Any) -> None:
    if out is not None and isinstance(data, str | Path) and Path(out).resolve() == Path(data).resolve():
        raise InputError(f"{out} is the input, which would be overwritten. Choose another --out.")
