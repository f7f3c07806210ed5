import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from fairlearn.metrics import MetricFrame, demographic_parity_difference, selection_rate
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import clone, is_classifier
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import fairfront
from fairfront import FairFrontClassifier, InputError, InputWarning
from tests.support.exports import BRIEF, applicants, write_model
from tests.support.tables import load_frame

ROWS = applicants()
X, Y, SEX = ROWS.drop(columns=["hired", "sex"]), (ROWS["hired"] == "yes").astype(int), ROWS["sex"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return fairfront.load_model(write_model(tmp_path_factory.mktemp("m"), load_frame(ROWS.assign(hired=Y))))


def test_a_loaded_model_is_a_fitted_classifier_for_scorers(model):
    probabilities, right = model.predict_proba(X), model.predict(X) == Y
    assert is_classifier(model)
    assert (model.feature_names_in_.tolist(), model.n_features_in_) == (list(X), 5)
    assert get_scorer("roc_auc")(model, X, Y) == roc_auc_score(Y, probabilities[:, 1]) > 0.8
    assert get_scorer("neg_log_loss")(model, X, Y) == pytest.approx(-log_loss(Y, probabilities))
    assert model.score(X, Y, sample_weight=X["years"]) == pytest.approx(np.average(right, weights=X["years"]))
    assert cross_val_score(model, X, Y, cv=3).mean() == pytest.approx(right.mean())
    importance = permutation_importance(model, X, Y, n_repeats=2, random_state=0).importances_mean
    assert X.columns[importance.argmax()] == "skill"
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), probabilities)
    with pytest.raises(InputError, match="trained already"):
        model.set_params(k=2)


def test_a_loaded_model_is_any_step_of_a_pipeline_and_fitting_leaves_it_alone(model):
    before = model.predict_proba(X)
    last = clone(make_pipeline(FunctionTransformer(), model)).fit(X, 1 - Y)
    np.testing.assert_array_equal(last.predict_proba(X), before)
    first = make_pipeline(model, LogisticRegression()).fit(X, Y)
    np.testing.assert_array_equal(first[-1].coef_, LogisticRegression().fit(model.transform(X), Y).coef_)


def test_fairlearn_measures_and_mends_a_loaded_model(model):
    decisions = model.predict(X)
    rates = MetricFrame(metrics=selection_rate, y_true=Y, y_pred=decisions, sensitive_features=SEX)
    assert rates.by_group["Male"] == decisions[SEX == "Male"].mean()
    optimizer = ThresholdOptimizer(estimator=model, prefit=True).fit(X, Y, sensitive_features=SEX)
    mended = optimizer.predict(X, sensitive_features=SEX, random_state=0)
    assert demographic_parity_difference(Y, mended, sensitive_features=SEX) < 0.03 < rates.difference()


def test_classes_out_of_order_never_turn_a_score_upside_down(tmp_path):
    labels = ROWS["hired"].replace("yes", "Yes")
    folder = write_model(tmp_path, load_frame(ROWS.assign(hired=labels)))
    model = fairfront.load_model(folder)
    assert model.classes.tolist() == model.classes_.tolist() == model.class_names == ["Yes", "no"]
    frame = model.predict_frame(X)
    assert list(frame) == ["prediction", "probability_Yes", "probability_no"]
    np.testing.assert_array_equal(frame.iloc[:, 1:], model.predict_proba(X))
    expected = roc_auc_score(Y, frame["probability_Yes"])
    assert get_scorer("roc_auc")(model, X, labels) == pytest.approx(expected) and expected > 0.8
    assert model.score(X, labels) == np.mean(frame["prediction"] == labels) > 0.7


@pytest.mark.filterwarnings("ignore")
def test_the_classifier_passes_every_check_of_scikit_learn():
    classifier = FairFrontClassifier(**BRIEF | {"epochs": 1, "lr": 0.05})
    results = check_estimator(classifier, on_fail=None)
    # scikit-learn skips this one for every estimator, unless SciPy was imported with SCIPY_ARRAY_API set.
    results = [result for result in results if result["check_name"] != "check_array_api_input"]
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] != "passed"] == []
    assert len(results) > 50
    check_dataframe_column_names_consistency("FairFrontClassifier", classifier)


def test_an_eraser_removes_what_the_plain_model_keeps():
    def distance(**settings):
        h = FairFrontClassifier(**BRIEF, k=0, **settings).fit(X, Y, sensitive_features=SEX).transform(X)
        return np.linalg.norm(h[SEX == "Male"].mean(0) - h[SEX == "Female"].mean(0)) / h.var(0).sum() ** 0.5

    assert distance(eraser="leace") < distance() / 3


@pytest.mark.parametrize("settings", [{"table_encoder": "trees"}, {"table_encoder": "bins", "teacher": True}])
def test_the_classifier_takes_raw_frames_and_several_attributes(settings):
    frame = X.astype({"town": "category", "grade": "category"}).assign(sex=SEX, same=1)
    groups = pd.DataFrame({"sex": SEX, "old": (X["years"] > 20).mask(X["grade"] == 1)})
    classifier = FairFrontClassifier(**BRIEF, **settings).fit(frame, ROWS["hired"], sensitive_features=groups)
    assert classifier.score(frame, ROWS["hired"]) > 0.75
    assert classifier.groups_ == ["Female & False", "Female & True", "Male & False", "Male & True"]
    assert classifier.left_out_ == {"sex": "one of `sensitive_features`", "same": "constant"}


@pytest.mark.parametrize("routing", [False, True])
def test_a_grid_search_passes_the_groups_on(routing):
    pipeline = make_pipeline(FunctionTransformer(), FairFrontClassifier(**BRIEF))
    search = GridSearchCV(pipeline, {"fairfrontclassifier__k": np.array([2, 3])}, cv=2, error_score="raise")
    with sklearn.config_context(enable_metadata_routing=routing):
        search.fit(
            X, Y, **{"sensitive_features" if routing else "fairfrontclassifier__sensitive_features": SEX}
        )
    best = search.best_estimator_[-1]
    assert (best.groups_, best.settings_["k"]) == (["Female", "Male"], *search.best_params_.values())
    assert "dev_adversary_accuracy" in best.curves_
    assert repr(clone(FairFrontClassifier(k=2))) == "FairFrontClassifier(k=2)"


@pytest.mark.parametrize("more", [{}, {"calibrate": True, "levels": 8}])
def test_the_classifier_predicts_at_its_threshold(more):
    classifier = FairFrontClassifier(**BRIEF, **more, threshold=0.8).fit(X, Y, sensitive_features=SEX)
    scores = classifier.predict_proba(X)[:, 1]
    np.testing.assert_array_equal(classifier.predict(X), scores >= 0.8)
    assert (scores > 0.5).sum() > (scores >= 0.8).sum() > 0


def test_the_classifier_selects_its_share():
    classifier = FairFrontClassifier(**BRIEF, select_rate=0.2, dev_fraction=0.5)
    assert classifier.fit(X, Y, sensitive_features=SEX).predict(X).mean() == pytest.approx(0.2, abs=0.04)
    with pytest.raises(InputError, match="two classes, and y has 3"):
        classifier.fit(X, X["grade"], sensitive_features=SEX)


def test_weights_count_and_a_weight_of_zero_leaves_its_row_out():
    def scores(rows=slice(None), weight=None):
        classifier = FairFrontClassifier(**BRIEF)
        return classifier.fit(X[rows], Y[rows], sensitive_features=SEX[rows], weight=weight).predict_proba(X)

    kept = X["grade"] > 1
    np.testing.assert_allclose(scores(weight=3.0 * kept), scores(kept, np.ones(kept.sum())))
    assert scores(weight=1 + 9 * Y)[:, 1].mean() > scores()[:, 1].mean() + 0.1
    for weight, message in [(Y - 1, "weight of 0 or more"), (Y, "class '0'"), (X[["years"]], "has shape")]:
        with pytest.raises(InputError, match=message):
            scores(weight=weight)


def test_without_groups_it_says_that_it_removes_nothing():
    with pytest.warns(InputWarning, match="removes nothing"):
        classifier = FairFrontClassifier(**BRIEF).fit(X, Y)
    assert (classifier.settings_["k"], classifier.groups_) == (0, [])
    assert "dev_adversary_accuracy" not in classifier.curves_


@pytest.mark.parametrize(
    ("settings", "groups", "message"),
    [
        ({"k": 2}, None, "no `sensitive_features`.*`k`"),
        ({"lambda_adv": 3}, None, "`lambda_adv`"),
        ({"k": 0, "lambda_mmd": 1, "eraser": "inlp"}, None, "`eraser` and `lambda_mmd`"),
        ({"reweight": "independence"}, None, "`reweight`"),
        ({"lamda_adv": 1}, SEX, "Did you mean 'lambda_adv'"),
        ({"threshold": 30}, SEX, "write 0.3"),
        ({"select_rate": "half"}, SEX, "must be a number"),
        ({"threshold": 0.3, "select_rate": 0.3}, SEX, "not both"),
        ({"dev_fraction": 1}, SEX, "dev_fraction"),
        ({}, ["one"] * len(X), "two groups or more"),
        ({}, X["skill"], "Cut it into ranges"),
        ({}, SEX[1:], "inconsistent numbers of samples"),
    ],
)
def test_the_classifier_refuses_what_it_cannot_do(settings, groups, message):
    with pytest.raises(ValueError, match=message):
        FairFrontClassifier(**settings).fit(X, Y, sensitive_features=groups)


def test_a_protected_column_is_left_out_however_it_is_coded():
    male = SEX == "Male"
    frame = X.assign(Sex=X["height"], code=male * 2.5 - 1, word=male.map({True: "m", False: "w"}))
    frame = frame.assign(holes=male.mask(X["grade"] == 1), tick=male.map({True: "x"}))
    frame = frame.join(pd.get_dummies(X["town"], prefix="is"))
    groups = pd.DataFrame({"sex": SEX, "place": X["town"]})
    classifier = FairFrontClassifier(**BRIEF).fit(frame, Y, sensitive_features=groups)
    assert set(frame) - set(classifier.left_out_) == set(X) - {"town"}
    array = np.column_stack([X["skill"], male])
    classifier = FairFrontClassifier(**BRIEF).fit(array, Y, sensitive_features=SEX.to_numpy())
    np.testing.assert_array_equal(classifier.predict_proba(array), classifier.predict_proba(array * [1, -1]))


def test_ties_that_miss_the_share_draw_a_warning():
    with pytest.warns(InputWarning, match="Equal scores share a decision"):
        FairFrontClassifier(**BRIEF, select_rate=0.1).fit(X[["skill"]] > 0, Y, sensitive_features=SEX)


def test_a_pipeline_can_ask_for_dataframes(model):
    rows = X.set_axis(X.index[::-1])
    for step in (FairFrontClassifier(**BRIEF, k=0), pickle.loads(pickle.dumps(model))):
        pipeline = make_pipeline(FunctionTransformer(), step).set_output(transform="pandas")
        h = pipeline.fit(rows, Y).transform(rows)
        assert h.index.equals(rows.index) and h.shape[1] == BRIEF["width"]


def test_fairlearn_mends_the_classifier():
    classifier = FairFrontClassifier(**BRIEF).fit(X, Y, sensitive_features=SEX)
    assert classifier.predict_proba(X).dtype == classifier.transform(X).dtype == np.float64
    for method in (classifier.predict_proba, classifier.transform):
        np.testing.assert_allclose(np.vstack([method(X[n : n + 1]) for n in range(20)]), method(X)[:20], 1e-9)
    optimizer = ThresholdOptimizer(estimator=classifier, prefit=True, predict_method="predict_proba")
    mended = optimizer.fit(X, Y, sensitive_features=SEX).predict(X, sensitive_features=SEX, random_state=0)
    assert demographic_parity_difference(Y, mended, sensitive_features=SEX) < 0.03
