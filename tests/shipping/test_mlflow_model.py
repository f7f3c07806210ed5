"""An exported model behind MLflow's own scoring server."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairfront
from tests.support.exports import applicants, write_model
from tests.support.tables import load, load_frame

pytestmark = pytest.mark.mlflow


@cache
def pyfunc_of(folder):
    import mlflow

    return mlflow.pyfunc.load_model(str(folder))


def served(folder, body):
    import mlflow
    from mlflow.pyfunc.scoring_server import invocations

    model = pyfunc_of(folder)
    text, kind = (body, "text/csv") if isinstance(body, str) else (json.dumps(body), "application/json")
    reply = invocations(text, kind, model, model.metadata.get_input_schema())
    answer = pd.DataFrame(json.loads(reply.response)["predictions"])
    assert mlflow.models.infer_signature(answer).inputs == model.metadata.get_output_schema()
    return answer


def requests(frame):
    records = json.loads(frame.to_json(orient="records"))
    return [
        {"dataframe_split": json.loads(frame.to_json(orient="split"))},
        {"dataframe_records": records},
        {"instances": records},
        {"inputs": records},
        {"inputs": {name: [record[str(name)] for record in records] for name in frame}},
        frame.to_csv(index=False),
    ]


@pytest.mark.parametrize(
    "features", [["skill", "height", "town", "years", "grade"], ["town", "team"], ["years"]]
)
def test_a_table_model_takes_every_form_of_request(tmp_path, features):
    import mlflow

    rows = applicants().assign(team=lambda rows: "t" + rows["grade"].astype(str))
    folder = write_model(tmp_path, load_frame(rows, features=features, categorical=["grade"]))
    model, pyfunc = fairfront.load_model(folder), pyfunc_of(folder)
    assert pyfunc.metadata.get_input_schema().required_input_names() == sorted(features)
    assert rows[:30][["height", "town"]].isna().any().all()
    for part in (rows[:30], rows.dropna()[:5], rows.dropna()[:1], rows[rows["town"].isna()][:1]):
        expected = model.predict_frame(part)
        pd.testing.assert_frame_equal(pyfunc.predict(part.astype({"team": "category"})), expected)
        for body in (*requests(part), *requests(part[features])):
            pd.testing.assert_frame_equal(served(folder, body), expected.reset_index(drop=True))
    with pytest.raises(mlflow.MlflowException, match=f"missing inputs.*{features[0]}"):
        served(folder, {"dataframe_records": requests(rows[:2].drop(columns=features[0]))[2]["instances"]})


def test_a_vector_model_takes_every_form_of_request(tmp_path):
    import mlflow

    rows = applicants()
    matrix = rows[["years", "height", "skill"]].to_numpy()
    np.savez(tmp_path / "v.npz", x=matrix, hired=rows["hired"] == "yes", sex=rows["sex"] == "Male")
    folder = write_model(tmp_path / "model", load(tmp_path / "v.npz"))
    frame = pd.DataFrame(matrix[:30]).astype({0: int})
    expected, lists = fairfront.predict(folder, frame), json.loads(frame.to_json(orient="values"))
    split, records, *_, csv = requests(frame)
    for body in (split, records, csv, {"inputs": lists}, {"instances": lists}):
        pd.testing.assert_frame_equal(served(folder, body), expected)
    with pytest.raises(mlflow.MlflowException, match="Shape of input"):
        served(folder, {"inputs": [[1, 2, 3, 4]]})


def test_the_served_prediction_follows_the_threshold(tmp_path):
    rows = applicants()
    answer = served(write_model(tmp_path, load_frame(rows, threshold=0.8)), requests(rows)[0])
    assert (answer["prediction"] == "yes").equals(answer["probability_yes"] >= 0.8)
    assert answer["probability_yes"].between(0.5, 0.8).any()


def test_mlflow_still_needs_to_be_taught_to_read_csv_under_any():
    from mlflow import MlflowException
    from mlflow.types.schema import AnyType, ColSpec, Schema

    from fairfront.exporting.pyfunc import _strict_pandas_types

    with pytest.raises(MlflowException):
        _strict_pandas_types(Schema([ColSpec(AnyType(), "years")]))


def test_a_model_of_the_first_release_is_served_as_it_was():
    import mlflow

    stored = Path(__file__).parents[1] / "fixtures/format-1"
    answer = mlflow.pyfunc.load_model(str(stored / "model")).predict(pd.read_csv(stored / "data.csv"))
    pd.testing.assert_frame_equal(answer, pd.read_csv(stored / "predictions.csv"), atol=1e-5)


def test_a_text_model_takes_bare_texts_too(tmp_path):
    rows = applicants(200).assign(note=lambda rows: "the panel said " + rows["hired"])
    folder = write_model(tmp_path, load_frame(rows[["note", "hired", "sex"]], text="note"), embedding=4)
    expected, texts = fairfront.predict(folder, rows[:6]), rows["note"][:6].tolist()
    for body in (*requests(rows[:6]), *requests(rows[["note"]][:6]), {"inputs": texts}, {"instances": texts}):
        pd.testing.assert_frame_equal(served(folder, body), expected)


@pytest.mark.parametrize("signed", [["Yes", "no"], ["no", "Yes"]], ids=["sorted", "as 0.1.0 listed them"])
def test_the_answers_columns_follow_the_signature(signed, tmp_path):
    rows = applicants().replace("yes", "Yes")
    file = write_model(tmp_path, load_frame(rows)) / "MLmodel"
    first, second = signed
    file.write_text(re.sub("_(Yes|no)", lambda m: f"_{first if m[1] == 'Yes' else second}", file.read_text()))
    answer = served(tmp_path, rows.to_csv(index=False))
    assert list(answer) == ["prediction", *(f"probability_{name}" for name in signed)]
    pd.testing.assert_frame_equal(answer, fairfront.predict(tmp_path, rows), check_like=True)
