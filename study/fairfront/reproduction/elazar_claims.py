"""Whether each of Elazar and Goldberg's claims held."""

from statistics import fmean

from scipy import stats

from fairfront.core.results import NO_ADVERSARY
from fairfront.reproduction.budgets import budget_of
from fairfront.reproduction.claims import (
    LITTLE,
    Claim,
    Interval,
    above,
    below,
    difference,
    excess,
)
from fairfront.reproduction.elazar_measurements import SINGLE, Measurements
from fairfront.reproduction.findings import (
    Runs,
    column,
)
from fairfront.reproduction.manifest import Manifest

_SIGNIFICANCE = 0.05


def elazar_claims(manifest: Manifest, measured: Measurements) -> list[Claim]:
    budget, rows = budget_of(manifest), measured.balanced.rows["test"]
    methods, other = measured.methods, measured.other_rows
    standard, single = methods[NO_ADVERSARY], methods[SINGLE]
    direct = column(measured.attribute_runs, "balanced_accuracy")

    def leak(runs: Runs) -> Interval | None:
        scored = int(runs[0].get("scored_rows", rows)) if runs else rows
        return excess(column(runs, "attacker"), measured.chance, scored)

    def change(first: Runs, second: Runs) -> Interval | None:
        return difference(column(first, "attacker"), column(second, "attacker"))

    # A model that learnt nothing has nothing to leak.
    near_chance = measured.balanced.results.skill.near_chance
    skilled = [runs for runs in methods.values() if runs and not any(map(near_chance, runs))]
    least_leaky = min(skilled, key=lambda runs: fmean(column(runs, "attacker")), default=[])
    stronger = [f"capacity {max(budget.capacities)}", f"λ {max(budget.lambdas):g}", measured.guarded]
    # Two accuracies on the same rows vary up to twice as much as one.
    lead = excess(column(single, "delta"), 0, rows // 2)
    return [
        above("The attribute can be learnt directly", excess(direct, measured.chance, rows)),
        above("Training for the task on balanced data leaks it", leak(standard)),
        below("It leaks less than direct training finds", difference(column(standard, "attacker"), direct)),
        above("Skewed data leaks more", change(measured.skewed_methods[NO_ADVERSARY], standard)),
        *(
            [above("A pretrained encoder leaks", leak(measured.pretrained_runs))]
            if measured.pretrained
            else []
        ),
        below(
            "The adversary ends near chance (under 5 points above)",
            excess(column(single, "adversary_accuracy"), measured.chance, rows),
            LITTLE,
        ),
        above("The attacker beats the adversary", lead),
        below("An adversary lowers leakage", change(single, standard)),
        above("With an adversary the encoder still leaks", leak(single)),
        *(below(f"Leakage is lower still with {name}", change(methods[name], single)) for name in stronger),
        above("The least leaky method that learns the task still leaks", leak(least_leaky)),
        above("The attacker does better from unseen rows", change(other["unseen"], other["seen"])),
        _swap_claim(measured),
        above("The train rows leak too, so overfitting is not the cause", leak(other["within-train"])),
        *_consistency_claims(measured),
    ]


def _swap_claim(measured: Measurements) -> Claim:
    claim, runs = "The RNN leaks more than the embeddings", measured.methods | measured.swaps
    leaky, guarded, leaky_rnn, leaky_embeddings = (
        column(runs[name], "attacker")
        for name in (NO_ADVERSARY, measured.guarded, "guarded embeddings", "guarded RNN")
    )
    if leaky and guarded and fmean(guarded) >= fmean(leaky):
        return Claim(claim, "the guarded encoder leaks no less", "cannot tell")
    return above(claim, difference(leaky_rnn, leaky_embeddings))


def _consistency_claims(measured: Measurements) -> list[Claim]:
    def tested(claim: str, p_value: float) -> Claim:
        return Claim(claim, f"p = {p_value:.2g}", "held" if p_value < _SIGNIFICANCE / 2 else "cannot tell")

    found, claims = measured.consistency, []
    if found and (consistent := len(found.rows.right) + len(found.rows.wrong)):
        test = stats.binomtest(len(found.rows.right), consistent, alternative="greater")
        claims.append(tested("Consistent guesses are mostly right", test.pvalue))
    if found and found.words:
        p_value = max(found.words.p_value, found.words.p_shuffled)
        claims.append(tested("The examples that leak hold rarer words", p_value))
    return claims
