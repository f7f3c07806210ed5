"""A regression from its table to each place where it is shown or served."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.base import is_regressor
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import fairfront
from fairfront.core.methods import REPAIR
from fairfront.store.record import load
from fairfront_train.serving.model import read_parts
from fairfront_train.serving.onnx_file.model import to_onnx
from tests.support import old_runtimes, small
from tests.support.attackers import brief_attackers
from tests.support.browser import chromium, new_page, watching
from tests.support.exports import BRIEF, write_model
from tests.support.in_process_cli import exit_status
from tests.support.manual import ROOT, code_blocks
from tests.support.reviews import reviews
from tests.support.tables import load_frame
from tests.support.wages import PAY, wages

ROWS = wages(2400).assign(old=lambda rows: (35_000 + 9000 * rows.skill) * rows.years).drop(columns="pay")
KEYS = PAY | {"label": "earned", "exposure": "years", "objectives": []}
QUICK = {"extends": "default", "epochs": 4, "min_epoch_steps": 20, "lr": 0.02}
DEV, TEST = (ROWS[ROWS.part == part] for part in ("dev", "test"))


def studied(folder, rows=ROWS, **keys):
    with small.in_process(), brief_attackers():
        fairfront.run(small.write_spec(folder, rows, **KEYS | keys), quiet=True)
    results = load(folder / "out")
    assert results.state == "finished" and not results.failures and not any(t.failure for t in results.trials)
    return results


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pay")
    studied(folder, space=QUICK, trials=6, loss="gamma", incumbent="old", reference_models=True, max_cost=0.5)
    fairfront.export(folder / "out", out=folder / "model")
    return folder


def test_the_simple_methods_compete_and_the_recommended_model_closes_the_gap(folder):
    results = load(folder / "out")
    assert results.objectives == ["r2", "ks_gap", "leakage"]
    assert [t.method for t in results.simple] == ["boosted trees", "linear model", "linear model + LEACE"]
    assert min(trial.test["r2"] for trial in results.shown) > results.chance["r2"] + 0.1
    repair = results.reference_model(REPAIR)
    # On 600 rows, groups that do not differ have a gap too.
    noise = results.plain.dev_scores.shuffled["ks_gap"]
    plain, fairest = results.plain.dev["ks_gap"] - noise, min(trial.dev["ks_gap"] for trial in results.front)
    assert max(repair.dev["ks_gap"], fairest) - noise < 0.6 * plain
    assert results.recommended.dev["ks_gap"] - noise < 0.8 * plain
    assert results.reference_model("incumbent").test["r2"] == pytest.approx(r2_score(TEST.earned, TEST.old))


@pytest.mark.parametrize("number", range(6))
def test_each_export_gives_what_was_audited_and_matches_the_total_on_dev_rows(folder, tmp_path, number):
    with brief_attackers():
        point = fairfront.export(folder / "out", trial=number, out=tmp_path / "model")
    model = fairfront.load_model(tmp_path / "model")
    assert is_regressor(model) and not hasattr(model, "predict_proba")
    assert model.score(TEST, TEST.earned) == pytest.approx(point["test"]["r2"])
    rates = model.predict(TEST) / TEST.years
    gap = ks_2samp(*(own.round(4) for _, own in rates.groupby(TEST.sex))).statistic
    assert gap == pytest.approx(point["test"]["ks_gap"], abs=1e-9)
    assert model.predict(DEV).sum() == pytest.approx(DEV.earned.sum(), rel=1e-6)


def test_the_commands_speak_of_numbers(folder, capsys):
    out, model, data = (folder / name for name in ("out", "model", "data.csv"))
    commands = [["inspect", folder / "study.yaml"], ["front", out], ["trials", out], ["compare", out, out]]
    commands += [["report", out, "--paper", folder / "paper"], ["front", out, "--csv"]]
    commands += [["predict", model, data, "--out", folder / "p.csv"], ["export", out, "--out", model]]
    commands += [["evaluate", data, "--model", model, "--require", "ks_gap<=1, actual_over_expected<1.1"]]
    commands += [["evaluate", data, "--scores", "old", "--label", "earned", "--protected", "sex"]]
    commands += [["evaluate", data, "--scores", "old", "--task", "regression", "--protected", "sex"]]
    with brief_attackers():
        assert [exit_status(*command) for command in commands] == [0] * len(commands)
    said, card = capsys.readouterr().out, (model / "README.md").read_text()
    assert "this is a regression" in said and "reads the attribute" in said and "Mean prediction" in card
    assert not re.search(
        r"(?<!adversary.)accuracy|probabilit|recall", (said + card).replace("\\", "").lower()
    )
    assert pd.read_csv(folder / "p.csv").to_dict("list") == {
        "prediction": pytest.approx(fairfront.load_model(model).predict(ROWS))
    }


def test_later_rows_are_held_against_the_card_and_a_missing_exposure_is_told(folder):
    with brief_attackers():
        same, dearer = (
            fairfront.evaluate(TEST.assign(earned=TEST.earned * factor), model=folder / "model")
            for factor in (1, 0.7)
        )
    assert same.metrics["deviance"] == pytest.approx(
        same.card["metrics"]["deviance"]
    ) and not same.moved.keys() & {"r2", "ks_gap"}
    assert dearer.moved["actual_over_expected"] == "worse"
    model = fairfront.load_model(folder / "model")
    with pytest.warns(fairfront.InputWarning, match="exposure of 1"):
        np.testing.assert_allclose(
            model.predict(TEST.drop(columns="years")), model.predict(TEST) / TEST.years
        )


@pytest.mark.browser
def test_the_report_draws_each_groups_predictions(folder):
    with chromium() as browser, watching(new_page(browser), folder / "out" / "report.html") as page:
        lines = page.locator("#distributions").evaluate(
            "chart => chart.data.map(line => [line.name, line.x[6]])"
        )
        groups = load(folder / "out").recommended.test_scores.by_group
        assert dict(lines) == pytest.approx(
            {name: own["percentile:50"] for name, own in groups.items()}, rel=1e-5
        )
        assert f"{groups['Male']['mean']:.0f}" in page.inner_text("#groups")


@pytest.mark.parametrize(
    "keys",
    [
        {"loss": "absolute", "weight": "w", "space": small.SPACE | {"levels": 6, "eraser": "leace"}},
        {"loss": "poisson", "folds": 2, "reference_models": True, "space": QUICK, "trials": 5},
        {
            "loss": "tweedie",
            "group_by": "person",
            "repeats": 2,
            "protected": ["sex", "height"],
            "cut": {"height": "median"},
        },
        {
            "split": None,
            "split_by_time": "person",
            "prune": True,
            "objectives": ["rmse", "wasserstein_gap"],
            "trials": 6,
        },
        {
            "estimate_attribute": False,
            "space": QUICK,
            "trials": 5,
            "objectives": ["deviance", "leakage_within_label"],
        },
    ],
    ids=lambda keys: ", ".join(keys),
)
def test_the_other_keys_of_a_study_work(tmp_path, keys):
    rows = ROWS[:900].assign(
        w=1 + np.arange(900) % 3,
        person=lambda t: t.groupby("part").cumcount() // 2 * 3 + t.part.factorize()[0],
    )
    best = studied(tmp_path, rows.drop(columns="old"), **{"trials": 2} | keys).recommended
    assert best.test["r2"] > 0.6 and best.dev["actual_over_expected"] == pytest.approx(
        1, abs=0.03 if "folds" in keys else 1e-6
    )
    with brief_attackers():
        fairfront.export(tmp_path / "out", out=tmp_path / "model")
    if "cut" in keys:
        assert "differences within a range were not attacked" in (tmp_path / "model/README.md").read_text()
        assert json.loads((tmp_path / "model/model.json").read_text())["study_keys"]["cut"] == {
            "height": [np.quantile(rows.height, 0.5, method="higher")]
        }


def test_text_and_a_users_own_code_predict_a_number(tmp_path):
    rows = (
        reviews(400)
        .assign(stars=lambda t: 2.0 * (t.liked == "yes") + np.linspace(0, 1, 400))
        .drop(columns="liked")
    )
    keys = {"label": "stars", "protected": "from", "exposure": None, "trials": 1}
    assert (
        studied(tmp_path / "text", rows, **keys, text="review", encoder="lstm").recommended.test["r2"] > 0.5
    )
    (tmp_path / "own.py").write_text(
        "import numpy as np, torch\n"
        "def net(shape, width): return torch.nn.Linear(shape[0], width)\n"
        "def bias(actual, predicted, scores, groups, weights):\n"
        "    return np.average(predicted - actual, weights=weights)\n"
    )
    own = {"module": "own:net", "metrics": {"bias": {"minimize": "own:bias"}}, "trials": 1, "drop": ["old"]}
    best = studied(tmp_path, **own).recommended
    assert best.test["r2"] > 0.6 and best.dev["bias"] == pytest.approx(0, abs=1e-3) != best.test["bias"]


def test_a_study_that_is_stopped_and_resumed_ends_the_same(tmp_path):
    keys = KEYS | {"space": QUICK, "trials": 5, "concurrency": 1}
    whole, parted = (small.create(tmp_path / name, ROWS[:600], **keys).folder for name in "ab")
    with brief_attackers():
        small.work_through(whole)
        while small.work_through(parted, most=4):
            pass
    assert small.substance(whole) == small.substance(parted)


@pytest.mark.parametrize(
    ("keys", "settings"),
    [({}, {"levels": 5}), ({"loss": "tweedie", "exposure": "years"}, {"table_encoder": "trees"})],
)
def test_onnx_gives_the_same_numbers(tmp_path, keys, settings):
    rows = ROWS[:600].drop(columns="old")
    folder = write_model(tmp_path, load_frame(rows, **PAY | {"label": "earned"} | keys), **settings)
    content = to_onnx(read_parts(folder), "", {})
    session = onnxruntime.InferenceSession(content)
    inputs = {
        one.name: rows[[one.name]].to_numpy(object if one.name == "town" else float)
        for one in session.get_inputs()
    }
    for (found,) in [session.run(["prediction"], inputs), *old_runtimes.outputs(content, inputs)]:
        np.testing.assert_allclose(found, fairfront.load_model(folder).predict(rows), rtol=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_the_regressor_passes_every_check_of_scikit_learn():
    regressor = fairfront.FairFrontRegressor(**BRIEF | {"epochs": 3, "lr": 0.05})
    results = [
        r for r in check_estimator(regressor, on_fail=None) if r["check_name"] != "check_array_api_input"
    ]
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] != "passed"] == []
    assert len(results) > 45
    check_dataframe_column_names_consistency("FairFrontRegressor", regressor)


def test_the_regressor_closes_a_gap_and_takes_an_exposure():
    x, gaps = ROWS[["skill", "height", "town"]], []
    for mmd in (0.0, 30.0):
        settings = BRIEF | {"epochs": 8, "k": 0, "lambda_mmd": mmd, "normalization": "batch", "width": 1}
        regressor = fairfront.FairFrontRegressor(loss="poisson", **settings)
        regressor.fit(x, ROWS.earned, sensitive_features=ROWS.sex, exposure=ROWS.years)
        assert r2_score(ROWS.earned, regressor.predict(x, exposure=ROWS.years)) > 0.7
        gaps.append(ks_2samp(*(regressor.predict(own) for _, own in x.groupby(ROWS.sex))).statistic)
    assert gaps[1] < gaps[0] / 2


@pytest.mark.ray
@pytest.mark.mlflow
def test_the_example_goes_from_a_table_to_a_served_price(tmp_path, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.chdir(shutil.copytree(ROOT / "examples/prices", tmp_path / "prices"))
    page = (ROOT / "docs/regression.md").read_text("utf-8")
    brief = "--trials 3 --set confirm_seeds=0 --set reference_models=false --concurrency 1"
    for program, *words in map(
        shlex.split, code_blocks(page, "sh")[0].replace("--trials 24", brief).splitlines()
    ):
        if program == "python" or words[0] == "run":
            subprocess.run([sys.executable, *["-m", program] * (program != "python"), *words], check=True)
        else:
            assert exit_status(*words) == 0
    exec(code_blocks(page, "python")[0], served := {})
    prices = pd.read_csv("prices.csv").prediction
    assert (
        served["prices"].prediction.tolist() == pytest.approx(prices.tolist())
        and prices.between(50, 5000).all()
    )
    client = MlflowClient(f"sqlite:///{tmp_path}/prices/study/mlflow.db")
    (run,) = client.search_runs(
        [own.experiment_id for own in client.search_experiments()], "tags.role = 'recommended'"
    )
    assert run.data.metrics.keys() >= {"test/r2", "test/ks_gap", "group_mean/woman", "epoch/dev_ks_gap"}
