"""One study with a module, a penalty and a metric of the user's own, from its file to its predictions."""

import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import matthews_corrcoef

import fairfront
from fairfront.reporting.comparison import Comparison
from fairfront.store.record import StudyRecord, load
from fairfront_train.errors import InputError
from fairfront_train.training.member import Member
from fairfront_train.user_code import source
from tests.support import small
from tests.support.attackers import brief_attackers
from tests.support.in_process_cli import exit_status

CODE = """
import os
import random

import numpy as np
import torch
from torch import nn

if "RAN" in os.environ:
    open(os.environ["RAN"], "w").close()


class Net(nn.Module):
    def __init__(self, shape, width, depth=1, share=0.25, sizes=(8, 8, 8)):
        super().__init__()
        self.register_buffer("scale", torch.linspace(1, 2, shape[0]), persistent=False)
        self.layers = nn.Sequential()
        for size in sizes[:depth]:
            self.layers.extend([nn.LazyLinear(size), nn.BatchNorm1d(size), nn.ReLU(), nn.Dropout(share)])
        self.layers.append(nn.LazyLinear(width))

    def forward(self, x):
        x *= self.scale
        return self.layers(x + 0.1 * (random.random() - np.random.rand()) if self.training else x)


def means(h, logits, labels, groups):
    return (h[groups == 0].mean(0) - h[groups == 1].mean(0)).square().sum()


def matthews(labels, decisions, probabilities, groups, weights):
    covariance = np.cov(labels, decisions, aweights=weights) + 1e-12 * np.eye(2)
    return covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
"""
KEYS = {
    "module": "mine:Net",
    "penalty": "mine:means",
    "metrics": {"mcc": {"maximize": "mine:matthews"}},
    "objectives": ["mcc", "leakage"],
    "constraints": ["mcc>=0.1"],
    "trials": 4,
    "space": {
        "module.depth": {"low": 2, "high": 3},
        "module.share": {"low": 0.0, "high": 0.2, "when": "module.depth > 1"},
        "lambda_penalty": {"low": 0.1, "high": 10, "log": True},
        "baselines": {
            "no adversary": {"k": 0},
            "penalised": {"k": 0, "lambda_penalty": 10.0},
            "fixed encoder": {"k": 0, "layers": 0},
        },
    }
    | {"width": 3, "epochs": 3, "min_epoch_steps": 8, "lr": 0.03},
}
ROWS = small.table()


def written(folder):
    spec = small.write_spec(folder, **KEYS)
    (folder / "mine.py").write_text(CODE)
    return spec


@pytest.fixture(scope="module", autouse=True)
def quickly():
    with small.in_process(), brief_attackers():
        yield


@pytest.fixture(scope="module")
def study(quickly, tmp_path_factory):
    spec = written(tmp_path_factory.mktemp("own"))
    fairfront.run(spec, quiet=True)
    return spec.parent / "out"


@pytest.fixture(scope="module")
def model(study):
    fairfront.export(study, trial=3, out=study.parent / "model")
    return study.parent / "model"


@pytest.fixture
def ran(tmp_path, monkeypatch):
    """A file that appears when the user's code runs, as it would in a new process."""
    monkeypatch.setenv("RAN", str(tmp_path / "ran"))
    source._run.cache_clear()
    return tmp_path / "ran"


def test_the_modules_keywords_are_searched_and_have_its_own_defaults(study):
    results = load(study)
    assert [trial.state for trial in results.trials] == ["complete"] * 4
    assert results.defaults["module.share"] == 0.25 and "module.sizes" not in results.defaults
    assert results.trials[3].method == "adversary + own penalty"
    for number, depth in ((0, 1), (3, results.trials[3].params["module.depth"])):
        weights = StudyRecord.open(study).storage.load_model(number)
        assert weights.count(b"running_mean") == depth


def test_the_penalty_brings_the_groups_means_together(study, tmp_path):
    distances = []
    for number in (0, 1):
        fairfront.export(study, trial=number, out=tmp_path)
        h = pd.DataFrame(fairfront.encode(tmp_path, ROWS, trust_code=True))
        distances.append(
            np.linalg.norm(h.groupby(ROWS["sex"]).mean().diff().iloc[1]) / np.linalg.norm(h.std())
        )
    assert distances[1] < distances[0] / 2


def test_the_metric_is_that_of_the_exported_model_and_has_an_interval(study, model):
    test, rows = load(study).recommended, ROWS[ROWS["part"] == "test"]
    fairfront.export(study, out=study.parent / "best")
    predictions = fairfront.load_model(study.parent / "best", trust_code=True).predict(rows)
    assert test.test["mcc"] == pytest.approx(matthews_corrcoef(rows["hired"], predictions))
    low, high = test.test_scores.intervals["mcc"]
    assert low + 0.03 < test.test["mcc"] < high - 0.03
    assert max(trial.dev["mcc"] for trial in load(study).front) == max(
        t.dev["mcc"] for t in load(study).trials
    )


def test_a_rows_h_depends_on_neither_chance_nor_its_batch(model):
    loaded = fairfront.load_model(model, trust_code=True)
    np.testing.assert_array_equal(loaded.transform(ROWS), loaded.transform(ROWS))
    np.testing.assert_allclose(loaded.transform(ROWS[:1]), loaded.transform(ROWS)[:1], atol=1e-5)


def test_a_study_that_is_killed_and_loses_its_file_resumes_to_the_same_end(study, tmp_path):
    spec = written(tmp_path)
    with small.killed_at(Member, "end_epoch", call=5):
        fairfront.run(spec, quiet=True)
    (tmp_path / "mine.py").write_text(CODE.replace("0.1 *", "0.2 *"))
    for go_on in (lambda: fairfront.resume(tmp_path / "out"), lambda: fairfront.run(spec)):
        with pytest.raises(InputError, match=r"(?s)mine.py has changed.*\n  - .*0\.1 \*.*\n  \+ .*0\.2 \*"):
            go_on()
    (tmp_path / "mine.py").unlink()
    fairfront.resume(tmp_path / "out", quiet=True)
    resumed, whole = small.substance(tmp_path / "out"), small.substance(study)
    assert resumed["models"] == whole["models"]
    assert [trial[5] for trial in resumed["trials"]] == [trial[5] for trial in whole["trials"]]


def test_the_code_is_in_the_fingerprint_and_is_not_taken_for_data(study, finished):
    own, other = load(study), load(finished)
    assert own.fingerprint.keys() - other.fingerprint.keys() == {"code mine.py"}
    comparison = Comparison([own, other])
    assert comparison.same_data and not [line for line in comparison.warnings if "The data of" in line]
    assert "mcc" not in other.trials[0].dev


def test_reading_a_study_runs_none_of_its_code(study, ran, tmp_path):
    script = f"""
import sys, fairfront
fairfront.status({str(study)!r})
assert "torch" not in sys.modules and "pydantic" not in sys.modules
print(fairfront.load({str(study)!r}).front_frame()["dev_mcc"].max())
fairfront.report({str(study)!r}, out={str(tmp_path / "page.html")!r})
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert printed.returncode == 0, printed.stderr
    assert float(printed.stdout) == max(trial.dev["mcc"] for trial in load(study).front)
    assert "module.depth" in (tmp_path / "page.html").read_text()
    for command in ("status", "front"):
        assert exit_status(command, study) == 0
    fairfront.inspect(study.parent / "study.yaml")
    assert not ran.exists()


@pytest.mark.parametrize(("command", "name"), [("predict", "rows.csv"), ("encode", "h.npy")])
def test_a_model_runs_its_code_only_when_trusted(study, model, ran, tmp_path, capsys, command, name):
    arguments = (command, model, study.parent / "data.csv", "--out", tmp_path / name)
    assert exit_status(*arguments) == 2
    assert f"Read {model / 'module.py'}. If you trust it, give --trust-code" in capsys.readouterr().err
    assert not ran.exists() and not (tmp_path / name).exists()
    assert exit_status(*arguments, "--trust-code") == 0
    assert ran.exists() and (tmp_path / name).exists()


def test_evaluate_needs_the_same_trust(study, model, ran):
    assert exit_status("evaluate", study.parent / "data.csv", "--model", model) == 2
    assert not ran.exists()
    assert exit_status("evaluate", study.parent / "data.csv", "--model", model, "--trust-code") == 0


def test_the_reference_models_are_measured_by_the_metric_too(tmp_path):
    space = KEYS["space"] | {"baselines": {"penalised": {"k": 0, "lambda_penalty": 1.0}}}
    keys = {"space": space, "trials": 1, "reference_models": True}
    fairfront.run(written(tmp_path), quiet=True, **keys)
    results = load(tmp_path / "out")
    assert results.state == "finished" and len(results.reference_models) == 3
    for scored in (*results.trials, *results.reference_models):
        assert scored.dev_scores.metrics["mcc"] > 0.2 and scored.test_scores.metrics["mcc"] > 0.2


def test_the_copy_that_people_read_is_the_code_that_runs(model, ran, tmp_path):
    assert (model / "module.py").read_text() == CODE and "trust_code=True" in (
        model / "README.md"
    ).read_text()
    shutil.copytree(model, tmp_path / "model")
    (tmp_path / "model" / "module.py").write_text("# Nothing to see.\n")
    with pytest.raises(InputError, match="differs from the code that the model holds"):
        fairfront.load_model(tmp_path / "model", trust_code=True)
    assert not ran.exists()


def test_a_model_without_the_module_needs_no_trust(study, model, ran, tmp_path):
    shutil.copytree(model, tmp_path / "model")
    fairfront.export(study, trial=2, out=tmp_path / "model")
    assert not (tmp_path / "model" / "module.py").exists()
    assert len(fairfront.load_model(tmp_path / "model").predict(ROWS)) == len(ROWS)


def test_onnx_refuses_the_module_and_runs_none_of_it(study, model, ran, tmp_path):
    with pytest.raises(InputError, match="a `module` of your own"):
        fairfront.export(study, trial=3, format="onnx", out=tmp_path / "model.onnx")
    assert not ran.exists()


def test_a_pickled_model_finds_its_class_where_the_file_has_not_run(model):
    loaded = fairfront.load_model(model, trust_code=True)
    pickled = pickle.dumps(loaded)
    source._run.cache_clear()
    for name in [name for name in sys.modules if name.startswith("fairfront_user_")]:
        del sys.modules[name]
    np.testing.assert_array_equal(pickle.loads(pickled).transform(ROWS), loaded.transform(ROWS))


@pytest.mark.mlflow
def test_mlflow_runs_the_code_only_when_the_variable_allows_it(model, monkeypatch):
    import mlflow.pyfunc
    from mlflow.types.schema import Schema

    monkeypatch.setattr(Schema, "pandas_types", Schema.pandas_types)
    with pytest.raises(InputError, match="FAIRFRONT_TRUST_CODE=1"):
        mlflow.pyfunc.load_model(os.fspath(model))
    monkeypatch.setenv("FAIRFRONT_TRUST_CODE", "1")
    served = mlflow.pyfunc.load_model(os.fspath(model)).predict(ROWS[["skill", "height", "town"]])
    assert list(served["prediction"]) == list(fairfront.load_model(model, trust_code=True).predict(ROWS))


def test_init_names_the_file_and_does_not_copy_it(study, tmp_path):
    folder = study.parent
    keys = {"label": "hired", "protected": "sex", "module": f"{folder}/mine:Net"}
    path = fairfront.init(folder / "data.csv", out=folder / "specs" / "new.yaml", **keys)
    keys = yaml.safe_load(path.read_text())
    assert keys["module"] == "../mine:Net" and "nn.Module)" not in json.dumps(keys)
