import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

import fairfront
from fairfront_train import trial
from fairfront_train.audit import reconstruction, suites
from fairfront_train.datasets.dataset import Schema, Split
from fairfront_train.models.architecture import Architecture
from fairfront_train.models.network import Network
from fairfront_train.nn.fitted import Fitted
from fairfront_train.settings import TrainSettings
from fairfront_train.training.finishing import finish
from tests.support.in_process_cli import exit_status
from tests.support.vectors import dataset_of, vectors


class Scramble(Fitted):
    """Invertible: it adds a wave of the other columns to the one that holds the group."""

    def forward(self, h):
        wave = 2.5 * torch.sin(2 * h[:, 1:]).sum(1, keepdim=True)
        return torch.cat([h[:, :1] + wave, h[:, 1:]], 1)


def test_the_audit_sees_through_a_scramble():
    rng = np.random.default_rng(0)
    groups, x = rng.integers(2, size=4000), rng.normal(size=(4000, 5)).astype(np.float32)
    x[:, 0] += 1.5 * groups
    data = dataset_of(x, groups, groups)
    network = Network(Architecture.of(settings := TrainSettings(model="input"), data))
    finish(network, settings, data)
    plain = trial.score(network, data.without_test(), "quick", seed=0, device="cpu")["dev"]
    network.eraser = Scramble()
    found = trial.score(network, data.without_test(), "quick", seed=0, device="cpu")["dev"]
    direct = max(value for name, value in found.attackers.items() if "reconstruction" not in name)
    assert (
        direct < plain.metrics["leakage"] - 0.05 < plain.metrics["leakage"] - 0.025 < found.metrics["leakage"]
    )


def test_the_reconstruction_gets_an_erased_column_back_from_the_clusters_of_the_others():
    """Each row is one of many words, under noise. One network on whitened h gets only half of the column."""
    rng = np.random.default_rng(0)
    words, chosen = rng.normal(size=(300, 48)) / np.arange(1, 49) ** 0.5, rng.integers(300, size=3000)
    x = (words[chosen] + 0.15 * rng.normal(size=(3000, 48))).astype(np.float32)
    x[:, 0] = words[chosen, 0]
    groups, h = (rng.logistic(size=3000) < 1.5 * x[:, 0]).astype(int), x.copy()
    data, h[:, 0] = dataset_of(x, groups, groups), 0
    train, dev, test = data.train.rows, data.dev.rows, data.test.rows
    rebuilt = reconstruction.Rebuilder(x[train], h[train], groups[train]).learned(x[dev], h[dev], 0)(h[test])
    assert LinearRegression().fit(h[train], x[train, 0]).score(h[test], x[test, 0]) < 0.25
    assert r2_score(x[test, 0], rebuilt[:, 0]) > 0.72
    assert abs(np.corrcoef(x[test, 0], rebuilt[:, 48])[0, 1]) > 0.7


def test_a_direction_that_only_the_erasers_own_rows_lack_does_not_spoil_the_reconstruction(monkeypatch):
    monkeypatch.setattr(reconstruction, "_STEPS", 100)
    x, groups, _ = vectors(800)
    data, h = dataset_of(x := (x - 5) * 100, groups, groups), x.copy()
    train, dev, test = data.train.rows, data.dev.rows, data.test.rows
    h[:, 0], h[train, 1] = 0, 1e-4 * h[train, 1]
    rebuilt = reconstruction.Rebuilder(x[train], h[train], groups[train]).learned(x[dev], h[dev], 0)(h[test])
    assert np.abs(rebuilt[:, 2 : x.shape[1]] - x[test, 2:]).mean() < 0.1


def squared(rows=1200):
    """Inputs whose first column is the square of the second and gives the group, which no line sees in h."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 4)).astype(np.float32)
    x[:, 0] = x[:, 1] ** 2 - 1
    return x, (x[:, 0] > -0.55).astype(int), rng.integers(2, size=rows)


class WithoutFirst(Fitted):
    def forward(self, h):
        return h * (torch.arange(h.shape[1]) > 0)


@pytest.fixture
def only_a_line_reads_h(monkeypatch):
    monkeypatch.setattr(suites, "REPRESENTATION", (suites.LINEAR_SVC,))
    monkeypatch.setattr(suites, "WITHIN_LABEL", (suites.LINEAR_SVC,))
    monkeypatch.setattr(suites, "RECONSTRUCTION", suites.RECONSTRUCTION[:1])
    monkeypatch.setattr(reconstruction, "_STEPS", 100)


@pytest.mark.usefixtures("only_a_line_reads_h")
def test_each_protected_column_of_a_study_meets_the_reconstruction():
    x, told, hidden = squared()
    data = dataset_of(x, 2 * told + hidden, told)
    columns = np.c_[told, hidden]
    data = replace(
        data,
        schema=replace(data.schema, attributes={"told": ["a", "b"], "hidden": ["a", "b"]}),
        **{
            name: replace(own := getattr(data, name), attributes=columns[own.rows])
            for name in ("train", "dev")
        },
    )
    network = Network(Architecture.of(settings := TrainSettings(model="input"), data))
    finish(network, settings, data)
    network.eraser = WithoutFirst()
    found = trial.score(network, data.without_test(), "quick", seed=0, device="cpu")["dev"].by_attribute
    assert found["told"]["leakage"] > 0.9 > 0.6 > found["hidden"]["leakage"]


@pytest.mark.usefixtures("only_a_line_reads_h")
@pytest.mark.parametrize("scale", [1, 1e30])
def test_an_audit_of_any_vectors_rebuilds_their_inputs(scale):
    x, told, hidden = squared()
    rows = pd.DataFrame(
        {"told": told, "hidden": hidden, "part": np.where(np.arange(1200) % 3, "train", "test")}
    )
    keys = {"protected": ["told", "hidden"], "split": "part"}
    alone = fairfront.audit(x[:, 1:], rows, **keys)
    found = fairfront.audit(x[:, 1:], rows, inputs=pd.DataFrame(scale * x)[::-1], **keys)
    assert alone.by_attribute["told"]["leakage"] < 0.7 < 0.9 < found.by_attribute["told"]["leakage"]
    assert found.leakage > alone.leakage + 0.1 and found.by_attribute["hidden"]["leakage"] < 0.6
    assert found.attackers.items() > alone.attackers.items()


@pytest.mark.parametrize(
    ("rows", "split", "message"), [(59, "part", "59 inputs and 60 rows"), (60, None, "needs a `split`")]
)
def test_inputs_that_cannot_be_rebuilt_are_refused(tmp_path, rows, split, message):
    x, told, _ = squared(60)
    np.save(tmp_path / "x.npy", x[:rows])
    table = pd.DataFrame({"told": told, "part": ["train", "test"] * 30})
    with pytest.raises(fairfront.InputError, match=message):
        fairfront.audit(x, table, protected="told", split=split, inputs=tmp_path / "x.npy")


@pytest.mark.usefixtures("only_a_line_reads_h")
def test_leakage_within_a_label_reads_the_reconstruction_in_a_study():
    x, told, labels = squared()
    data = dataset_of(x, told, labels)
    data = replace(
        data,
        schema=Schema("y", ["no", "yes"], 1, {"s": ["a", "b"]}, ["a", "b"], measures_kept=True),
        **{
            name: replace(own := getattr(data, name), labels=labels[own.rows], probes=None)
            for name in ("train", "dev")
        },
    ).without_test()
    network = Network(Architecture.of(settings := TrainSettings(layers=0, k=0), data))
    finish(network, settings, data)
    network.eraser = WithoutFirst()
    quick, full = (
        trial.score(network, data, suite, seed=0, device="cpu")["dev"] for suite in ("quick", "full")
    )
    assert quick.metrics["leakage_within_label"] < 0.75 < 0.9 < full.metrics["leakage_within_label"]


@pytest.mark.usefixtures("only_a_line_reads_h")
def test_leakage_within_a_label_reads_the_reconstruction_from_the_command_line(tmp_path, monkeypatch, capsys):
    x, told, labels = squared()
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", x)
    np.save("h.npy", x[:, 1:])
    pd.DataFrame({"s": told, "y": labels, "part": np.where(np.arange(1200) % 3, "train", "test")}).to_csv(
        "rows.csv"
    )

    def found(*more):
        words = "audit h.npy --data rows.csv --protected s --label y --split part --json"
        assert not exit_status(*words.split(), *more)
        return json.loads(capsys.readouterr().out)["leakage_within_label"]

    assert found() < 0.75 < 0.9 < found("--inputs", "x.npy")


def test_rows_with_no_train_split_are_rebuilt_from_other_persons_only(monkeypatch):
    monkeypatch.setattr(reconstruction, "_STEPS", 100)
    x, told, _ = squared(400)
    # A person's rows are alike, and h says nothing of their last column.
    x[:, 3] = 10 * x[:, 3]
    x, h = x.repeat(3, 0), x[:, 1:3].repeat(3, 0)
    split = Split(
        x, told.repeat(3), told.repeat(3), told.repeat(3)[:, None], np.arange(1200) // 3, np.arange(1200)
    )
    read, folds = [], []

    class Watched(reconstruction.Rebuilder):
        def __init__(self, x, h, groups):
            read[:] = h[:, 0]
            super().__init__(x, h, groups)

        def learned(self, x, h, seed):
            known, rebuild = {*read, *h[:, 0]}, super().learned(x, h, seed)
            return lambda new: folds.append(known.isdisjoint(new[:, 0])) or rebuild(new)

    monkeypatch.setattr(reconstruction, "Rebuilder", Watched)
    rebuilt = reconstruction.cross_fitted(split, h, 0)
    assert folds == [True] * 3
    assert r2_score(x[:, 0], rebuilt[:, 0]) > 0.7 and r2_score(x[:, 3], rebuilt[:, 3]) < 0.02
    assert reconstruction.cross_fitted(replace(split, persons=np.arange(1200) % 2), h, 0) is None
