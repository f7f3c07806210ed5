from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
from matplotlib.text import Text

from fairfront.reporting.comparison import Comparison
from fairfront.reporting.figures.plots import comparison_figure, front_figure, save_figure, study_figures
from tests.support.metrics import metrics
from tests.support.results import HOSTILE, synthetic_results


def drawn_points(axes):
    return {tuple(point) for scatter in axes.collections for point in scatter.get_offsets().tolist()}


def expected_points(trials, split):
    return {tuple(100 * getattr(trial, split)[name] for name in ("leakage", "accuracy")) for trial in trials}


def test_the_front_figure_shows_dev_beside_test():
    results = synthetic_results()
    figure = front_figure(results, metrics("leakage", "accuracy"))
    figure.draw_without_rendering()
    dev, test = figure.axes
    assert drawn_points(dev) == expected_points(results.usable, "dev")
    assert drawn_points(test) == expected_points(results.front, "test")
    assert (dev.get_xlim(), dev.get_ylim()) == (test.get_xlim(), test.get_ylim())
    assert {"recommended", "no adversary", "chance", "label alone", "†"} <= {t.get_text() for t in test.texts}

    intervals = results.recommended.test_scores.intervals
    bars = [(*line.get_xdata()[:2], *line.get_ydata()[-2:]) for line in test.lines]
    assert any(np.allclose(bar, 100 * np.array(intervals["leakage"] + intervals["accuracy"])) for bar in bars)
    boxes = [Text.get_window_extent(text) for text in dev.texts if text.arrow_patch]
    assert len(boxes) == 3 and not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_a_very_poor_trial_is_counted_but_does_not_squeeze_the_front():
    results = synthetic_results(state="running")
    poor = next(trial for trial in results.usable if trial not in results.front and not trial.baseline)
    poor.dev["accuracy"] = 0.5
    (dev,) = front_figure(results, metrics("leakage", "accuracy")).axes
    assert dev.get_ylim()[0] > 80
    assert dev.get_title(loc="right") == "1 off the axes"


def test_small_studies_get_the_figures_that_they_have_points_for():
    assert study_figures(synthetic_results(0)) == {}
    figures = study_figures(synthetic_results(2, state="running", objectives=["accuracy"]))
    assert list(figures) == [
        "front-accuracy-leakage",
        "front-accuracy-gap",
        "front-gap-leakage",
        "hypervolume",
    ]
    assert len(figures["front-accuracy-gap"].axes) == 1


def test_names_stay_text_whatever_the_users_matplotlib_settings(tmp_path):
    studies = [synthetic_results(4, hostile=True), replace(synthetic_results(4, seed=1), name="_private")]
    with matplotlib.rc_context({"text.usetex": True}):
        figure = comparison_figure(Comparison(studies))
        path = save_figure(figure, tmp_path / "fronts.svg")
    names = [text.get_text() for text in figure.legends[0].texts]
    assert names[:2] == [HOSTILE["name"].replace("\x1b", "\\x1b"), "_private"]
    assert not any(node.tag.endswith(("img", "script")) for node in ElementTree.parse(path).iter())
