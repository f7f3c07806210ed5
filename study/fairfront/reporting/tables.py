"""The front and the trials as DataFrames, CSV, Markdown and LaTeX."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from fairfront.core.results import Results, Trial
from fairfront.reporting.display import (
    Split,
    headline_metrics,
    interval_text,
    number,
    percent_exceptions,
    retrained_spread,
    scores_on,
)
from fairfront.system.terminal import printable
from fairfront_train.metrics import METRICS

if TYPE_CHECKING:
    import pandas as pd

# Where commas are decimal points, a spreadsheet also starts a cell after a semicolon or a line feed.
_FORMULA_START = re.compile(r"(^|[;\n])(?=[\s\"]*[-=+@＝＋－＠])")
_SIGN_OR_NUMBER = re.compile(r"[-+]((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)?")
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]{}|~#!]|^[-+]")
_MARKDOWN_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
# Not every renderer honours a backslash before these; the last three would start a link.
_MARKDOWN_ENTITIES = re.compile(r"[&<>$@]|:(?=//)|(?<=www)\.", re.IGNORECASE)
_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
    | {"±": r"$\pm$", "†": r"\dag{}", "–": "--", "λ": r"$\lambda$"}
    | {"Δ": r"$\Delta$", "ŷ": r"$\hat{y}$", "×": r"$\times$"}
)


def front_frame(results: Results) -> "pd.DataFrame":
    """A row for each front point: dev and test metrics, test intervals, retrainings and settings."""
    metrics = headline_metrics(results.objectives)
    rows = []
    for trial in results.front:
        row = {**_identity(trial), "recommended": trial is results.recommended}
        row |= {"doubts": " ".join(trial.doubts) or None, **_metrics(trial, "dev"), **_metrics(trial, "test")}
        for metric in metrics:
            if trial.test_scores and (interval := trial.test_scores.intervals.get(metric)):
                row[f"test_{metric}_low"], row[f"test_{metric}_high"] = interval
            if spread := retrained_spread(trial, metric):
                row[f"retrained_{metric}_mean"], row[f"retrained_{metric}_sd"] = spread[:2]
        rows.append(row | {"retrained_seeds": len(trial.retrained)} | _settings(trial))
    first = ["number", "method", "baseline", "recommended", "doubts"]
    return _frame(rows, first + [f"{split}_{metric}" for split in ("dev", "test") for metric in metrics])


def trials_frame(results: Results) -> "pd.DataFrame":
    """A row for each search trial, with its dev metrics and settings."""
    front = {trial.number for trial in results.front}
    rows = [
        _identity(trial)
        | {"state": trial.state, "front": trial.number in front, "one_class": trial.one_class}
        | {"attackers": trial.dev_scores.suite if trial.dev_scores else None}
        | {"seconds": trial.seconds, "failure": trial.failure}
        | _metrics(trial, "dev")
        | _settings(trial)
        for trial in results.trials
    ]
    first = ["number", "state", "method", "baseline", "front"]
    return _frame(rows, first + [f"dev_{metric}" for metric in headline_metrics(results.objectives)])


def to_csv(frame: "pd.DataFrame") -> str:
    """CSV in which a spreadsheet finds no formula and a terminal no control character."""
    safe = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        safe[name] = frame[name].map(_spreadsheet_cell)
    return safe.rename(columns=_spreadsheet_cell).to_csv(index=False, lineterminator="\n")


def markdown_text(text: object) -> str:
    """The text on one line, such that Markdown shows it as written, in a table cell too."""
    escaped = _MARKDOWN_SIGNS.sub(r"\\\g<0>", _one_line(text))
    escaped = _MARKDOWN_LIST_NUMBER.sub(r"\1\\\2", escaped)
    return _MARKDOWN_ENTITIES.sub(lambda match: f"&#{ord(match.group())};", escaped)


def latex_text(text: object) -> str:
    """The text on one line, such that LaTeX runs none of it."""
    return _one_line(text).translate(_LATEX)


def front_markdown(results: Results, link: Callable[[Trial], str | None] | None = None) -> str:
    """The front and the no-adversary baseline. `link` gives the address that a trial's number opens."""
    header, rows, notes = _paper_table(results)
    lines = [header, ["---:", "---", *["---:"] * (len(header) - 2)]]
    for trial, cells in rows:
        first, *rest = map(markdown_text, cells)
        if link and (address := link(trial)):
            address = re.sub(r"[\s()<>|\\]", lambda match: f"%{ord(match.group()):02X}", address)
            first = f"[{first}]({address})"
        lines.append([first, *rest])
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    return "\n\n".join([table, *map(markdown_text, notes)]) + "\n"


def front_latex(results: Results) -> str:
    """The same table for LaTeX, with the booktabs package."""
    header, rows, notes = _paper_table(results)

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(latex_text, cells)) + r" \\"

    # With its intervals the table is wider than a page unless the dev columns go.
    kept = [i for i, name in enumerate(header) if not (name.startswith("Dev") and _has_test(results))]
    lines = [
        r"\begin{table*}",
        r"\centering\footnotesize",
        rf"\begin{{tabular}}{{rl{'r' * (len(kept) - 2)}}}",
        r"\toprule",
        line([header[i] for i in kept]),
        r"\midrule",
        *(line([cells[i] for i in kept]) for _, cells in rows),
        r"\bottomrule",
        r"\end{tabular}",
        rf"\caption{{{latex_text(f'The front of {results.name}. {notes[0]}')}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def shown_trials(results: Results) -> list[Trial]:
    """The front, and after it the no-adversary baseline if that is not on it."""
    if results.baseline is None or any(trial is results.baseline for trial in results.front):
        return results.front
    return [*results.front, results.baseline]


def _has_test(results: Results) -> bool:
    return any(trial.test_scores for trial in shown_trials(results))


def _paper_table(results: Results) -> tuple[list[str], list[tuple[Trial, list[str]]], list[str]]:
    """The header, each trial with its cells, and notes, of which the first says how to read the table."""
    metrics = headline_metrics(results.objectives)
    splits: list[Split] = ["dev", "test"] if _has_test(results) else ["dev"]
    header = ["Trial", "Method", *(f"{s.capitalize()} {METRICS[m].title}" for s in splits for m in metrics)]
    rows, doubts = [], []
    for position, trial in enumerate(shown_trials(results)):
        remarks = ", recommended" * (trial is results.recommended)
        remarks += ", off the front" * (position >= len(results.front))
        cells = [str(trial.number), (trial.baseline or trial.method) + remarks + " †" * bool(trial.doubts)]
        rows.append((trial, cells + [_cell(trial, split, metric) for split in splits for metric in metrics]))
        if trial.doubts:
            doubts.append(f"† Trial {trial.number}: {' '.join(trial.doubts)}")
    reading = f"Figures are percentages{percent_exceptions(metrics)}. The front was chosen on dev rows"
    reading += "; test figures have 95% intervals." if "test" in splits else "; no test figures exist yet."
    reading += " Leakage is the best attacker's balanced accuracy, a lower bound."
    reading += " A dagger (†) marks a point that does not hold up." * bool(doubts)
    return header, rows, [reading, *doubts]


def _cell(trial: Trial, split: Split, metric: str) -> str:
    scores = scores_on(trial, split)
    if scores is None or metric not in scores.metrics:
        return "–"
    interval = scores.intervals.get(metric) if split == "test" else None
    return number(metric, scores.metrics[metric]) + (
        f" ({interval_text(metric, interval)})" if interval else ""
    )


def _identity(trial: Trial) -> dict[str, Any]:
    return {"number": trial.number, "method": trial.method, "baseline": trial.baseline}


def _metrics(trial: Trial, split: Split) -> dict[str, float]:
    values = trial.test if split == "test" else trial.dev
    return {f"{split}_{metric}": values[metric] for metric in METRICS if metric in values}


def _settings(trial: Trial) -> dict[str, Any]:
    return {f"param_{name}": value for name, value in trial.params.items()}


def _frame(rows: list[dict[str, Any]], first: list[str]) -> "pd.DataFrame":
    """The columns in `first` exist even with no rows, and the settings come last."""
    import pandas as pd

    columns = dict.fromkeys([*first, *(name for row in rows for name in row)])
    frame = pd.DataFrame(rows, columns=sorted(columns, key=lambda name: name.startswith("param_")))
    for name in frame.columns:
        # A whole-number setting that some trials lack would otherwise turn into floats.
        given = [row[name] for row in rows if name in row]
        if 0 < len(given) < len(rows) and all(type(value) is int for value in given):
            frame[name] = frame[name].astype("Int64")
    return frame


def _spreadsheet_cell(value: object) -> object:
    if not isinstance(value, str | list | tuple | dict) or _SIGN_OR_NUMBER.fullmatch(str(value)):
        return value
    return _FORMULA_START.sub(r"\1'", printable(value))


def _one_line(text: object) -> str:
    return " ".join(printable(text).split())
