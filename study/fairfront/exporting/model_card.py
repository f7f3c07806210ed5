"""The README of an exported model."""

import re
from typing import Any

from fairfront.core.results import SPLITS, Results, Trial
from fairfront.findings.cautions import cautions
from fairfront.findings.leakage import leakage_scale
from fairfront.findings.measurements import in_column, measured, retrained
from fairfront.reporting.formats import cell, interval_text, percent_exceptions
from fairfront.reporting.tables.groups import every_group, group_table
from fairfront.reporting.tables.writer import Cell, Column, Row, Table, markdown_text
from fairfront.reporting.wording import conditions
from fairfront.reporting.wording.alternative import alternative_sentences
from fairfront.reporting.wording.cautions import caution_text
from fairfront.reporting.wording.comparisons import verdict_paragraphs
from fairfront.reporting.wording.conditions import encoder_state
from fairfront.reporting.wording.failures import check_failed_text
from fairfront.reporting.wording.leakage import scale_sentences
from fairfront.spec.code import module_of
from fairfront_train.datasets.response import Response
from fairfront_train.datasets.spec import LSTM, NGRAMS

_OF_ENCODER = (
    "Each row's vector has the shape and the coordinates of its input.",
    "It needs neither the attribute nor other rows.",
    "It is not scaled to unit length again. Clean the queries and the documents of a search index alike.",
    "Its attackers had only the study's rows. One with many more rows of known group may find more.",
)


def model_card(results: Results, trial: Trial) -> str:
    data = results.data
    positive = f" The positive class is {markdown_text(data['positive'])}." if data.get("positive") else ""
    purpose = f"Predicts {markdown_text(data['label'])}" if results.has_label else "Cleans vectors"
    calls = [*["predict"] * results.has_label, *["predict_proba"] * ("gap" in results.metrics), "transform"]
    lines = [
        f"# {markdown_text(results.name)}, trial {trial.number}",
        "",
        f"{purpose}, and was audited for "
        f"{' × '.join(map(markdown_text, data['protected']))}.{positive} Method: {trial.method}. "
        f"Trained with fairfront {results.versions['fairfront']}.",
        "",
        "```python",
        "import fairfront",
        "",
        f'model = fairfront.load_model("THIS_FOLDER"{", trust_code=True" * bool(module_of(results, trial))})',
        ", ".join(f"model.{call}(rows)" for call in calls),
        "```",
        "",
        "## How it predicts" if results.has_label else "## What it gives",
        "",
        *(_bullet(fact, results) for fact in _workings(results, trial)),
        "",
        "## Scores",
        "",
        _scores(results, trial).markdown(),
        "",
        *_verdicts(results, trial),
        *([markdown_text(" ".join(answer)), ""] if (answer := alternative_sentences(results, trial)) else []),
        *_by_group(results, trial),
        "## Limits",
        "",
        *(_bullet(limit, results) for limit in _limits(results, trial)),
        "",
        "## Data and settings",
        "",
        "Rows: " + ", ".join(f"{count:,} {split}" for split, count in data["splits"].items()) + ".",
        "",
        *_text(data.get("text")),
        _settings(trial).markdown(),
    ]
    return "\n".join(lines) + "\n"


def _bullet(sentence: str, results: Results) -> str:
    """A key between backticks is shown as code. Other backticks may be in a user's name, and stay text."""
    keys = "|".join(map(re.escape, [*results.spec, "trust_code"]))
    return "- " + markdown_text(sentence, code=rf"(?:{keys})(?:: [^`<>]+)?")


def _verdicts(results: Results, trial: Trial) -> list[str]:
    """Only the recommended model has a control and ablations."""
    if results.point_of(trial.number) is not results.recommended or results.repeats > 1:
        return []
    paragraphs = verdict_paragraphs(results, sizes=True).values()
    return [line for sentences in paragraphs for line in (markdown_text(" ".join(sentences)), "")]


def _workings(results: Results, trial: Trial) -> list[str]:
    if not results.has_label:
        return list(_OF_ENCODER)
    taught = "Boosted trees that estimate the attribute taught it in training, and are not included."
    calibration = "calibrated on dev rows" if results.calibrated(trial) else "not calibrated"
    of_classes = [
        f"Its probabilities are {calibration}.",
        "The prediction comes from the model's own decision rule, and need not be the most probable class.",
    ]
    code = (
        "Its encoder is the Python code in module.py, which runs only with `trust_code`. Read it first, and "
        "install what it imports."
    )
    return [
        *[code] * bool(module_of(results, trial)),
        *[taught] * bool(results.settings(trial).get("teacher") and not results.estimates_attribute(trial)),
        *(_of_number(results.response, results.calibrated(trial)) if results.response else of_classes),
        *conditions.decision_sentences(results, trial),
    ]


def _of_number(response: Response, calibrated: bool) -> list[str]:
    total = ", and its total on dev rows matches the label's" * calibrated
    rate = f"It predicts a rate and multiplies it by {response.exposure}. Its gaps compare the rates."
    return [
        f"It predicts in the label's units under the {response.loss} loss{total}.",
        *[rate] * bool(response.exposure),
    ]


def _text(text: dict[str, Any] | None) -> list[str]:
    if not text:
        return []
    if text["encoder"] == LSTM:
        reader = "an LSTM. The vocabulary in model.json lists every token that two or more train rows hold"
    elif text["encoder"] == NGRAMS:
        reader = "tf-idf over hashed words and pairs of words. model.json holds their hashes, and no word"
    else:
        reader = (
            f"{markdown_text(text['encoder'])}, {encoder_state(text)}. That model's own licence applies too"
        )
    sentence = (
        f"The first {text['max_tokens']:,} tokens of {markdown_text(text['column'])} are read by {reader}."
    )
    if text["derive"]:
        signs = "Mentions" if text["derive"] == "mention" else "The emoji and emoticons of sentiment"
        sentence += f" {signs} gave the label, and are removed from every text first."
    return [sentence, ""]


def _settings(trial: Trial) -> Table:
    rows = [Row([Cell(name, code=True), str(value)]) for name, value in trial.params.items()]
    return Table([Column("Setting"), Column("Value")], rows)


def _scores(results: Results, trial: Trial) -> Table:
    table = results.metrics.values()
    (dev, test), fresh = (measured(trial, split, table) for split in SPLITS), retrained(trial, table)
    shown, rows = [metric for metric in table if metric.name in dev | test], []
    for name in (metric.name for metric in shown):
        interval = interval_text(test[name], " to ") if name in test else ""
        figures = [cell(dev.get(name)), cell(test.get(name)), interval, cell(fresh.get(name))]
        rows.append(Row([Cell(name, code=True), *figures]))
    columns = [Column(name, figures=True) for name in ("Dev", "Test", "95% interval", "Test, fresh seeds")]
    return Table([Column(f"Metric, %{percent_exceptions(shown)}"), *columns], rows)


def _by_group(results: Results, trial: Trial) -> list[str]:
    """The tables of each group's figures, and of each of several protected columns' own."""
    if (scores := trial.scores(trial.split)) is None:
        return []
    split, groups = trial.split.capitalize(), every_group(scores.by_group, scores.by_attribute_group)
    lines = [
        group_table(groups, results.data.get("positive"), results.metrics, f"{split} rows").markdown(),
        "",
    ]
    if columns := [in_column(own, results.metrics) for own in scores.by_attribute.values()]:
        shown = [metric for name, metric in results.metrics.items() if all(name in own for own in columns)]
        rows = [
            Row([Cell(each.name, code=True), *(cell(own[each.name], interval=True) for own in columns)])
            for each in shown
        ]
        headings = [Column(f"{column} alone", figures=True) for column in scores.by_attribute]
        lines += [Table([Column(f"{split}, %{percent_exceptions(shown)}"), *headings], rows).markdown(), ""]
    return lines


def _limits(results: Results, trial: Trial) -> list[str]:
    return [
        *conditions.setting_sentences(results, trial),
        *map(caution_text, cautions(results, trial)),
        # A card is passed on to others, so it does not name the study's folder.
        *[check_failed_text("DIR")] * bool(results.failed_checks_of(trial)),
        " ".join(scale_sentences(leakage_scale(results, trial, trial.split))),
        *conditions.fold_sentences(results),
        "The model was chosen on dev rows, so dev figures flatter it. Quote the test figures.",
        *conditions.change_sentences(results),
        "The figures hold for rows like the study's, and only for the attribute that was audited.",
        *(
            f"{column} was cut into ranges, and differences within a range were not attacked."
            for column in results.data["protected"]
            if column in results.data.get("cuts", results.spec.get("cut", ()))
        ),
        *results.data.get("warnings", []),
    ]
