import shutil
from statistics import fmean, stdev

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import LinearSVC
from typer.testing import CliRunner

import fairfront
from fairfront.cli import build_app
from fairfront.core.tasks import Outcome, task_key
from fairfront.execution.worker import Worker
from fairfront.reproduction import han2021
from fairfront.store.record import StudyRecord, load
from fairfront_train.models.storage import load_network
from tests.support import small

METHODS = [
    "Random",
    "Fixed Encoder",
    "Standard",
    "INLP",
    "Adv Single Discriminator",
    "Adv Ensemble",
    "Differentiated Adv Ensemble",
]


def write_layout(folder, test_seed=2):
    """The paper's folders. The first column tells the label, and the second the attribute."""
    for split, seed in (("train", 0), ("dev", 1), ("test", test_seed)):
        rng = np.random.default_rng(seed)
        (folder / split).mkdir(parents=True)
        for cell in ("pos_pos", "pos_neg", "neg_pos", "neg_neg"):
            signs = [1 if part == "pos" else -1 for part in cell.split("_")]
            vectors = rng.normal(size=(200 if split == "train" else 60, 5))
            vectors[:, :2] += np.multiply(signs, [1.0, 1.5])
            np.save(folder / split / f"{cell}.npy", vectors.astype(np.float32))
    return folder


@pytest.fixture(scope="module")
def done(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("han")
    data = write_layout(folder / "data")
    return data, folder / "out", fairfront.reproduce("han2021", data, seeds=2, out=folder / "out", quiet=True)


def runs(folder, name):
    return [trial for trial in load(folder).trials if trial.baseline in (name, f"{name}, seed 2")]


def test_the_table_has_each_methods_test_figures_over_seeds_beside_the_papers(done):
    _, out, tables = done
    table = pd.read_csv(out / "table.csv").set_index("method")
    assert list(table.index) == list(tables["table"]["method"]) == METHODS
    assert set(table["seeds"]) == {2} and set(table["budget"]) == {"small"}
    standard = runs(out, "no adversary")
    assert standard[0].curves != standard[1].curves
    for metric in ("accuracy", "tpr_gap", "tnr_gap", "leakage_linear"):
        values = [trial.test[metric] for trial in standard]
        assert table.loc["Standard", f"{metric}_mean"] == pytest.approx(fmean(values))
        assert table.loc["Standard", f"{metric}_sd"] == pytest.approx(stdev(values))
    assert (
        abs(table.loc["Random", "accuracy_mean"] - 0.5) < 0.1 < table.loc["Standard", "accuracy_mean"] - 0.5
    )
    assert table.loc["INLP", "leakage_linear_mean"] < 0.8 < table.loc["Fixed Encoder", "leakage_linear_mean"]
    assert (table["leakage_mean"] >= table["leakage_linear_mean"]).all()
    assert (table["leakage_output_mean"] >= table["leakage_output_linear_mean"]).all()

    assert table.loc["Standard", "published_tnr_gap_mean"] == 0.4841
    assert np.isnan(table.loc["Random", "published_leakage_linear_mean"])
    assert "74.52 ± 0.28" in (out / "table.md").read_text()
    assert "Budget: small" in (out / "table.tex").read_text()
    figure = (out / "figures" / "lambda_diff.svg").read_text()
    assert "k = 3" in figure and "mathdefault" not in figure


def test_output_leakage_is_a_linear_svm_on_the_logits(done):
    _, out, tables = done
    record, scores = StudyRecord.open(out), []
    dataset = small.worker_for(record).dataset
    for trial in runs(out, "no adversary"):
        network = load_network(record.storage.load_model(trial.number))
        train, test = (network.infer(split.features)[1] for split in (dataset.train, dataset.test))
        scores.append(LinearSVC().fit(train, dataset.train.groups).score(test, dataset.test.groups))
    assert tables["table"].set_index("method").loc["Standard", "leakage_output_linear_mean"] == pytest.approx(
        fmean(scores)
    )


def test_the_tuned_rows_use_what_was_best_on_dev(done):
    _, _, tables = done
    by_lambda, by_diff = tables["lambda"], tables["lambda_diff"].query("k == 3")
    diverse = tables["table"].iloc[-1]
    assert diverse["lambda_adv"] == by_lambda["lambda_adv"][by_lambda["accuracy_mean"].idxmax()]
    assert diverse["lambda_diff"] == by_diff["lambda_diff"][by_diff["accuracy_mean"].idxmax()]
    settings = load(done[1]).trials[-1].params
    assert (settings["lambda_adv"], settings["lambda_diff"]) == (
        diverse["lambda_adv"],
        diverse["lambda_diff"],
    )


def test_a_value_that_failed_under_some_seed_is_not_selected_for_its_lucky_one():
    steady, lucky = [{"balanced_accuracy": 0.7}] * 2, [{"balanced_accuracy": 0.9}]
    assert han2021.selected({1.0: steady, 100.0: lucky, 1000.0: []}) == 1.0


def test_a_killed_and_moved_reproduction_resumes_and_takes_more_seeds(done, tmp_path):
    data, _, _ = done
    with small.killed_at(StudyRecord, "finish", call=4):
        fairfront.reproduce("han2021", data, seeds=1, out=tmp_path / "first", quiet=True)
    out = (tmp_path / "first").rename(tmp_path / "moved")
    assert load(out / "sweeps").state == "interrupted" and not (out / "table.csv").exists()

    fairfront.resume(out / "sweeps", quiet=True)
    table = pd.read_csv(out / "table.csv")
    assert list(table["method"]) == METHODS and table["accuracy_sd"].isna().all()
    assert set(pd.read_csv(out / "tables" / "claims.csv")["verdict"]) == {"cannot tell"}

    before = small.substance(out)["models"]
    tables = fairfront.reproduce("han2021", data, seeds=2, out=out, quiet=True)
    assert set(tables["table"]["seeds"]) == {2}
    assert small.substance(out)["models"][: len(before)] == before


def test_a_failed_run_is_left_out_and_named_until_it_is_retried(done, tmp_path):
    out = shutil.copytree(done[1], tmp_path / "out")
    standard = runs(out, "no adversary")
    StudyRecord.open(out).set_check(task_key("audit", standard[1].number), Outcome(failure="Out of memory."))
    table = fairfront.reproduce("han2021", done[0], out=out, quiet=True)["table"].set_index("method")
    assert table.loc["Standard", "seeds"] == 1
    assert table.loc["Standard", "accuracy_mean"] == standard[0].test["accuracy"]
    assert "failed and are left out: 'no adversary, seed 2'" in (out / "table.md").read_text()

    fairfront.resume(out, retry_failed=True, quiet=True)
    assert (out / "table.csv").read_bytes() == (done[1] / "table.csv").read_bytes()


def test_the_command_repeats_no_work_and_prints_the_tables(done, monkeypatch):
    data, out, _ = done
    table = (out / "table.csv").read_bytes()
    monkeypatch.delattr(Worker, "run")
    monkeypatch.delattr(han2021, "linear_output_leakage")
    result = CliRunner().invoke(build_app(), ["reproduce", "han2021", str(data), "--out", str(out)])
    assert result.exit_code == 0, result.exception
    assert "[71.59 ± 0.05]" in result.stdout and "Budget: small" in result.stdout
    assert (out / "table.csv").read_bytes() == table


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"paper": "han2020"}, "han2021"),
        ({"budget": "tiny"}, "no budget"),
        ({"budget": "paper"}, "began with --budget small"),
        ({"seeds": 0}, "--seeds"),
        ({"seeds": True}, "--seeds"),
        ({"trials": 5}, "sets `trials` itself"),
        ({"repeats": 3}, "sets `repeats` itself"),
        ({"sampler": "grid"}, "cannot be a grid"),
        ({"skew": 0.6}, "another spec"),
        ({"paper": "elazar2018"}, "reproduction of han2021"),
        ({"out": None}, "--out"),
        ({"data": np.zeros((3, 3))}, "give its path"),
    ],
)
def test_what_would_not_be_the_same_reproduction_is_refused(done, change, message):
    data, out, _ = done
    with pytest.raises(fairfront.InputError, match=message):
        fairfront.reproduce(**{"paper": "han2021", "data": data, "out": out} | change)


def test_other_data_more_trials_and_other_peoples_files_are_refused(done, tmp_path):
    data, out, _ = done
    with pytest.raises(fairfront.InputError, match="other data"):
        fairfront.reproduce("han2021", write_layout(tmp_path / "data", test_seed=3), out=out)
    with pytest.raises(fairfront.InputError, match="higher --seeds"):
        fairfront.resume(out, trials=99)
    shutil.copy(out / "table.csv", tmp_path)
    with pytest.raises(fairfront.InputError, match="would be overwritten"):
        fairfront.reproduce("han2021", data, out=tmp_path)
    with pytest.raises(fairfront.InputError, match="no reproduction"):
        fairfront.reproduce("han2021", data, out=small.create(tmp_path / "study").folder)
    with pytest.raises(fairfront.InputError, match="need two classes"):
        fairfront.reproduce(
            "han2021", tmp_path / "study/data.csv", label="town", protected="sex", out=tmp_path / "x"
        )
