"""Whether there is a less discriminatory alternative to the incumbent, and who gains and loses by it."""

from fairfront.core.results import Results, Trial
from fairfront.findings.alternative import Answer, alternative
from fairfront.reporting.formats import listed, size, subject

_MOST_GROUPS = 12


def alternative_sentences(results: Results, trial: Trial | None = None) -> list[str]:
    if (found := alternative(results, trial)) is None:
        return []
    model, skill = subject(found.trial), found.skill
    fairer = "better on " + listed([f"{each.metric.title} by {size(each)}" for each in found.fairer] or [""])
    answer = {
        Answer.YES: f"Yes: on test rows {model} is {fairer}, and not clearly worse on {skill.metric.title}.",
        Answer.AT_A_COST: f"Only at a cost: on test rows {model} is {fairer}, but worse on "
        f"{skill.metric.title} by {size(skill)}.",
        Answer.NOT_SHOWN: f"None was shown: on test rows {model} is not clearly fairer overall.",
    }[found.answer]
    sentences = ["Is there a less discriminatory alternative to the incumbent?", answer]
    scores = results.model_of(found.trial).test_scores
    if scores is None or not scores.switched:
        return sentences
    counts = [
        f"{own['gain']:,} and {own['lose']:,} of {own['rows']:,} in {group}"
        for group, own in scores.switched.items()
    ]
    more = [f"those in {len(counts) - _MOST_GROUPS:,} more groups"] * (len(counts) > _MOST_GROUPS)
    what = (
        "get a higher and a lower prediction"
        if results.response
        else f"gain and lose {results.data['positive']}"
    )
    return [*sentences, f"The test rows that would {what} are {listed(counts[:_MOST_GROUPS] + more)}."]
