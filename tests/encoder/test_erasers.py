import numpy as np
import pytest
import torch
from scipy.linalg import sqrtm
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import fairfront
from fairfront_train import trial
from fairfront_train.audit.kept import Kept
from fairfront_train.methods import rounds
from fairfront_train.methods.base import Context
from fairfront_train.methods.rounds import Rounds
from fairfront_train.methods.transport import GaussianTransport
from fairfront_train.models.storage import load_network, network_bytes
from fairfront_train.nn.erasure import Round
from fairfront_train.settings import TrainSettings
from tests.support.small import Killed
from tests.support.vectors import dataset_of, vectors


def context_of(groups):
    return Context((groups >= 0).float(), 1, int(groups.max()) + 1, False)


@pytest.mark.parametrize("groups", [2, 3])
def test_the_eraser_hides_the_group_from_trees_on_new_rows_and_keeps_the_topic(groups):
    x, group, topic = vectors(6000, groups)
    known = np.where(np.arange(3000) % 10, group[:3000], np.nan)
    h = (
        fairfront.FairFrontEraser(rounds=6, rounds_drop=groups)
        .fit(x[:3000], sensitive_features=known)
        .transform(x[3000:])
    )

    def score(model, rows, labels):
        return model.fit(100 * (rows[:1500] - 5), labels[3000:4500]).score(
            100 * (rows[1500:] - 5), labels[4500:]
        )

    before, after = (score(HistGradientBoostingClassifier(max_iter=40), own, group) for own in (x[3000:], h))
    assert after - 1 / groups < (before - 1 / groups) / 4
    assert score(LogisticRegression(), h, topic) > score(LogisticRegression(), x[3000:], topic) - 0.03
    assert r2_score(x[3000:], h, multioutput="variance_weighted") > 0.65


def test_transport_is_the_optimal_map_where_the_group_is_certain():
    rng, groups = np.random.default_rng(0), torch.arange(4000) % 2
    x = np.where(
        groups[:, None], rng.normal(size=(4000, 3)) @ rng.normal(size=(3, 3)) + 30, rng.normal(size=(4000, 3))
    )
    eraser = GaussianTransport(transports=1, transport_shrinkage=1e-3)
    erasure, _ = eraser.begin(h := torch.tensor(x).float(), groups, context_of(groups))
    before, after = (erasure.components(h, stages=slice(end)).double().numpy() for end in (0, 1))
    pooled = (np.cov(before[0::2].T) + np.cov(before[1::2].T)) / 2
    for own, moved in ((before[g::2], after[g::2]) for g in (0, 1)):
        root = sqrtm(0.999 * np.cov(own.T) + 0.001 * pooled)
        matrix = np.linalg.inv(root) @ sqrtm(root @ pooled @ root) @ np.linalg.inv(root)
        np.testing.assert_allclose(moved, (own - own.mean(0)) @ matrix + before.mean(0), atol=2e-3)


@pytest.mark.parametrize("groups", [2, 4])
def test_a_round_takes_newtons_step(groups):
    torch.manual_seed(0)
    z, codes = torch.randn(300, 5) * torch.arange(1, 6), torch.arange(300) % groups
    adversaries = {"k": 2, "capacity": 8, "lambda_adv": 0.7, "lambda_diff": 0.1}
    eraser = Rounds(rounds=1, transports=0, rounds_power=1, rounds_floor=1, **adversaries)
    erasure = eraser.fit(z, codes, codes, context_of(codes))
    (stage,) = erasure.stages
    assert isinstance(stage, Round)
    start = erasure.components(z, stages=slice(0)).requires_grad_()
    logits = torch.nn.functional.silu(start @ stage.weight + stage.bias) @ stage.readout + stage.readout_bias
    (gradient,) = torch.autograd.grad((size := logits.norm(dim=1)).sum(), start)
    shaped = gradient @ start.T.cov(correction=0)
    steepness = (shaped * gradient).sum(1)
    wanted = start - 0.7 * (size / (steepness + 0.05 * steepness.median()))[:, None] * shaped
    torch.testing.assert_close(stage(start), wanted, atol=1e-3, rtol=1e-3)
    assert logits.sum(1).abs().max() < 1e-5


def test_rounds_leave_vectors_that_hold_no_group_nearly_alone():
    x, _, _ = vectors(4000)
    noise = np.random.default_rng(5).integers(2, size=len(x))
    kept = [
        r2_score(
            x,
            fairfront.FairFrontEraser(rounds=8, rounds_drop=0, rounds_floor=floor).fit_transform(
                x, sensitive_features=noise
            ),
        )
        for floor in (0, 1)
    ]
    assert kept[0] > 0.95 > 0.85 > kept[1]


@pytest.mark.parametrize("seed", range(3))
def test_what_is_kept_agrees_with_scikit_learn(seed):
    x, groups, topics = vectors(1600, seed=seed)
    data = dataset_of(x := (x - 5) * 100, groups, topics)
    h = np.tanh(x @ np.random.default_rng(seed).normal(size=(x.shape[1], 4 + 8 * seed)) / 9).astype(
        np.float32
    )
    train, dev = data.train.rows, data.dev.rows
    errors, spread, stay, hits = Kept(data.train, slice(None), h[train]).of(data.dev, h[dev]).T
    linear = LinearRegression().fit(h[train], x[train]).predict(h[dev])
    wanted = ((x[dev] - linear) ** 2).sum() / ((x[dev] - x[train].mean(0)) ** 2).sum()
    assert errors.sum() / spread.sum() == pytest.approx(wanted, abs=0.005)
    before, after = (NearestNeighbors(n_neighbors=10).fit(own[dev]).kneighbors()[1] for own in (x, h))
    assert stay == pytest.approx([len({*a} & {*b}) / 10 for a, b in zip(before, after, strict=True)])
    probe = LogisticRegression(C=100).fit(h[train], topics[train])
    assert hits.mean() == pytest.approx(probe.score(h[dev], topics[dev]), abs=0.02)


def test_the_input_keeps_everything_even_with_copies_and_fewer_rows_than_columns():
    x, groups, topics = (np.repeat(own, 4, axis=0) for own in vectors(40))
    data = dataset_of(np.tile(x, 8), groups, topics)
    errors, _, stay, _ = Kept(data.train, slice(None), data.train.features).of(data.dev, data.dev.features).T
    assert not errors.any() and (stay == 1).all()


def test_a_rounds_adversaries_go_on_from_the_last(monkeypatch):
    monkeypatch.setattr(rounds, "_LR", 0)
    x, groups, _ = (torch.tensor(own) for own in vectors(300, 3))
    eraser = Rounds(rounds=2, transports=0, k=2, capacity=8)
    first, second = eraser.fit(x, groups, groups, context_of(groups)).stages
    torch.testing.assert_close(second.read(x)[0], first.read(x)[0])


def test_a_round_is_an_epoch_that_resumes_to_the_same_bits_and_no_row_depends_on_its_batch():
    data, saved = dataset_of(*vectors(800, 3)), []
    settings = TrainSettings(
        model="input",
        eraser="rounds",
        rounds=3,
        rank=16,
        capacity=8,
        k=2,
        lambda_diff=0.1,
    )

    def train(checkpoint, save):
        return trial.train(data, settings, seed=1, device="cpu", checkpoint=checkpoint, save_checkpoint=save)

    def die(_):
        raise Killed

    whole, curves = train(None, saved.append)
    assert {name: len(values) for name, values in curves.items()} == dict.fromkeys(
        ["adversary_loss", "difference_loss", "dev_loss", "dev_adversary_accuracy"], 3
    )
    for checkpoint, save in ((saved[0], saved.append), (saved[2], die)):
        resumed, again = train(checkpoint, save)
        assert network_bytes(resumed) == network_bytes(whole) and again == curves
    stored, x = load_network(network_bytes(whole)), data.test.features
    alone = np.concatenate([stored.outputs(row[None]).h for row in x[:20]])
    np.testing.assert_allclose(alone, whole.outputs(x).h[:20], atol=2e-6)


@pytest.mark.filterwarnings("ignore")
def test_the_transformer_passes_every_check_of_scikit_learn():
    class WithGroups(fairfront.FairFrontEraser):
        """The checks pass no groups, and without them nothing would be fitted."""

        def fit(self, X, y=None):
            super().fit(X, sensitive_features=None)
            rows = len(self.transform(X))
            return super().fit(X, sensitive_features=np.arange(rows) % 2) if rows > 1 else self

    for eraser in (fairfront.FairFrontEraser(), WithGroups(rounds=1, capacity=4, transports=1)):
        skipped = {"check_array_api_input", *["check_estimators_pickle"] * isinstance(eraser, WithGroups)}
        results = [r for r in check_estimator(eraser, on_fail=None) if r["check_name"] not in skipped]
        assert [(r["check_name"], r["exception"]) for r in results if r["status"] != "passed"] == []
        assert len(results) > 35


def test_a_pipelines_label_is_never_taken_for_the_group():
    x, _, topic = vectors(200)
    with pytest.warns(fairfront.InputWarning, match="erases nothing"):
        pipeline = make_pipeline(fairfront.FairFrontEraser(), LogisticRegression()).fit(x, topic)
    np.testing.assert_array_equal(pipeline[0].transform(x), x)


@pytest.mark.parametrize("drop", [0, 3])
def test_directions_are_left_out_even_with_no_rounds(drop):
    x, groups, _ = map(torch.from_numpy, vectors(600))
    h = Rounds(rounds=0, rounds_drop=drop).fit(x, groups, groups, context_of(groups))(x)
    assert torch.linalg.matrix_rank(h - h.mean(0), rtol=1e-3) == x.shape[1] - drop


def test_the_rounds_hold_out_whole_persons(monkeypatch):
    x, groups, _ = map(torch.from_numpy, vectors(600))
    trained = []
    monkeypatch.setattr(Rounds, "_train", lambda *given: trained.append(given[-1] > 0) or {})
    context = context_of(groups)._replace(persons=7 * (torch.arange(600) // 5))
    Rounds(rounds=1).fit(x, groups, groups, context)
    assert set(trained[0].view(-1, 5).sum(1).tolist()) == {0, 5}
