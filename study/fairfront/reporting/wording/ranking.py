"""Which of several studies' fronts is better."""

from fairfront.findings.ranking import Obstacle, Ranking, Unranked
from fairfront.reporting.formats import counted

_OBSTACLES = {
    Obstacle.DATA: "the studies' data differs",
    Obstacle.OBJECTIVES: "the studies have different objectives",
    Obstacle.CONSTRAINTS: "the studies have different constraints",
    Obstacle.VERSIONS: "different versions of fairfront scored them, and their attackers may differ",
    Obstacle.UNFINISHED: "{} has not finished",
    Obstacle.NO_TEST_SCORES: "a model on the front of {} has no test scores",
    Obstacle.NO_SKILL: "{} has no model on its front that learnt the task",
    Obstacle.UNMEASURED: "the test rows of {} cannot show one of its objectives",
    Obstacle.NO_RESAMPLES: "{} stores no resamples of its test scores, so a lead would have no interval",
}


def ranking_sentences(found: Ranking | Unranked) -> list[str]:
    if isinstance(found, Unranked):
        return [f"The fronts are not ranked, because {_OBSTACLES[found.obstacle].format(found.study)}."]
    sentences = []
    for lead in found.leads:
        (low, high), (unbeaten, models) = lead.interval, found.unbeaten[lead.over]
        margin = f"leads in test hypervolume by {lead.value:.4f} (95% interval {low:z.4f} to {high:z.4f})"
        sentences.append(
            f"{lead.study} has a better front than {lead.over}: it {margin}."
            if lead.clear
            else f"The fronts of {lead.study} and {lead.over} do not clearly differ: the first {margin}."
        )
        if lead.clear and unbeaten:
            theirs = f"{unbeaten} of the other's {counted(models, 'model')}"
            sentences.append(f"It is not better everywhere: on test rows it does not beat {theirs}.")
    if found.idle:
        sentences.append(f"This leaves out {counted(found.idle, 'model')} that hardly learnt the task.")
    return [*sentences, "That holds for these models. Another seed could rank the searches otherwise."]
