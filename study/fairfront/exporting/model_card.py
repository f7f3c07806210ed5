"""The README of an exported model."""

from typing import Any

from fairfront.core.results import Results, Trial
from fairfront.exporting.verdict import calibration_warnings
from fairfront.reporting.display import (
    Split,
    fold_sentences,
    interval_text,
    number,
    percent,
    percent_exceptions,
    retrained_spread,
)
from fairfront.reporting.tables.groups import every_group, group_table
from fairfront.reporting.tables.writer import Cell, Column, Row, Table, markdown_text
from fairfront.reporting.wording.changes import change_sentences
from fairfront.reporting.wording.decisions import decision_sentences
from fairfront.reporting.wording.leakage import (
    BOUND_GAPS,
    bound_sentences,
    column_sentences,
    exposure_sentences,
)
from fairfront.reporting.wording.repeats import setting_sentences
from fairfront.spec.code import module_of
from fairfront_train.scores import interval_in
from fairfront_train.targets.classes.metrics import METRICS


def model_card(results: Results, trial: Trial) -> str:
    data = results.data
    protected = data["protected"] if isinstance(data["protected"], list) else [data["protected"]]
    positive = f" The positive class is {markdown_text(data['positive'])}." if data.get("positive") else ""
    lines = [
        f"# {markdown_text(results.name)}, trial {trial.number}",
        "",
        f"Predicts {markdown_text(data['label'])}, and was audited for "
        f"{' × '.join(map(markdown_text, protected))}.{positive} Method: {trial.method}. "
        f"Trained with fairfront {results.versions['fairfront']}.",
        "",
        "```python",
        "import fairfront",
        "",
        f'model = fairfront.load_model("THIS_FOLDER"{", trust_code=True" * bool(module_of(results, trial))})',
        "model.predict(rows), model.predict_proba(rows), model.transform(rows)",
        "```",
        "",
        "## How it predicts",
        "",
        *(f"- {markdown_text(fact)}" for fact in _workings(results, trial)),
        "",
        "## Scores",
        "",
        _scores(trial).markdown(),
        "",
        *_by_group(results, trial),
        "## Limits",
        "",
        *(f"- {markdown_text(caveat)}" for caveat in _caveats(results, trial)),
        "",
        "## Data and settings",
        "",
        "Rows: " + ", ".join(f"{count:,} {split}" for split, count in data["splits"].items()) + ".",
        "",
        *_text(data.get("text")),
        _settings(trial).markdown(),
    ]
    return "\n".join(lines) + "\n"


def _workings(results: Results, trial: Trial) -> list[str]:
    if results.estimates_attribute(trial):
        attribute = (
            "It estimates the protected attribute from the other columns whenever it predicts, with boosted "
            "trees. Check that your use allows this."
        )
    else:
        attribute = "It makes no estimate of the protected attribute when it predicts."
        if results.settings(trial).get("teacher"):
            attribute += " Boosted trees that estimate it only taught it in training, and are not included."
    calibration = "calibrated on dev rows" if results.calibrated(trial) else "not calibrated"
    code = (
        "Its encoder is the Python code in module.py, which runs only with `trust_code`. Read it first, and "
        "install what it imports."
    )
    return [
        *[code] * bool(module_of(results, trial)),
        attribute,
        f"Its probabilities are {calibration}.",
        "The prediction comes from the model's own decision rule, and need not be the most probable class.",
        *decision_sentences(results, trial),
    ]


def _text(text: dict[str, Any] | None) -> list[str]:
    if not text:
        return []
    if text["encoder"] == "lstm":
        reader = "an LSTM. The vocabulary in model.json lists every token that two or more train rows hold"
    else:
        state = "fine-tuned" if text["fine_tune"] else "frozen"
        reader = f"{markdown_text(text['encoder'])}, {state}. That model's own licence applies too"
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


def _scores(trial: Trial) -> Table:
    intervals = trial.test_scores.intervals if trial.test_scores else {}
    names, rows = [name for name in METRICS if name in trial.dev or name in trial.test], []
    for name in names:
        dev, test = (number(name, split[name]) if name in split else "" for split in (trial.dev, trial.test))
        interval = interval_text(name, intervals.get(name, []), " to ")
        spread = str(retrained_spread(trial, name) or "")
        rows.append(Row([Cell(name, code=True), dev, test, interval, spread]))
    figures = [Column(name, figures=True) for name in ("Dev", "Test", "95% interval", "Test, fresh seeds")]
    return Table([Column(f"Metric, %{percent_exceptions(names)}"), *figures], rows)


def _by_group(results: Results, trial: Trial) -> list[str]:
    """The tables of each group's figures, and of each of several protected columns' own."""
    if (scores := trial.test_scores or trial.dev_scores) is None:
        return []
    split, groups = (
        "Test" if trial.test_scores else "Dev",
        every_group(scores.by_group, scores.by_attribute_group),
    )
    lines = [group_table(groups, results.data.get("positive"), f"{split} rows").markdown(), ""]
    if columns := scores.by_attribute:
        names = [name for name in METRICS if all(name in own for own in columns.values())]
        rows = [
            Row([Cell(name, code=True), *(_with_interval(name, own) for own in columns.values())])
            for name in names
        ]
        headings = [Column(f"{column} alone", figures=True) for column in columns]
        lines += [Table([Column(f"{split}, %{percent_exceptions(names)}"), *headings], rows).markdown(), ""]
    return lines


def _with_interval(name: str, figures: dict[str, float]) -> str:
    ends = interval_text(name, interval_in(figures, name))
    return number(name, figures[name]) + f" ({ends})" * bool(ends)


def _caveats(results: Results, trial: Trial) -> list[str]:
    caveats = [*setting_sentences(results, trial), *trial.doubts]
    if trial.one_class:
        caveats.append("This model predicts one class for every dev row.")
    if trial.test_scores is None:
        caveats.append("It has not been scored on test rows, nor by the full suite of attackers.")
    if results.checks_failed(trial):
        caveats.append("To retry the failed check, run fairfront resume DIR --retry-failed and export again.")
    split: Split = "test" if trial.test_scores else "dev"
    leakage = "Leakage is the score of the strongest attacker tried, so it is a lower bound."
    if "leakage" not in trial.dev:
        leakage = "No attacker has run on it, so its leakage is unknown."
    elif bound := bound_sentences(trial):
        leakage = (
            f"Leakage is the score of the strongest attacker tried, and it has an upper bound. {bound[0]} "
        )
        leakage += BOUND_GAPS
    columns = " ".join(column_sentences(results, trial, split))
    return [
        *caveats,
        *calibration_warnings(results, trial),
        *exposure_sentences(trial, split),
        columns or f"A leakage of {percent(results.leakage_chance(split))}% is chance.",
        leakage,
        *fold_sentences(results),
        "The model was chosen on dev rows, so dev figures flatter it. Quote the test figures.",
        *change_sentences(results),
        "The figures hold for rows like the study's, and only for the attribute that was audited.",
        *results.data.get("warnings", []),
    ]
