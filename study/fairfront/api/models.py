"""Takes a model out of a study, and uses it on new rows."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairfront.api.aliases import FilePath
from fairfront.system.files import Folder, write_atomically
from fairfront.system.outputs import check_output
from fairfront_train.serving.model import Model, ModelInput


def load_model(folder: Folder, *, trust_code: bool = False) -> Model:
    """Load an exported model. This imports none of Ray, Optuna, MLflow or scikit-learn.

    Parameters
    ----------
    folder : path
        The folder that `export` wrote.
    trust_code : bool, default False
        Whether to run the model's `module.py`, if its study had a `module`. It is refused otherwise.

    Returns
    -------
    Model
        The model, with `predict`, `predict_proba` and `transform`. To scikit-learn it is a fitted classifier.

    Raises
    ------
    InputError
        If the folder holds no model, a damaged one, or one of a newer format.

    Examples
    --------
    >>> model = fairfront.load_model("model")
    >>> model.predict("new.csv")
    """
    return Model.load(Path(folder), trust_code=trust_code)


def predict(
    model: Folder,
    data: ModelInput,
    *,
    out: FilePath | None = None,
    strict: bool = False,
    trust_code: bool = False,
) -> pd.DataFrame:
    """Predict the label of each row with an exported model.

    Parameters
    ----------
    model : path
        The folder that `export` wrote.
    data : path, DataFrame, array, or list of dicts or of texts
        Raw rows, in the form that the study read. The label and the protected columns are not needed.
    out : path, optional
        A CSV file to write the result to.
    strict : bool, default False
        Whether rows that would draw an `InputWarning` raise an `InputError` instead. Nothing is written then.
    trust_code : bool, default False
        Whether to run the model's `module.py`, if its study had a `module`. It is refused otherwise.

    Returns
    -------
    DataFrame
        A `prediction` column and a `probability_CLASS` column for any class, in the order of the rows.

    Examples
    --------
    >>> fairfront.predict("model", "new.csv", out="predictions.csv")
    """
    from fairfront.reporting.tables.writer import to_csv

    check_output(out, reads=[model, data])
    loaded = load_model(model, trust_code=trust_code)
    frame = loaded.predict_frame(data, strict=strict)
    if out is not None:
        spelling = (
            dict(zip(loaded.classes.tolist(), loaded.class_names, strict=True))
            if loaded.class_names
            else None
        )
        spelt = frame.assign(prediction=frame["prediction"].map(spelling)) if spelling else frame
        write_atomically(Path(out), to_csv(spelt).encode())
    return frame


def encode(
    model: Folder,
    data: ModelInput,
    *,
    out: FilePath | None = None,
    strict: bool = False,
    trust_code: bool = False,
) -> NDArray[np.float32]:
    """Compute the representation h of each row with an exported model.

    Parameters
    ----------
    model : path
        The folder that `export` wrote.
    data : path, DataFrame, array, or list of dicts or of texts
        Raw rows, in the form that the study read. The label and the protected columns are not needed.
    out : path, optional
        A .npy file to write the result to.
    strict : bool, default False
        Whether rows that would draw an `InputWarning` raise an `InputError` instead. Nothing is written then.
    trust_code : bool, default False
        Whether to run the model's `module.py`, if its study had a `module`. It is refused otherwise.

    Returns
    -------
    ndarray of shape (rows, width)
        The representation that the attackers were given, as float32.

    Examples
    --------
    >>> h = fairfront.encode("model", "new.csv", out="h.npy")
    """
    check_output(out, reads=[model, data])
    h = load_model(model, trust_code=trust_code).transform(data, strict=strict)
    if out is not None:
        buffer = io.BytesIO()
        np.save(buffer, h, allow_pickle=False)
        write_atomically(Path(out), buffer.getvalue())
    return h
