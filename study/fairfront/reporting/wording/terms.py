"""The words of a method's name and of the summary, for a reader who has not seen the manual."""

import re

_TERMS = {
    "gap": "how much recall differs between the groups",
    "leakage": "how well an outside attacker tells the group from the model's inner representation",
    "plain model": "one that does nothing about the attribute",
    "trees": "boosted decision trees",
    "teacher": "the trees' estimates stand in for the labels and groups in training",
    "adversary": "a network that tries to tell the group during training, which the model learns to defeat",
    "ensemble": "several adversaries, which in a diverse one are pushed apart",
    "MMD": "a penalty on the distance between the groups' representations",
    "reweighting": "rows are weighted so that label and group are unrelated",
    "levels": "the model gives out one of a few values, and so less about each row",
    "LEACE": "a linear map that gives all groups the same mean",
    "transport": "a map that gives all groups the same mean and covariance",
    "removal": "any part of training that acts on the attribute",
    "control": "the same settings, trained with no removal",
    "fair rule": "a shift of each score by the row's estimated group",
    "dev rows": "those on which models were chosen",
    "test rows": "those that were held back for the final figures",
}


def terms_in(text: str) -> dict[str, str]:
    """The meaning of each term that the text uses."""
    return {term: meaning for term, meaning in _TERMS.items() if re.search(rf"(?<!KS )\b{term}\b", text)}
