"""Levels, calibration and bins: what a finished model gives out."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.cluster import KMeans

from fairfront_train.datasets.dataset import TableLayout
from fairfront_train.models.storage import load_network, network_bytes
from fairfront_train.nn.quantizer import Quantizer
from fairfront_train.targets.classes.calibration import Calibrator
from tests.support.datasets import SMALL, finish, make_dataset, start


def stored(data, **settings):
    return load_network(network_bytes(finish(start(data, SMALL | {"lr": 0.02} | settings)).network()))


@pytest.mark.parametrize(("classes", "width", "levels", "cells"), [(2, 1, 8, 8), (3, 4, 5, 5), (3, 4, 1, 3)])
def test_levels_reveal_the_cell_and_nothing_finer_and_change_no_decision(classes, width, levels, cells):
    data = make_dataset(classes=classes)
    continuous, cut = (stored(data, width=width, normalization="batch", levels=n) for n in (0, levels))
    features = np.vstack([data.dev.features, 50 * data.dev.features[:20]])
    outputs = cut.outputs(features)
    np.testing.assert_array_equal(outputs.decisions, continuous.outputs(features).decisions)
    assert len(np.unique(np.column_stack(outputs), axis=0)) == cells
    for row in range(10):
        np.testing.assert_equal(tuple(cut.outputs(features[[row]])), [part[[row]] for part in outputs])
    np.testing.assert_array_equal(cut.infer(features)[0], outputs.h)
    assert [len(part) for part in cut.outputs(features[:0])] == [0, 0, 0]


def test_cells_are_as_tight_as_scikit_learns_and_none_is_empty():
    h = torch.randn(2000, 1, generator=torch.Generator().manual_seed(0))
    decisions = torch.zeros(2000, dtype=torch.int64)
    quantizer = Quantizer.fit(h, decisions, 4)
    error = (h - quantizer.centres[quantizer(h, decisions)]).square().sum()
    assert error == pytest.approx(KMeans(4, n_init=3, random_state=0).fit(h).inertia_, rel=0.01)
    assert Quantizer.fit(h.sign(), decisions, 6).centres.flatten().tolist() == [-1, 1]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("distort", [lambda z: 4 * z + np.arange(z.shape[1]), lambda z: z / 50, lambda z: z])
def test_calibration_recovers_the_true_probabilities(classes, distort):
    rng = np.random.default_rng(0)
    logits = 1.5 * rng.normal(size=(4000, classes))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    given = torch.from_numpy(distort(logits))
    found = Calibrator.fit(given, torch.from_numpy(labels))(given).softmax(1).numpy()
    assert np.abs(found - softmax(logits, axis=1)).mean() < 0.03


def test_calibration_keeps_a_binary_ranking_and_stays_finite_on_wild_or_separable_scores():
    scores = torch.tensor([-1e6, -50, -1, 0, 1e-3, 2, 50, 1e6])
    logits = torch.stack([torch.zeros(8), scores], 1)
    found = Calibrator.fit(logits, (scores > 0).long())(logits)
    assert found.isfinite().all() and (found[:, 1] - found[:, 0]).diff().min() >= 0
    constant = Calibrator.fit(torch.zeros(400, 2), (torch.arange(400) < 100).long())(torch.zeros(1, 2))
    assert constant.softmax(1)[0, 1].item() == pytest.approx(0.25, abs=0.01)


def test_a_reweighted_model_gives_true_rates_and_keeps_its_own_decisions():
    data = make_dataset(2000, dev_rows=2000)

    def rare(split):
        labels = split.labels * (np.arange(len(split)) % 5 < 2)
        return replace(split, labels=labels)

    data = replace(data, train=rare(data.train), dev=rare(data.dev))
    raw, calibrated = (
        stored(data, k=0, reweight="balance", calibrate=wanted).outputs(data.dev.features)
        for wanted in (False, True)
    )
    rate = data.dev.labels.mean()
    assert softmax(raw.logits, axis=1)[:, 1].mean() > rate + 0.1
    assert softmax(calibrated.logits, axis=1)[:, 1].mean() == pytest.approx(rate, abs=0.01)
    np.testing.assert_array_equal(calibrated.decisions, raw.logits.argmax(1))
    assert calibrated.decisions.mean() > calibrated.logits.argmax(1).mean() + 0.2


def test_bins_find_narrow_bands_of_a_number_that_plain_layers_miss():
    data = make_dataset(2000)

    def banded(split):
        return replace(split, labels=(np.floor(3 * split.features[:, -1]) % 2).astype(np.int64))

    data = replace(data, train=banded(data.train), dev=banded(data.dev), table=TableLayout([7], []))
    plain, binned = (
        (
            stored(data, k=0, epochs=6, table_encoder=kind).outputs(data.dev.features).decisions
            == data.dev.labels
        ).mean()
        for kind in ("none", "bins")
    )
    assert plain < 0.7 < 0.9 < binned
