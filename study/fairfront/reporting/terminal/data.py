"""What `inspect` found, as lines for a person."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from fairfront.reporting.tables.writer import Column, Row, Table
from fairfront.reporting.wording.conditions import decision_text, encoder_state
from fairfront.reporting.wording.leakage import proxies_text
from fairfront.system.terminal import printable
from fairfront_train.datasets.spec import NGRAMS

_WIDTH = 100
_MOST_NAMES = 40
_MOST_COUNT_ROWS = 30
_MOST_COUNT_COLUMNS = 8


def describe(summary: Mapping[str, Any]) -> str:
    """A summary as lines for a person, safe to print."""
    lines = []
    for heading, text in facts(summary):
        lines += wrapped(text, f"{heading:<13}")
    lines += ["", *count_table(summary)]
    notes = [("Warning: ", warning) for warning in summary["warnings"]]
    notes += [("Cannot run: ", summary["obstacle"])] if summary["obstacle"] else []
    lines += [""] * bool(notes)
    for heading, text in notes:
        # Not wrapped, so that a setting in it can be copied.
        lines.append(heading + one_line(text))
    return "\n".join(lines)


def one_line(text: object) -> str:
    return printable(text).replace("\n", "\\n")


def wrapped(text: str, heading: str) -> list[str]:
    indent = " " * len(heading)
    return textwrap.wrap(
        one_line(text),
        _WIDTH,
        initial_indent=heading,
        subsequent_indent=indent,
        break_on_hyphens=False,
        break_long_words=False,
    )


def facts(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for source, form in summary["read"].items():
        details = [form["format"]] + [f"{key} {form[key]!r}" for key in ("sheet", "separator") if key in form]
        details += [form["encoding"]] if "encoding" in form else []
        details += [f"header on line {form['header']}"] if form.get("header", 0) > 1 else []
        yield "Data", f"{source} ({', '.join(details)})"
    dropped = ", ".join(f"{count:,} ({reason})" for reason, count in summary["dropped"].items())
    yield "Rows", f"{summary['rows']:,} kept, {f'dropped {dropped}' if dropped else 'none dropped'}"
    for sentence in summary.get("skipped", ()):
        yield "Lines", sentence
    sizes = ", ".join(f"{name} {count:,}" for name, count in summary["splits"].items())
    how = (
        f"{' and '.join(summary['carved'])} drawn by {'label and ' * bool(summary['label'])}group"
        if summary["carved"]
        else "as given"
    )
    how = f"in order of {summary['split_by_time']}" if summary.get("split_by_time") else how
    persons = f", each {summary['group_by']} in one split" if summary["group_by"] else ""
    yield "Splits", f"{sizes} ({how}{persons})"
    if times := summary.get("times"):
        yield "Times", ", ".join(f"{name} {' to '.join(span)}" for name, span in times.items() if span)
    if summary.get("folds"):
        yield "Folds", f"{summary['folds']}, of the train and dev rows together"
    if protocol := summary.get("protocol"):
        yield "Train", _train_cells(protocol)
        if protocol["attack_rows"]:
            yield "Attackers", f"learn from {protocol['attack_rows']:,} balanced rows"
    positive = summary["positive"]
    classes = f"{len(summary['counts'])} classes" if positive is None else f"positive class: {positive}"
    if response := summary.get("response"):
        mean = f"{response['mean']:,.0f}" if abs(response["mean"]) >= 1000 else f"{response['mean']:.3g}"
        per = f", per {response['exposure']}" if response["exposure"] else ""
        classes = f"a number, so this is a regression; {response['loss']} loss; mean {mean}{per}"
    yield "Label", f"{summary['label']} ({classes})" if summary["label"] else "none, since this is an encoder"
    if summary.get("probes"):
        yield "Probes", ", ".join(summary["probes"])
    yield "Protected", " & ".join(summary["protected"])
    if summary.get("weight"):
        yield "Weights", summary["weight"]
    if summary.get("incumbent"):
        yield "Incumbent", summary["incumbent"]
    if summary.get("decision"):
        yield "Decision", decision_text(summary)
    for kind in ("numeric", "categorical", "text"):
        if names := [name for name, found in summary["features"].items() if found == kind]:
            yield kind.capitalize(), _some(names)
    if text := summary.get("text"):
        yield "Encoder", _encoder(text)
    if summary["left_out"]:
        yield "Left out", _some([f"{name} ({reason})" for name, reason in summary["left_out"].items()])
    for column, own in summary.get("proxies", {}).items():
        if own:
            yield (
                "Proxies",
                f"of {column}, by the leakage of each column alone: {proxies_text(own)}",
            )
    yield "Inputs", f"{summary['inputs']:,}"


def _train_cells(protocol: Mapping[str, Any]) -> str:
    cells = [
        f"{label} × {group} {count:,}"
        for label, row in protocol["train"].items()
        for group, count in row.items()
    ]
    how = "a sample" if protocol["skew"] is None else f"skew {protocol['skew']:g}"
    is_whole = protocol["skew"] is None and protocol["attack_rows"]
    return _some(cells) + ("" if is_whole else f" ({how}; at most {protocol['most_train_rows']:,} rows)")


def _encoder(text: Mapping[str, Any]) -> str:
    read = f"reads up to {text['max_tokens']:,} tokens of {text['column']}"
    if text["encoder"] == NGRAMS:
        return f"{NGRAMS} (tf-idf) {read}, as {text['vocabulary']:,} hashed words, stems and pairs"
    return f"{text['encoder']} ({encoder_state(text)}) {read}, with a vocabulary of {text['vocabulary']:,}"


def _some(names: list[str]) -> str:
    more = f", and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def count_table(summary: Mapping[str, Any]) -> list[str]:
    counts, no_group = summary["counts"], summary["no_group"]
    groups = list(next(iter(counts.values())))
    grid = [["", *counts], *([group, *(f"{row[group]:,}" for row in counts.values())] for group in groups)]
    if no_group:
        grid.append(["(no group)", *(f"{no_group.get(label, 0):,}" for label in counts)])
    if len(counts) > len(groups):
        grid = [list(row) for row in zip(*grid, strict=True)]
    shown = [row[: _MOST_COUNT_COLUMNS + 1] for row in grid[: _MOST_COUNT_ROWS + 1]]
    columns = [Column(heading, figures=place > 0) for place, heading in enumerate(shown[0])]
    lines = Table(columns, list(map(Row, shown[1:]))).text()
    if len(shown) < len(grid) or len(shown[0]) < len(grid[0]):
        lines.append("... `fairfront inspect --json` has every count.")
    return lines
