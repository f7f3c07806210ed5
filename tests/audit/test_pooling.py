"""Out-of-fold scores, against scikit-learn and fairlearn."""

from dataclasses import replace

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference, demographic_parity_ratio
from sklearn.metrics import accuracy_score, roc_auc_score

from fairfront_train.audit.audit import Encoded, Encodings
from fairfront_train.audit.pooling import score_with_folds
from fairfront_train.audit.references import reference_lines
from fairfront_train.baselines.incumbent import score_incumbent
from fairfront_train.datasets.load import load_data
from fairfront_train.datasets.spec import DataSpec
from tests.support.attackers import brief_attackers, cheap_attackers
from tests.support.small import table

FRAME = table().assign(w=np.random.default_rng(1).integers(1, 5, 600))
FRAME["score"] = (500 + 80 * FRAME.skill + 30 * FRAME.height).round(2)
HIRED = (FRAME.hired == "yes").to_numpy()


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    FRAME.to_csv(path := tmp_path_factory.mktemp("pooling") / "data.csv", index=False)
    keys = {"split": "part", "weight": "w", "incumbent": "score", "select_rate": 0.3, "folds": 4}
    return load_data(DataSpec(data=str(path), label="hired", protected="sex", **keys), seed=0).dataset


def out_of_fold(dataset, encode):
    def encodings(number, own):
        splits = own.train, own.dev, own.test
        return Encodings(*(split and Encoded(split, *encode(number, split)) for split in splits))

    folds = [encodings(*numbered) for numbered in enumerate(dataset.folds)]
    with cheap_attackers():
        model = encodings(0, dataset.without_test())
        return score_with_folds(dataset.schema, model, folds, suite="quick", seed=0, device="cpu")["dev"]


def test_a_leak_is_found_though_each_folds_model_codes_it_another_way(dataset):
    def opposed(number, split):
        h = ((2 * split.groups - 1) * (-1) ** number)[:, None].astype(np.float32)
        return h, np.zeros((len(split), 2), np.float32)

    assert out_of_fold(dataset, opposed).metrics["leakage"] == 1


def test_noise_does_not_read_as_a_leak_and_constant_models_count_as_one_class(dataset):
    def noise(number, split):
        h = np.random.default_rng([number, len(split)]).normal(size=(len(split), 3)).astype(np.float32)
        return h, np.tile(np.float32([number % 2, 0.5]), (len(split), 1))

    scores = out_of_fold(dataset, noise)
    assert scores.metrics["leakage"] < 0.57 and scores.one_class


def selected(own):
    """The held-out rows that score above the top 30% of the dev rows' weight."""
    dev = FRAME.iloc[own.dev.rows].sort_values("score", ascending=False)
    last = np.abs(dev.w.cumsum().to_numpy() / dev.w.sum() - 0.3).argmin()
    return FRAME.score.to_numpy()[own.test.rows] >= dev.score.iloc[last : last + 2].mean()


def test_the_incumbent_is_cut_on_dev_rows_and_scored_on_others(dataset):
    with brief_attackers():
        scores = score_incumbent(dataset, seed=0, device="cpu")
    for split, parts in (("test", [dataset]), ("dev", dataset.folds)):
        rows, chosen = np.concatenate([p.test.rows for p in parts]), np.concatenate([*map(selected, parts)])
        y, weighted = HIRED[rows], {"sample_weight": FRAME.w[rows]}
        grouped = weighted | {"sensitive_features": FRAME.sex[rows]}
        expected = {
            "accuracy": accuracy_score(y, chosen, **weighted),
            "auc": roc_auc_score(y, FRAME.score[rows], **weighted),
            "dp_gap": demographic_parity_difference(y, chosen, **grouped),
            "impact_ratio": demographic_parity_ratio(y, chosen, **grouped),
        }
        assert {name: scores[split].metrics[name] for name in expected} == pytest.approx(expected, abs=1e-5)
        assert "brier" not in scores[split].metrics and "leakage_bound" not in scores[split].metrics


def test_the_dev_reference_lines_are_measured_on_the_folds_rows(dataset):
    with brief_attackers():
        lines, plain = (
            reference_lines(d, seed=0, device="cpu") for d in (dataset, replace(dataset, folds=()))
        )
    pool = FRAME[FRAME.part != "test"]
    hired = [np.average(rows.hired == "yes", weights=rows.w) for _, rows in pool.groupby("sex")]
    assert lines["dev"]["leakage_label"] == pytest.approx((1 - hired[0] + hired[1]) / 2, abs=1e-5)
    assert lines["test"] == plain["test"] and lines["dev"].keys() == plain["dev"].keys()
    assert lines["dev"]["leakage_input"] > 0.7 > 0.58 > lines["dev"]["leakage_shuffled"]
