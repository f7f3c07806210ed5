"""The recommended model against the plain and the reference models, and what each of its parts adds."""

from collections.abc import Iterable, Mapping

from fairfront.core.methods import FAIR_TREES, REPAIR
from fairfront.core.results import CONTROL, INCUMBENT, Results
from fairfront.findings.comparisons import PLAIN, Against, Caveat, UnlikeRates, comparisons, other_settings
from fairfront.findings.credit import credits
from fairfront.findings.differences import Difference, Verdict
from fairfront.reporting.formats import listed, model_name, percent, size

REFERENCE_MEANING = (
    "A control or a fair rule is matched to the recommended trial. "
    "The trees' leakage is measured on their scores, and decisions alone may leak much less."
)
_RIVALS = {
    PLAIN: "the best plain model ({plain})",
    CONTROL: "its own settings with no removal",
    FAIR_TREES: "boosted trees with a fair rule",
    REPAIR: "quantile repair, which must read the attribute",
    INCUMBENT: "the incumbent",
}
_PARTS = {"adversary": "the adversary", "difference loss": "the difference loss"}
_CAVEATS = {
    Caveat.NO_REMOVAL: "It uses no removal, so any gain comes from its other settings.",
    Caveat.NO_CONTROL: "With no control, the gain cannot be credited to removal.",
    Caveat.LEAKAGE_OF_SCORES: "The trees may leak much less if they give out decisions and no scores.",
    Caveat.RIVAL_PREDICTS_ONE_CLASS: "That model predicts one class only, so beating it means little.",
    Caveat.NO_RULE_AS_FAIR: "No rule made the trees as fair on dev rows.",
}


def verdict_paragraphs(results: Results, *, sizes: bool) -> dict[str, list[str]]:
    """By the rival's name. Without `sizes`, only the differences from the plain model have theirs."""
    found, paragraphs = comparisons(results), {}
    for name in (name for name in (PLAIN, INCUMBENT, CONTROL, FAIR_TREES, REPAIR) if name in found):
        title = _RIVALS[name].format(plain=model_name(results.plain))
        paragraphs[name] = against_sentences(title, found[name], sizes=sizes or name == PLAIN)
    if PLAIN in found and (paid := found[PLAIN].differences.get(results.paid_in.metric.name)):
        paragraphs[PLAIN].append(_cost_text(paid))
    if earned := _credit_sentences(credits(results), sizes=sizes):
        paragraphs.setdefault(CONTROL, []).extend(earned)
    if CONTROL in found and sizes and (rest := other_settings(results)):
        paragraphs[CONTROL].append(_other_settings_text(rest))
    return paragraphs


def against_sentences(rival: str, against: Against, *, sizes: bool) -> list[str]:
    """Without `sizes`, they name only the differences that are clear."""
    found = against.differences.values()
    verdict = _clear(found, sizes)
    sentences = [f"Against {rival}, it is {verdict or 'not clearly different'}."]
    if sizes and verdict and (rest := [d.metric.title for d in found if d.verdict is Verdict.UNCLEAR]):
        sentences.append(f"The two do not clearly differ on {listed(rest, 'or')}.")
    return sentences + [caveat_text(caveat) for caveat in against.caveats]


def _clear(found: Iterable[Difference], sizes: bool) -> str:
    parts: dict[Verdict, list[str]] = {verdict: [] for verdict in Verdict}
    for each in found:
        parts[each.verdict].append(each.metric.title + f" by {size(each)}" * sizes)
    return ", but ".join(f"{v} on {listed(parts[v])}" for v in (Verdict.WORSE, Verdict.BETTER) if parts[v])


def _cost_text(paid: Difference) -> str:
    if paid.is_gain or not paid.value:
        return f"Fairness cost no {paid.metric.title}: it gained {size(paid)}."
    return f"Fairness cost {size(paid)} of {paid.metric.title}."


def _credit_sentences(found: Mapping[str, list[Difference]], *, sizes: bool) -> list[str]:
    named = {_PARTS.get(part, part): _clear(own, sizes) for part, own in found.items()}
    sentences = [
        f"{part[0].upper()}{part[1:]} makes it {verdict}." for part, verdict in named.items() if verdict
    ]
    if idle := [part for part, verdict in named.items() if not verdict]:
        sentences.append(f"Retrained without {listed(idle, 'or')}, it is not clearly different.")
    return sentences


def caveat_text(caveat: Caveat | UnlikeRates) -> str:
    if isinstance(caveat, Caveat):
        return _CAVEATS[caveat]
    rates = f"{percent(caveat.ours)}% of test rows and the incumbent selects {percent(caveat.theirs)}%"
    return f"It selects {rates}, which alone moves accuracy and gaps."


def _other_settings_text(leakage: Difference) -> str:
    change = f"{'lower' if leakage.value < 0 else 'raise'} leakage by {size(leakage)}"
    if leakage.verdict is Verdict.UNCLEAR:
        change = "do not clearly change leakage"
    return f"Without any removal, its other settings {change}, against the plain model."
