"""A penalty and an eraser that are defined in this one file work from the search space to a prediction."""

from typing import Literal
from unittest import mock

import numpy as np
import pytest
import torch

import fairfront
from fairfront.core.methods import method_name
from fairfront.spec.space import build_space
from fairfront.store.record import StudyRecord
from fairfront_train.errors import InputError
from fairfront_train.methods.base import ERASERS, PENALTIES, Eraser, Penalty, register
from fairfront_train.methods.fields import number
from fairfront_train.models.storage import load_network
from fairfront_train.nn.fitted import Affine
from fairfront_train.settings import TrainSettings
from tests.support import small


class MeanDifference(Penalty):
    name, title = "means", "mean difference"

    lambda_means: float = number(0.0, 0, 100)
    means_of: Literal["h", "logits"] = "h"

    def loss(self, h, logits, labels, groups, context):
        signs = (2 * groups - 1) * context.weights
        values = h if self.means_of == "h" else logits
        return (signs @ (values - values.mean(0)) / len(h)).square().sum()


class Mute(Eraser):
    """Sets to zero the units of h whose means differ most between two groups."""

    name, title = "mute", "muting"

    muted_units: int = number(1, 1, 2)

    def fit(self, h, labels, groups, context):
        differences = (h[groups == 0].mean(0) - h[groups == 1].mean(0)).abs()
        kept = torch.ones(h.shape[1]).index_fill(0, differences.topk(self.muted_units).indices, 0)
        return Affine.of(kept.diag(), torch.zeros(h.shape[1]))


SPACE = small.SPACE | {
    "normalization": "batch",
    "eraser": "mute",
    "muted_units": {"low": 1, "high": 2},
    "lambda_means": {"low": 0.1, "high": 10, "log": True},
    "means_of": ["h", "logits"],
    "baselines": {
        "no adversary": {"k": 0, "eraser": "none"},
        "penalised": {"k": 0, "eraser": "none", "lambda_means": 20.0},
        "erased": {"k": 1, "muted_units": 2},
    },
}


@pytest.fixture(scope="module", autouse=True)
def registered():
    """Outside a test, `@register` stands above each class. Here other tests must not see them."""
    with mock.patch.dict(PENALTIES), mock.patch.dict(ERASERS):
        register(MeanDifference)
        register(Mute)
        yield


@pytest.fixture(scope="module")
def study(registered, tmp_path_factory):
    folder = small.create(tmp_path_factory.mktemp("study"), space=SPACE, trials=5).folder
    small.work_through(folder, most=5)
    return folder


def test_their_settings_are_searched_and_their_trials_are_named(study):
    trials = StudyRecord.open(study).results().trials
    assert [trial.state for trial in trials] == ["complete"] * 5
    assert [trial.method for trial in trials] == [
        "no adversary",
        "mean difference",
        "adversary + muting",
        *["diverse ensemble + mean difference + muting"] * 2,
    ]
    first, second = (trial.params for trial in trials[3:])
    assert first["lambda_means"] != second["lambda_means"]
    assert first["muted_units"] in (1, 2) and first["means_of"] in ("h", "logits")
    assert ["means_loss" in trial.curves for trial in trials] == [False, True, False, True, True]


def test_the_penalty_brings_the_groups_means_together(study):
    record, distances = StudyRecord.open(study), []
    train = small.worker_for(record).dataset.train
    for number_of_trial in (0, 1):
        h = load_network(record.storage.load_model(number_of_trial)).infer(train.features)[0]
        distances.append(np.linalg.norm(h[train.groups == 0].mean(0) - h[train.groups == 1].mean(0)))
    assert distances[1] < 0.5 * distances[0]


def test_a_model_with_both_is_exported_and_predicts_without_their_code(study, tmp_path, monkeypatch):
    fairfront.export(study, out=tmp_path / "model", trial=3)
    monkeypatch.delitem(ERASERS, "mute")
    monkeypatch.delitem(PENALTIES, "means")
    dev, trial = small.table().query("part == 'dev'"), StudyRecord.open(study).results().trials[3]
    assert fairfront.encode(tmp_path / "model", dev).any(0).sum() == 3 - trial.params["muted_units"]
    predicted = fairfront.predict(tmp_path / "model", dev)["prediction"]
    assert (predicted == dev["hired"]).mean() == pytest.approx(trial.dev["accuracy"])
    assert "diverse ensemble + mean difference + muting" in (tmp_path / "model" / "README.md").read_text(
        encoding="utf-8"
    )


def test_two_penalties_are_both_named():
    settings = build_space(SPACE).defaults | {"lambda_means": 1.0, "lambda_mmd": 1.0}
    assert method_name(settings) == "adversary + mean difference + MMD"


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"muted_units": [1, 3]}, "muted_units must be a whole number from 1 to 2, not 3"),
        ({"lambda_means": -1.0}, "lambda_means must be a number from 0 to 100"),
        ({"means_of": "logit"}, "'logits'"),
        ({"muted_unit": 1}, "Did you mean 'muted_units'"),
        ({"muted_units": {"value": 2, "when": "eraser == mut"}}, "'mute'"),
    ],
)
def test_their_settings_are_validated(space, message):
    with pytest.raises(InputError, match=message):
        build_space(space)


@pytest.mark.parametrize(
    ("base", "body", "message"),
    [
        (Eraser, {"name": "leace"}, "is taken"),
        (Penalty, {"name": "other"}, "needs a setting lambda_other"),
        (Eraser, {"name": "other", "__annotations__": {"size": int}, "size": 1}, r"number\(default"),
        (Eraser, {"name": "other", "__annotations__": {"k": int}, "k": number(1, 1, 2)}, "exists already"),
    ],
)
def test_a_mistake_in_a_method_is_explained(base, body, message):
    with mock.patch.dict(PENALTIES), mock.patch.dict(ERASERS), pytest.raises(TypeError, match=message):
        register(type("Faulty", (base,), body))
        TrainSettings()
