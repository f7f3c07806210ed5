"""Every finding has words, and every surface says them. tests/findings checks the values themselves."""

from collections import defaultdict
from dataclasses import replace
from typing import get_args

import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

from fairfront.core.methods import FAIR_TREES
from fairfront.core.results import ReferenceModel
from fairfront.exporting.model_card import model_card
from fairfront.findings import doubts
from fairfront.findings.cautions import (
    Caution,
    EasyAccuracy,
    EmptyCells,
    Flag,
    OfSetting,
    Proxies,
    SmallCells,
    Unlabelled,
    cautions,
)
from fairfront.findings.comparisons import Caveat, UnlikeRates
from fairfront.findings.leakage import Exposure, Leakage
from fairfront.findings.measurements import Measurement
from fairfront.findings.no_model import Unusable
from fairfront.findings.worth import Beaten, Shortfall
from fairfront.reporting.report.page import render_report
from fairfront.reporting.terminal.closing import closing_lines
from fairfront.reporting.terminal.export import export_warnings, verdict_lines
from fairfront.reporting.wording.cautions import caution_text
from fairfront.reporting.wording.choice import no_model_text
from fairfront.reporting.wording.comparisons import caveat_text
from fairfront.reporting.wording.summary import summary_paragraphs, summary_sentences
from fairfront.tracking.notes import summary_note
from tests.support.metrics import TABLE, constraints_of
from tests.support.results import (
    beside_incumbent,
    compared_results,
    paired_scores,
    synthetic_results,
    with_failed_seed,
    with_model,
)

(LIMIT,), GAP = constraints_of("leakage<=0.6"), TABLE["gap"]
# Each value, and what its sentence must hold.
WORDED = [
    (Leakage("none", False), "unknown"),
    (Leakage("quick", False), "quick attackers"),
    (Leakage("full", True), "still leaks"),
    (
        Exposure("test", Measurement(TABLE["exposed"], 0.03, [0.01, 0.05]), {}),
        "3.0% (1.0 to 5.0) of test rows",
    ),
    (Exposure("dev", None, {"sex": 0.04}), "sex of 4.0% of dev rows"),
    (EasyAccuracy("test", 0.76, 0.61, 0.7), "61.0%, against the plain model's 70.0%"),
    (Beaten(2, "boosted trees"), "trial 2 (boosted trees)"),
    (SmallCells("test", [["yes", str(group)] for group in range(8)]), "yes × 5 and 2 more"),
    (EmptyCells("dev", [["yes", "Female"]]), "no dev rows: yes × Female"),
    (Unlabelled(1200, 800), "1,200 rows have no label"),
    (doubts.Unmeasured("gap"), "gap cannot be measured"),
    (Proxies("Female", "yes", 0.06, [0.05, 0.07], [0.9, 0.28]), "90.0% of them, and for 28.0%"),
    (Proxies("Female", "yes", -0.01, [-0.03, 0.01], [0.9, 0.28]), "1.0 points (-1.0 to 3.0) less often"),
    (OfSetting(doubts.OneClass("test")), "every test row"),
    (doubts.OneClass("dev"), "every dev row"),
    (doubts.NearChance(TABLE["balanced_accuracy"], 0.51), "balanced accuracy is 51.0%"),
    (doubts.SeedsNearChance(1, 3), "1 of its 3"),
    (doubts.MissedRate(0.3, 0.02), "selecting 2.0%"),
    (doubts.Breach(LIMIT, TABLE["leakage"], 0.65), "leakage<=0.6 on test, at 65.0%"),
    (doubts.ColumnBreach(LIMIT, "sex", "dev", 0.76, 0.5), "sex alone"),
    (doubts.Miscalibrated(0.2), "20.0%"),
    (doubts.Decline(GAP, 0.1, 0.2), "20.0% on test, against 10.0% on dev"),
    (doubts.Decline(GAP, 0.1, 0.2, fresh_seeds=True), "averages 20.0% on test, not 10.0%"),
    (doubts.FailedCheck("Full."), "audit failed: Full."),
    (doubts.FailedCheck("Diverged.", fresh_seed=True), "seed failed: Diverged."),
]


@pytest.mark.parametrize(("caution", "words"), WORDED, ids=[words for _, words in WORDED])
def test_a_caution_is_worded_with_its_figures(caution, words):
    assert words in caution_text(caution)


def test_every_kind_of_finding_has_a_sentence_of_its_own():
    assert {Flag, Shortfall, *(type(caution) for caution, _ in WORDED)} == set(get_args(Caution))
    sentences = [caution_text(each) for each in (*Flag, *Shortfall, *(caution for caution, _ in WORDED))]
    sentences += [*map(caveat_text, [*Caveat, UnlikeRates(0.3, 0.2)]), *map(no_model_text, Unusable)]
    assert len(set(sentences)) == len(sentences)
    assert all((own[0].isupper() or own[0].isdigit()) and own.endswith(".") for own in sentences)
    assert "leaks" not in caution_text(Leakage("full", False))


def shown(markdown):
    return BeautifulSoup(MarkdownIt().render(markdown), "html.parser").text


def summary(results):
    return " ".join(summary_sentences(results))


def study_surfaces(results):
    page = render_report(results).partition('<script type="application/json"')[0]
    return {
        "last lines": " ".join(closing_lines(results)),
        "report": BeautifulSoup(page, "html.parser").find(id="summary").text,
        "MLflow": shown(summary_note(results, defaultdict(str), "1")),
    }


def model_surfaces(results):
    trial = results.recommended
    export = [*export_warnings(results, trial, None), *verdict_lines(results, trial, None)]
    return {"export": " ".join(export), "card": shown(model_card(results, trial))}


SOUND = compared_results()
FLATTERING = {
    doubts.FailedCheck: with_failed_seed(SOUND, SOUND.recommended, "It was *unlucky*."),
    doubts.ColumnBreach: replace(compared_results(columns=True), constraints=[LIMIT]),
    EasyAccuracy: with_model(test_scores=paired_scores(0.77, 0.03, 0.57)),
    Exposure: with_model(test_scores=paired_scores(0.86, 0.03, 0.57, exposed=0.03)),
    Leakage: synthetic_results(6, state="running"),
    Flag.NOT_AUDITED: with_model(test_scores=None),
    Shortfall.NO_MODEL_IS_FAIRER: with_model(test_scores=paired_scores(0.85, 0.1, 0.84, 0.01)),
    Shortfall.NO_MODEL_HAS_SKILL: with_model(test_scores=paired_scores(0.5, 0.03, 0.57)),
    SmallCells: with_model(test_scores=replace(SOUND.recommended.test_scores, small_cells=[["a", "b"]])),
    Flag.ONE_SEED: with_model(retrained=[]),
    Flag.UNCALIBRATED: with_model(params={"k": 3, "reweight": "balance"}),
}


@pytest.mark.parametrize("kind", FLATTERING, ids=str)
def test_a_caution_reaches_every_surface_in_the_same_words(kind):
    results = FLATTERING[kind]
    (caution,) = (each for each in cautions(results, results.recommended) if kind in (each, type(each)))
    for name, text in (study_surfaces(results) | model_surfaces(results)).items():
        assert caution_text(caution) in text, name
    assert caution not in cautions(SOUND, SOUND.recommended)


ONE_CLASS = replace(paired_scores(0.5, 0, 0.5), one_class=True)
OF_THE_STUDY = {
    caveat_text(Caveat.NO_CONTROL): replace(SOUND, reference_models=[]),
    caveat_text(Caveat.RIVAL_PREDICTS_ONE_CLASS): replace(
        SOUND, reference_models=[ReferenceModel(FAIR_TREES, 1, None, ONE_CLASS, ONE_CLASS)]
    ),
    "30.0% of test rows and the incumbent selects 20.0%": beside_incumbent(0.2),
    "No model meets accuracy>=0.99": replace(SOUND, constraints=constraints_of("accuracy>=0.99")),
    no_model_text(Unusable.NONE_COMPLETE): synthetic_results(1, state="running"),
    "was interrupted": synthetic_results(6, state="interrupted"),
    "1 of 9 trials failed": synthetic_results(9),
}


@pytest.mark.parametrize("words", OF_THE_STUDY)
def test_what_weakens_a_studys_result_is_said_at_its_end_in_the_report_and_in_mlflow(words):
    for name, text in study_surfaces(OF_THE_STUDY[words]).items():
        assert words in text, name
    assert not any(words in text for text in study_surfaces(SOUND).values())


def test_the_summary_gives_the_figures_and_the_size_of_each_clear_difference():
    opening, figures, _, plain, control, trees, _, scale, fresh, *_ = summary_paragraphs(SOUND)
    assert opening[0].startswith("Trial 1 (")
    assert figures[2] == "Test leakage is 57.0% (55.0 to 59.0), against the plain model's 72.0%."
    assert plain[0].startswith("Against the best plain model (boosted trees), it is worse on accuracy")
    assert plain[-1] == "Fairness cost 1.7 points (0.7 to 2.7) of accuracy."
    assert "better on gap by 5.0 points (4.0 to 6.0)" in control[0] and control[1].endswith("on accuracy.")
    assert control[2].startswith("The adversary makes it better on gap by 5.0 points")
    assert "lower leakage by 6.0 points (4.0 to 8.0)" in control[3]
    assert "worse on accuracy by 1.5 points (0.5 to 2.5), but better on leakage by 13.0" in trees[0]
    assert all(figure in " ".join(scale) for figure in ("50.0%", "60.4%", "84.0%", "58.9%"))
    assert "1 fresh seed" in fresh[0] and "±" not in fresh[0]


def test_the_gain_over_no_adversary_is_told_only_where_that_is_the_best_plain_model():
    assert "27.0" not in summary(SOUND)
    assert "leakage by 27.0 points (26.0 to 28.0)" in summary(replace(SOUND, reference_models=[]))


def test_the_summary_gives_the_incumbents_figures_and_the_spread_of_fresh_seeds():
    assert "score, has test accuracy 86.0%, gap 10.0%, leakage 57.0% and AUC 80.0%" in summary(
        beside_incumbent(0.3)
    )
    runs = [{"accuracy": value, "gap": 0.03, "leakage": 0.57} for value in (0.84, 0.86, 0.88)]
    assert "accuracy 86.0% ± 2.0, gap 3.0% ± 0.0" in summary(with_model(retrained=runs))


def test_dev_figures_are_never_set_against_test_figures():
    baseline = replace(SOUND.baseline, dev_scores=paired_scores(0.8, 0.1, 0.84))
    on_dev = replace(
        SOUND, reference_models=[], trials=[baseline, replace(SOUND.recommended, test_scores=None)]
    )
    assert summary_paragraphs(on_dev)[1][0].startswith("Dev accuracy is 86.0%")
    assert "against the plain model's 80.0%" in summary_paragraphs(on_dev)[1][0]
    unaudited = replace(
        SOUND, reference_models=[], trials=[replace(baseline, test_scores=None), SOUND.recommended]
    )
    assert "against" not in " ".join(summary_paragraphs(unaudited)[1])


@pytest.mark.parametrize(
    ("state", "words"), [("running", "is still running"), ("interrupted", "was interrupted")]
)
def test_an_unfinished_study_says_so_first(state, words):
    first = summary_sentences(synthetic_results(5, state=state))[0]
    assert first == f"The study {words}: 4 of 13 trials ended."
