"""The recommended model against the baseline and the reference models."""

from fairfront.core.results import CONTROL, FAIR_TREES, INCUMBENT
from fairfront.findings.comparisons import Against, Caveat, OtherSettings, UnlikeRates
from fairfront.findings.differences import Verdict
from fairfront.reporting.formats import listed, percent, size

REFERENCE_MEANING = (
    "The fair rule and the control are matched to the recommended trial. "
    "The trees' leakage is measured on their scores, and their decisions alone may leak much less."
)
_RIVALS = {
    CONTROL: "its own settings with no removal",
    FAIR_TREES: "boosted trees with a fair rule",
    INCUMBENT: "the incumbent",
}
_CAVEATS = {
    Caveat.NO_REMOVAL: "It uses no removal, so any gain comes from its other settings.",
    Caveat.NO_CONTROL: "With no control, the gain cannot be credited to removal.",
    Caveat.LEAKAGE_OF_SCORES: "The trees may leak much less if they give out decisions and no scores.",
    Caveat.RIVAL_PREDICTS_ONE_CLASS: "That model predicts one class only, so beating it means little.",
    Caveat.NO_RULE_AS_FAIR: "No rule made the trees as fair on dev rows.",
}


def against_sentences(rival: str, against: Against, *, sizes: bool) -> list[str]:
    """Without `sizes`, they name only the differences that are clear."""
    parts: dict[Verdict, list[str]] = {verdict: [] for verdict in Verdict}
    for each in against.differences.values():
        is_sized = sizes and each.verdict is not Verdict.UNCLEAR
        parts[each.verdict].append(each.metric.title + f" by {size(each)}" * is_sized)
    clear = [f"{v} on {listed(parts[v])}" for v in (Verdict.WORSE, Verdict.BETTER) if parts[v]]
    verdict = ", but ".join(clear) or "not clearly different"
    sentences = [f"Against {_RIVALS.get(rival, rival)}, it is {verdict}."]
    if sizes and clear and parts[Verdict.UNCLEAR]:
        sentences.append(f"The two do not clearly differ on {listed(parts[Verdict.UNCLEAR], 'or')}.")
    return sentences + [caveat_text(caveat) for caveat in against.caveats]


def caveat_text(caveat: Caveat | UnlikeRates) -> str:
    if isinstance(caveat, Caveat):
        return _CAVEATS[caveat]
    rates = f"{percent(caveat.ours)}% of test rows and the incumbent selects {percent(caveat.theirs)}%"
    return f"It selects {rates}, which alone moves accuracy and gaps."


def other_settings_text(found: OtherSettings) -> str:
    change = f"{'lower' if found.leakage.value < 0 else 'raise'} leakage by {size(found.leakage)}"
    if found.leakage.verdict is Verdict.UNCLEAR:
        change = "do not clearly change leakage"
    settings = "narrow h and its inputs" if found.narrower else "other settings"
    return f"Without any removal, its {settings} {change}."
