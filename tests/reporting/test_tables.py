import csv
import io
import re
import statistics

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from fairfront.reporting.tables import frames, paper
from fairfront.reporting.tables.writer import Cell, Column, Row, Table, latex_text, markdown_text, to_csv
from fairfront.reporting.wording.cautions import doubt_sentences
from fairfront.system.terminal import printable
from tests.support.results import HOSTILE, synthetic_results

SIGNS = [*"=+-@;,\"'\t\r\n \\`*_[](){}<>|~#!&$%^.:/1aé\x1b", "&amp;", "www.", "http://", "---"]
awkward_text = st.lists(st.sampled_from(SIGNS), max_size=8).map("".join)
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])


def test_the_front_frame_holds_the_records_figures():
    results = synthetic_results()
    frame, best = frames.front_frame(results).set_index("number"), results.recommended
    assert list(frame.index) == [trial.number for trial in results.front]
    assert list(frame.index[frame.recommended]) == [best.number]
    assert list(frame.index[frame.doubts.notna()]) == [
        t.number for t in results.front if doubt_sentences(results, t)
    ]
    row, leakages = frame.loc[best.number], [run["leakage"] for run in best.retrained]
    assert (row.dev_leakage, row.test_leakage) == (best.dev["leakage"], best.test["leakage"])
    assert [row.test_gap_low, row.test_gap_high] == best.test_scores.intervals["gap"]
    assert row.retrained_leakage_mean == pytest.approx(statistics.mean(leakages))
    assert row.retrained_leakage_sd == pytest.approx(statistics.stdev(leakages))


def test_trials_survive_csv_with_their_conditional_settings():
    results = synthetic_results(hostile=True)
    text = to_csv(frames.trials_frame(results))
    rows = list(csv.DictReader(io.StringIO(text)))
    for row, trial in zip(rows, results.trials, strict=True):
        assert row["state"] == trial.state
        assert row["dev_accuracy"] == str(trial.dev.get("accuracy", ""))
        assert row["param_capacity"] == str(trial.params.get("capacity", ""))
    assert rows[7]["failure"] == "'" + HOSTILE["failure"]


@pytest.mark.parametrize("frame", [frames.front_frame, frames.trials_frame])
def test_an_empty_study_gives_a_header(frame):
    read = pd.read_csv(io.StringIO(to_csv(frame(synthetic_results(0)))))
    assert read.empty and {"number", "dev_accuracy"} <= set(read.columns)


@quick
@given(awkward_text)
@example("a;=1+1")
@example("-1+1")
@example(' "=1')
def test_no_cell_is_a_formula_whatever_the_separator(text):
    written = to_csv(pd.DataFrame({text: [text]}))
    for separator in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(written), delimiter=separator) for cell in row]
        signed = [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]
        assert all(re.fullmatch(r"[-+][\d.]*", cell) for cell in signed)
    assert "\x1b" not in written


@pytest.mark.parametrize("value", [-0.5, "x-y", "-1", "+1.5", "-2e-3", "+", "-"])
def test_what_is_no_formula_keeps_its_spelling(value):
    assert to_csv(pd.DataFrame({"a": [value]})) == f"a\n{value}\n"


@quick
@given(awkward_text)
@example(HOSTILE["name"])
@example("1. a")
def test_markdown_shows_text_as_written(text):
    escaped, expected = markdown_text(text), " ".join(printable(text).split())
    assert not re.search(r"://|www\.|@|\$", escaped)
    for source, structure in ((escaped, "paragraph_open"), (f"| {escaped} |\n| --- |", "table_open")):
        tokens = MARKDOWN.parse(source)
        pieces = [child for token in tokens for child in token.children or []]
        assert "".join(piece.content for piece in pieces) == expected
        assert all(piece.type == "text" for piece in pieces)
        assert not expected or tokens[0].type == structure


def test_the_markdown_front_links_each_trial_and_keeps_the_caveats():
    results = synthetic_results()
    page = MARKDOWN.render(paper.front_markdown(results, lambda trial: f"#/runs/(a b|{trial.number})"))
    links = re.findall(r'<a href="#/runs/%28a%20b%7C(\d+)%29">\1</a>', page)
    assert links == [str(trial.number) for trial in results.front]
    assert "lower bound" in page and doubt_sentences(results, results.front[-1])[0] in page


@quick
@given(awkward_text)
def test_latex_text_holds_only_our_own_commands(text):
    ours = r"\\text(backslash|asciitilde|asciicircum|less|greater|bar)\{\}|\\[&%$#_{}]|\{[][]\}"
    assert not re.search(r"[\\{}&%$#_^~\n]", re.sub(ours, "", latex_text(text)))


@pytest.mark.parametrize(("state", "split"), [("finished", "test"), ("running", "dev")])
def test_the_latex_front_has_a_row_for_each_point(state, split):
    results = synthetic_results(state=state, hostile=True)
    source = paper.front_latex(results)
    header, *rows = [line.split(" & ") for line in source.splitlines() if line.endswith(r"\\")]
    assert header[2] == f"{split.capitalize()} accuracy"
    for row, trial in zip(rows, results.front, strict=True):
        assert len(row) == 5
        assert row[2].startswith(f"{100 * getattr(trial, split)['accuracy']:.1f}")
    assert r"\input" not in source


def test_every_form_of_a_table_keeps_text_as_text():
    name = "*[red]a|`b`\x1b"
    table = Table([Column(name), Column("n", figures=True)], [Row([Cell(name, code=True), "10"])], name)
    shown = printable(name)
    assert table.text() == [f"{shown}   n", f"{shown}  10"]
    console = Console(file=io.StringIO(), width=80)
    console.print(table.terminal())
    assert console.file.getvalue().count(shown) == 3
    assert MARKDOWN.render(table.markdown()).count(f">{shown}<") == 3
    assert r"{*}{[}red{]}a\textbar{}`b`\textbackslash{}x1b & 10 \\" in table.latex().splitlines()
