"""Studies with `folds` and an `incumbent`, from the spec to the exported model."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import fairfront
from fairfront.core.methods import PLAIN_TREES
from fairfront.core.results import CONTROL, INCUMBENT
from fairfront.reporting.figures.plots import front_figure
from fairfront.reporting.terminal.closing import closing_lines
from fairfront.store.artifacts import ArtifactStore
from fairfront.store.record import StudyRecord, load
from fairfront_train.errors import InputError
from tests.support import small
from tests.support.attackers import brief_attackers
from tests.support.metrics import metrics

TABLE = small.table(300)
TABLE["score"] = (1 / (1 + np.exp(-TABLE.skill - TABLE.height))).round(4)
POOL = TABLE[TABLE.part != "test"]
SPACE = small.SPACE | {"epochs": 2, "baselines": {"one": {"k": 1}}}
KEYS = {"folds": 2, "trials": 1, "space": SPACE, "incumbent": "score", "select_rate": 0.4}


@pytest.fixture(autouse=True, scope="module")
def brief():
    with brief_attackers():
        yield


def run(folder, table=TABLE, most=None, **keys):
    out = small.create(folder, table, **KEYS | keys).folder
    small.work_through(out, most)
    return out


@pytest.fixture(scope="module")
def folded(tmp_path_factory, brief):
    return run(tmp_path_factory.mktemp("folded"))


@pytest.mark.parametrize("settings", [{"table_encoder": "trees"}, {"table_encoder": "bins", "teacher": True}])
def test_every_dev_figure_is_taken_on_all_train_and_dev_rows(tmp_path, settings):
    references = "teacher" not in settings
    results = load(run(tmp_path, space=SPACE | settings, reference_models=references, confirm_seeds=1))
    assert results.failures == {} and len(results.trials[0].retrained) == 1
    assert not references or {CONTROL, PLAIN_TREES, INCUMBENT} < {m.name for m in results.reference_models}
    for model in [*results.trials, *results.reference_models]:
        for scores, rows in ((model.dev_scores, POOL), (model.test_scores, TABLE[TABLE.part == "test"])):
            assert {name: own["rows"] for name, own in scores.by_group.items()} == dict(
                rows.sex.value_counts()
            )


def test_a_model_that_learns_its_rows_by_heart_gains_nothing(tmp_path):
    rng = np.random.default_rng(0)
    noise = TABLE[["sex", "hired", "part"]].assign(**{f"x{i}": rng.normal(size=300) for i in range(60)})
    space = SPACE | {"hidden": 64, "width": 32, "epochs": 8, "baselines": {"none": {"k": 0}}}
    out = run(tmp_path, noise, incumbent=None, space=space)
    fairfront.export(out, trial=0, out=tmp_path / "model")
    model = fairfront.load_model(tmp_path / "model")
    train = noise[noise.part == "train"]
    assert roc_auc_score(train.hired == "yes", model.predict_proba(train)[:, 1]) > 0.85
    assert load(out).trials[0].dev["auc"] == pytest.approx(0.5, abs=0.1)


def test_the_exported_model_and_its_test_figures_are_those_of_a_study_without_folds(folded, tmp_path):
    ours, plain = small.substance(folded), small.substance(run(tmp_path, folds=None))
    assert ours["models"] == plain["models"]
    assert load(folded).trials[0].test_scores == load(tmp_path / "out").trials[0].test_scores
    fairfront.export(folded, out=tmp_path / "model")
    assert "Dev figures are out-of-fold" in (tmp_path / "model" / "README.md").read_text()


def test_the_test_rows_take_no_part_in_the_folds(folded, tmp_path):
    changed, test = TABLE.copy(), TABLE.part == "test"
    changed.loc[test, ["skill", "hired", "sex"]] = changed.loc[test, ["skill", "hired", "sex"]].to_numpy()[
        ::-1
    ]
    ours, theirs = load(folded).trials[0], load(run(tmp_path, changed)).trials[0]
    assert ours.dev_scores == theirs.dev_scores and ours.test != theirs.test


@pytest.mark.parametrize(("method", "call"), [("save_checkpoint", 4), ("save_model", 2)])
def test_a_trial_that_is_killed_among_its_folds_repeats_no_epoch(folded, tmp_path, monkeypatch, method, call):
    saved, save = [], ArtifactStore.save_checkpoint
    monkeypatch.setattr(ArtifactStore, "save_checkpoint", lambda *given: saved.append(save(*given)))
    with small.killed_at(ArtifactStore, method, call):
        run(tmp_path)
    record = StudyRecord.open(tmp_path / "out")
    small.Schedule(record).sweep()
    small.work_through(record.folder)
    assert small.substance(record.folder) == small.substance(folded)
    assert len(saved) == 3 * SPACE["epochs"] and not list(record.folder.glob("checkpoints/*"))


def test_the_incumbent_is_on_the_chart_and_in_the_last_lines_without_other_reference_models(folded):
    results = load(folded)
    (incumbent,) = results.reference_models
    assert incumbent.dev["auc"] == pytest.approx(roc_auc_score(POOL.hired == "yes", POOL.score), abs=1e-5)
    assert any(line.startswith("Against the incumbent") for line in closing_lines(results))
    for axes in front_figure(results, metrics("leakage", "accuracy")).axes:
        assert INCUMBENT in [text.get_text() for text in axes.texts]


def test_what_would_not_be_measured_as_promised_is_refused(tmp_path):
    with pytest.raises(InputError, match="`prune` cannot go with `folds`"):
        run(tmp_path, prune=True)
    with pytest.raises(InputError, match="has no brier"):
        run(tmp_path, TABLE.assign(score=TABLE.score * 850), objectives=["brier", "gap"])
