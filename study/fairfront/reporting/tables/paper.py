"""The front, the baseline and the reference models as a table for a paper, in Markdown and LaTeX."""

from collections.abc import Callable
from dataclasses import replace

from fairfront.core.results import BOUND, Model, Results, Split, Trial
from fairfront.findings.doubts import doubts
from fairfront.findings.measurements import measured
from fairfront.reporting.formats import cell, numbers_text, percent_exceptions, reference_title, trial_title
from fairfront.reporting.tables.writer import Cell, Column, Row, Table, markdown_text
from fairfront.reporting.wording.cautions import doubt_sentences
from fairfront.reporting.wording.comparisons import REFERENCE_MEANING
from fairfront.reporting.wording.conditions import fold_sentences, means_sentences
from fairfront.reporting.wording.leakage import BOUND_MEANING

Link = Callable[[Trial], str | None]


def front_markdown(results: Results, link: Link = lambda _: None) -> str:
    """`link` gives the address of a trial."""
    notes = [
        markdown_text(f"† {trial_title(trial)}: {' '.join(sentences)}")
        for trial in results.shown
        if (sentences := doubt_sentences(results, trial))
    ]
    return "\n\n".join([_table(results, ["dev", "test"], link).markdown(), *notes]) + "\n"


def front_latex(results: Results) -> str:
    """With its intervals the table would be wider than a page, so the dev columns go."""
    table = _table(results, ["test"], lambda _: None)
    return replace(table, caption=f"The front of {results.name}. {table.caption}").latex()


def _table(results: Results, splits: list[Split], link: Link) -> Table:
    trials, metrics = results.shown, results.headline
    splits = splits if any(trial.test for trial in trials) else ["dev"]
    shown = {f"{split.capitalize()} {each.title}": (split, each) for split in splits for each in metrics}
    if bounded := any(BOUND in trial.test for trial in trials):
        shown["Leakage bound"] = "test", results.metrics[BOUND]

    def figures(model: Model) -> list[str]:
        found = ((split, measured(model, split, [each]).get(each.name)) for split, each in shown.values())
        return [cell(figure, interval=split == "test") or "–" for split, figure in found]

    rows = []
    for position, trial in enumerate(trials):
        remarks = ", recommended" * (trial is results.recommended)
        remarks += ", off the front" * (position >= len(results.front))
        method = (trial.baseline or trial.method) + remarks + " †" * bool(doubts(results, trial))
        rows.append(Row([Cell(numbers_text(trial), link(trial)), method, *figures(trial)]))
    for model in results.reference_models:
        name = reference_title(model) + ", failed" * (model.failure is not None)
        rows.append(Row(["–", name, *figures(model)]))
    tested = "test figures have 95% intervals" if "test" in splits else "no test figures exist yet"
    caption = [
        f"Figures are percentages{percent_exceptions(metrics)}. The front was chosen on dev rows; {tested}.",
        *fold_sentences(results),
        *means_sentences(results),
        "Leakage is the best attacker's balanced accuracy, a lower bound.",
        *[BOUND_MEANING] * bounded,
        *[REFERENCE_MEANING] * bool(results.reference_models),
        *["A dagger (†) marks a point that does not hold up."] * any(doubts(results, t) for t in trials),
    ]
    columns = [
        Column("Trial", figures=True),
        Column("Method"),
        *(Column(name, figures=True) for name in shown),
    ]
    return Table(columns, rows, " ".join(caption))
