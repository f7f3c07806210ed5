"""A metric that is no fraction is added here, by one row, and reaches everything that shows metrics."""

import csv
import io
import math
import re

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from fairfront.core import pareto
from fairfront.exporting.model_card import model_card
from fairfront.exporting.selection import most_accurate
from fairfront.reporting.figures.plots import front_figure
from fairfront.reporting.json_output import front_json
from fairfront.reporting.report.page import render_report
from fairfront.reporting.tables import frames, paper
from fairfront.reporting.tables.writer import to_csv
from fairfront.reporting.terminal.front import FrontTable
from fairfront.store.record import StudyRecord
from fairfront.system.terminal import stdout
from fairfront.tracking.notes import Context
from fairfront.tracking.plans import trial_plan
from fairfront_train.audit import pooling, suites
from fairfront_train.errors import InputError
from fairfront_train.metrics import LOSS, RATIO, Metric, Unit
from fairfront_train.targets import metric_table
from fairfront_train.targets.classes.metrics import METRICS
from tests.support import small


def surprise(evidence):
    """The log loss in tenths of a nat, which is well above 1."""
    chances = evidence.probabilities[np.arange(len(evidence.labels)), evidence.labels]
    return evidence.mean(-10 * np.log(chances))


SURPRISE = Metric("surprise", "mean surprise", "minimize", LOSS, surprise, task=True)


@pytest.fixture(scope="module", autouse=True)
def added():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(METRICS, "surprise", SURPRISE)
        for suite in ("REPRESENTATION", "OUTPUT", "WITHIN_LABEL"):
            patch.setattr(suites, suite, (suites.LINEAR_SVC,))
        yield


@pytest.fixture(scope="module")
def study(added, tmp_path_factory):
    """The results, and scikit-learn's value of the metric on test for each model that was audited."""
    folder, score, expected = tmp_path_factory.mktemp("study"), pooling.scores_of, {}

    def watched(schema, attacked, name, *rest):
        found, test = score(schema, attacked, name, *rest), attacked.encoded
        if name == "test":
            chances = softmax(test.logits.astype(float), axis=1)
            expected[found.metrics["auc"]] = 10 * log_loss(test.split.labels, chances)
        return found

    keys = {"objectives": ["surprise", "gap"], "constraints": ["surprise<=6.5"], "prune": True}
    small.create(folder, trials=4, confirm_seeds=1, **keys)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pooling, "scores_of", watched)
        small.work_through(folder / "out")
    return StudyRecord.open(folder / "out").results(), expected


def printed(trial):
    return [f"{value:.3f}" for value in (trial.test["surprise"], *trial.test_scores.intervals["surprise"])]


def test_the_front_holds_scikit_learns_value_and_its_interval(study):
    results, expected = study
    rows = list(csv.DictReader(io.StringIO(to_csv(frames.front_frame(results)))))
    assert results.state == "finished" and rows
    for point, row in zip(front_json(results), rows, strict=True):
        value, (low, high) = point["test"]["surprise"], point["intervals"]["surprise"]
        assert value == pytest.approx(expected[point["test"]["auc"]])
        assert 1 < low < value < high < 2 * value
        assert point["dev"]["surprise"] <= 6.5
        assert [float(row[f"test_surprise{end}"]) for end in ("", "_low", "_high")] == [value, low, high]
    assert most_accurate(results, []).dev["surprise"] == min(t.dev["surprise"] for t in results.usable)
    assert 0 < max(results.hypervolume_by_trial.values()) < 1


def test_it_is_shown_in_its_own_unit(study, capsys):
    results, best = study[0], study[0].recommended
    value, low, high = printed(best)
    assert f"Test mean surprise is {value} ({low} to {high})" in render_report(results)
    assert f"{value} ({low}–{high})" in paper.front_markdown(results)
    card = model_card(results, best)
    assert f"| `surprise` | {best.dev['surprise']:.3f} | {value} | {low} to {high} |" in card
    assert re.search(r"% \(except [^)]*mean surprise\)", card)
    stdout().print(FrontTable(results))
    assert f"{best.dev['surprise']:.3f} / {value}" in capsys.readouterr().out
    plan = trial_plan(best, "front", True, False, Context.of(results, best, "1"))
    assert ("test/surprise", 0, best.test["surprise"]) in plan.scores
    axes = front_figure(results, (METRICS["gap"], SURPRISE)).axes[0]
    assert axes.get_ylabel() == "Mean surprise (lower is better)"
    assert axes.get_ylim()[0] < best.dev["surprise"] < axes.get_ylim()[1] < 10


@pytest.mark.parametrize(
    ("text", "message"),
    [("surprise<=50%", "not a percentage"), ("surprise<=-1", "between 0 and inf"), ("gap<=5", "mean 5%")],
)
def test_a_bound_must_suit_the_unit(text, message):
    with pytest.raises(InputError, match=message):
        pareto.Constraint.parse(text, metric_table("classes"))


@pytest.mark.parametrize("unit", [LOSS, RATIO, Unit(), Unit(-1, 1), Unit(high=1)])
@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_a_better_value_has_more_hypervolume_in_any_unit(unit, direction):
    goals = [Metric("other", "other", direction, unit, surprise), METRICS["gap"]]
    values = [value for value in (-30, -0.5, 0.2, 0.9, 2, 30) if unit.low <= value <= unit.high]
    volumes = [pareto.hypervolume([{"other": value, "gap": 0.5}], goals) for value in values]
    assert volumes == sorted(set(volumes), reverse=direction == "minimize")
    assert all(0 < volume < 0.5 for volume in volumes)


def test_a_study_from_before_the_metric_resumes_and_reports(tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.delitem(METRICS, "surprise")
        small.create(tmp_path, trials=3, prune=True)
        small.work_through(tmp_path / "out", most=2)
    before = StudyRecord.open(tmp_path / "out").results()
    assert "surprise" not in before.recommended.dev
    assert "surprise" not in model_card(before, before.recommended)
    assert "is recommended" in render_report(before)

    small.work_through(tmp_path / "out")
    after = StudyRecord.open(tmp_path / "out").results()
    assert after.state == "finished"
    assert "`surprise`" in model_card(after, most_accurate(after, after.parse_constraints("surprise<9")))
    assert "is recommended" in render_report(after)
    column = frames.trials_frame(after)["dev_surprise"]
    assert [math.isnan(value) for value in column] == ["surprise" not in t.dev for t in after.trials]
