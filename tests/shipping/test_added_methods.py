"""A normalisation and a non-linear eraser, each from one file, go from a study to a folder and to ONNX."""

from unittest import mock

import numpy as np
import onnxruntime
import pytest
import torch

import fairfront
from fairfront_train.methods.base import ERASERS, NORMALIZATIONS, register
from fairfront_train.serving.model import read_parts
from tests.support import small
from tests.support.added.recentre import Recentre
from tests.support.added.squash import Squash
from tests.support.attackers import brief_attackers

SPACE = small.SPACE | {"normalization": "squash", "squash_bound": 1.5, "eraser": "recentre", "baselines": {}}
DEV = small.table().query("part == 'dev'")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Outside a test, `@register` stands above each class. Here other tests must not see them."""
    with mock.patch.dict(NORMALIZATIONS), mock.patch.dict(ERASERS), brief_attackers():
        register(Squash)
        register(Recentre)
        folder = small.create(tmp_path_factory.mktemp("study"), space=SPACE, trials=1).folder
        small.work_through(folder)
        fairfront.export(folder, out=folder.parent / "model")
        yield folder


def test_the_exported_model_is_the_one_that_was_scored(study):
    (trial,), model = fairfront.trials(study), fairfront.load_model(study.parent / "model")
    assert trial["method"].endswith("recentring")
    assert (model.predict(DEV) == DEV["hired"]).mean() == pytest.approx(trial["dev"]["accuracy"])
    assert trial["dev"]["accuracy"] > 0.7


def test_h_is_what_the_two_formulas_give(study):
    network, preprocessor, *_ = read_parts(study.parent / "model")
    rows = small.table().query("part == 'train'")
    raw = network.encode_rows(torch.tensor(preprocessor.transform(rows)))[0].T.numpy()
    centred = raw - raw.mean(0)
    h = 1.5 * np.tanh(centred / np.abs(centred).mean(0))
    means = np.stack([h[rows["sex"] == sex].mean(0) for sex in ("Female", "Male")])
    nearness = np.exp(-np.square(h[:, None] - means).sum(2))
    expected = h - nearness / nearness.sum(1, keepdims=True) @ means
    np.testing.assert_allclose(fairfront.encode(study.parent / "model", rows), expected, atol=1e-4)


def test_onnx_gives_the_same_answers(study):
    fairfront.export(study, out=study.parent / "model.onnx", format="onnx")
    inputs = {name: DEV[[name]].to_numpy() for name in ("skill", "height", "town")}
    probabilities, prediction = onnxruntime.InferenceSession(study.parent / "model.onnx").run(None, inputs)
    model = fairfront.load_model(study.parent / "model")
    np.testing.assert_allclose(probabilities, model.predict_proba(DEV), atol=2e-5)
    assert prediction.tolist() == model.predict(DEV).tolist()


@pytest.mark.parametrize(("registry", "name"), [(NORMALIZATIONS, "squash"), (ERASERS, "recentre")])
def test_a_release_without_one_refuses_the_model(study, monkeypatch, registry, name):
    monkeypatch.delitem(registry, name)
    with pytest.raises(fairfront.InputError, match=f"{name}.*Upgrade"):
        fairfront.load_model(study.parent / "model")
