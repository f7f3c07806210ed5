"""The recommended model against the baseline, the trees, the control and the incumbent."""

from dataclasses import replace

import pytest

from fairfront.core.methods import FAIR_TREES, PLAIN_TREES
from fairfront.core.results import CONTROL, INCUMBENT, NO_ADVERSARY, ReferenceModel
from fairfront.findings.comparisons import PLAIN, Caveat, UnlikeRates, comparisons, other_settings
from fairfront.findings.credit import credits
from fairfront.findings.differences import Verdict
from tests.support.results import beside_incumbent, compared_results, paired_scores, with_model

BETTER, WORSE, UNCLEAR = Verdict.BETTER, Verdict.WORSE, Verdict.UNCLEAR


def verdicts(results, rival):
    return [each.verdict for each in comparisons(results)[rival].differences.values()]


def figures(difference):
    return pytest.approx([difference.value, *difference.interval], abs=5e-4)


def test_removal_is_credited_only_with_what_it_adds_to_the_control():
    results = compared_results()
    found, rest = comparisons(results), other_settings(results)
    assert verdicts(results, CONTROL) == [UNCLEAR, BETTER, BETTER]
    assert figures(found[CONTROL].differences["gap"]) == [-0.05, -0.06, -0.04]
    assert figures(found[CONTROL].differences["leakage"]) == [-0.09, -0.10, -0.08]
    assert figures(rest) == [-0.06, -0.08, -0.04]
    assert found[PLAIN].caveats == found[CONTROL].caveats == []


@pytest.mark.parametrize(("k", "caveat"), [(3, Caveat.NO_CONTROL), (0, Caveat.NO_REMOVAL)])
def test_with_no_control_removal_gets_no_credit(k, caveat):
    results = replace(with_model(params={"k": k}), reference_models=[])
    against = comparisons(results)[PLAIN]
    assert figures(against.differences["leakage"]) == [-0.27, -0.28, -0.26]
    assert against.caveats == [caveat] and other_settings(results) is None


def test_the_headline_is_against_the_plain_model_that_is_best_on_dev():
    results = compared_results()
    assert results.plain.name == PLAIN_TREES and PLAIN_TREES not in comparisons(results)
    assert figures(comparisons(results)[PLAIN].differences["leakage"]) == [-0.15, -0.16, -0.14]
    weak = replace(results.plain, dev_scores=paired_scores(0.8, 0.08, 0.72))
    assert replace(results, reference_models=[weak]).plain is results.baseline


@pytest.mark.parametrize(("fresh_leakage", "verdict"), [(0.571, BETTER), (0.6, UNCLEAR)])
def test_a_part_is_credited_with_what_is_lost_without_it_beyond_the_luck_of_seeds(fresh_leakage, verdict):
    def without(part, *figures):
        return ReferenceModel(part, 1, None, None, paired_scores(*figures, 0.01))

    seeds = [{"accuracy": 0.86, "gap": 0.03, "leakage": fresh_leakage}]
    results = with_model(params={"k": 1, "lambda_mmd": 1}, retrained=seeds)
    ablations = [without("adversary", 0.86, 0.03, 0.575), without("MMD", 0.86, 0.03, 0.61)]
    found = credits(replace(results, ablations=ablations))
    assert {part: own[2].verdict for part, own in found.items()} == {"adversary": UNCLEAR, "MMD": verdict}
    assert found["MMD"][2].value == pytest.approx(-0.04)


def test_the_control_is_the_ablation_of_a_models_only_part():
    (found,) = credits(compared_results()).items()
    assert found[0] == "adversary" and figures(found[1][2]) == [-0.09, -0.10, -0.08]


def test_trees_that_win_are_found_and_a_lead_in_leakage_is_over_their_scores():
    against = comparisons(compared_results())[FAIR_TREES]
    assert verdicts(compared_results(), FAIR_TREES) == [WORSE, UNCLEAR, BETTER]
    assert figures(against.differences["accuracy"]) == [-0.015, -0.025, -0.005]
    assert against.caveats == [Caveat.LEAKAGE_OF_SCORES]


@pytest.mark.parametrize(
    ("name", "scores", "caveat"),
    [
        (FAIR_TREES, replace(paired_scores(0.5, 0, 0.5), one_class=True), Caveat.RIVAL_PREDICTS_ONE_CLASS),
        (CONTROL, replace(paired_scores(0.5, 0, 0.5), one_class=True), Caveat.RIVAL_PREDICTS_ONE_CLASS),
        (FAIR_TREES, paired_scores(0.86, 0.05, 0.5), Caveat.NO_RULE_AS_FAIR),
    ],
)
def test_a_weak_rival_gets_its_caveat(name, scores, caveat):
    results = replace(compared_results(), reference_models=[ReferenceModel(name, 1, None, scores, scores)])
    assert comparisons(results)[name].caveats == [caveat]


def test_the_incumbent_is_compared_on_auc_too_and_on_the_share_that_it_selects():
    against = comparisons(beside_incumbent(0.31))[INCUMBENT]
    found = {name: each.verdict for name, each in against.differences.items()}
    assert found == {"accuracy": UNCLEAR, "gap": BETTER, "leakage": UNCLEAR, "auc": WORSE}
    assert [against.differences[name].value for name in ("gap", "auc")] == pytest.approx([-0.07, -0.1])
    assert against.caveats == []
    assert comparisons(beside_incumbent(0.2))[INCUMBENT].caveats == [UnlikeRates(0.3, 0.2)]


def test_a_verdict_is_paired_although_the_two_intervals_overlap():
    results = with_model(test_scores=paired_scores(0.835, 0.095, 0.57, spread=0.005))
    assert verdicts(results, NO_ADVERSARY) == [WORSE, UNCLEAR, BETTER]
    assert comparisons(results)[NO_ADVERSARY].paired


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ((0.82, 0.15, 0.6), [UNCLEAR, WORSE, BETTER]),
        ((0.90, 0.065, 0.89), [BETTER, UNCLEAR, WORSE]),
        ((0.80, 0.05, 0.875), [WORSE, BETTER, UNCLEAR]),
    ],
)
def test_with_no_stored_resamples_a_verdict_needs_intervals_that_are_apart(test, expected):
    results = with_model(test_scores=replace(paired_scores(*test), draws={}))
    assert verdicts(results, NO_ADVERSARY) == expected
    assert not comparisons(results)[NO_ADVERSARY].paired


def test_dev_figures_give_no_verdict():
    assert comparisons(with_model(test_scores=None)) == {}


def test_what_the_search_ignored_is_still_compared():
    results = replace(compared_results(), objectives=["accuracy"])
    assert list(comparisons(results)[NO_ADVERSARY].differences) == ["accuracy", "gap", "leakage"]
