"""Stored studies keep their reading, and stored models warn through every entry."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import fairfront
from fairfront.cli import build_app
from fairfront.execution.study_data import StudyData
from fairfront.spec.data import load_study_data
from fairfront.spec.schema import validate
from fairfront.store import definition
from fairfront_train.bundle import _load_pyfunc
from fairfront_train.datasets.cells.rules import FIRST
from tests.support import small
from tests.support.tables import write

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"


def test_a_study_goes_on_by_the_rules_that_it_began_with(tmp_path, monkeypatch):
    monkeypatch.setattr(small, "load_study_data", lambda spec: load_study_data(spec, rules=FIRST))
    record = small.create(tmp_path, small.table().assign(patient_nbr=np.arange(600) // 3 * 977))
    spec = validate(definition.stored_spec(record))
    data = StudyData(spec)
    assert data.loaded.fingerprint == record.metadata.fingerprint != load_study_data(spec).fingerprint
    np.testing.assert_array_equal(*(data.hand_over(record, spec).train.features for _ in range(2)))


@pytest.mark.parametrize("command", ["predict", "encode"])
def test_a_command_warns_or_with_strict_writes_nothing(command, tmp_path):
    rows = write(tmp_path / "new.csv", pd.read_csv(STORED / "data.csv")[:7].assign(skill=None))
    arguments = [command, str(STORED / "model"), str(rows), "--out", str(out := tmp_path / "result")]
    assert isinstance(
        CliRunner().invoke(build_app(), [*arguments, "--strict"]).exception, fairfront.InputError
    )
    assert not out.exists()
    assert "Warning: In 7 of 7 rows, 'skill' is missing" in CliRunner().invoke(build_app(), arguments).stderr
    assert out.exists()


def test_the_served_model_warns():
    with pytest.warns(fairfront.InputWarning, match="'skill' is far outside"):
        _load_pyfunc(str(STORED / "model")).predict(pd.read_csv(STORED / "data.csv").assign(skill=1e6))


@pytest.mark.parametrize("command", [fairfront.predict, fairfront.encode])
def test_a_result_never_replaces_a_file_of_the_model(command, tmp_path):
    model = shutil.copytree(STORED / "model", tmp_path / "model")
    with pytest.raises(fairfront.InputError, match="would be overwritten"):
        command(model, STORED / "data.csv", out=model / "model.json")
