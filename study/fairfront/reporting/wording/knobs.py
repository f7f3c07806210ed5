"""What each of the papers' four settings did, in a sentence."""

from fairfront.core.results import Results
from fairfront.findings.effects import FEWEST_TRIALS, KNOBS, importances, setting_of
from fairfront.reporting.formats import counted, listed

_MEANINGS = {
    "capacity": "the width of an adversary",
    "lambda_adv": "λ, how hard the model opposes its adversaries",
    "k": "the number of adversaries",
    "lambda_diff": "λ_diff, how hard two or more adversaries are pushed apart",
}
_ENOUGH_TRIALS = 30


def knob_sentences(results: Results) -> dict[str, str]:
    """By the setting's name: those four, and any other that clearly mattered."""
    metrics = {each.name: each for each in results.searched}
    found, sentences = importances(results.usable, list(metrics)), {}
    for name in dict.fromkeys([*KNOBS, *found]):
        values = [v for t in results.usable if not t.baseline and (v := setting_of(t, name)) is not None]
        clear = {metrics[metric].title: own for metric, own in found.get(name, {}).items() if own.clear}
        if trends := [
            f"{'higher' if own.trend > 0 else 'lower'} {title}" for title, own in clear.items() if own.trend
        ]:
            change = "turning it on" if isinstance(values[0], bool) else "a higher value"
            effect = f"mattered: {change} went with {listed(trends)}"
        elif clear:
            effect = f"mattered to {listed(list(clear))}, in no one direction"
        elif name not in KNOBS:
            continue
        elif len(values) > 1 and len(set(values)) == 1:
            effect = f"was {values[0]:g} in every trial that used it, so its effect is unknown"
        elif name not in found:
            effect = f"acted in {counted(len(values), 'searched trial')}, too few to judge"
            effect += f": that takes {FEWEST_TRIALS}" * (len(values) < FEWEST_TRIALS)
        elif len(values) < _ENOUGH_TRIALS:
            effect = f"showed no clear effect, but {len(values)} trials can show only a large one"
        else:
            effect = f"showed no effect in {len(values):,} trials"
        sentences[name] = f"{f'({_MEANINGS[name]}) ' if name in _MEANINGS else ''}{effect}."
    return sentences
