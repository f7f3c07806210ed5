"""What the tables and the closing lines show of a study with `repeats`."""

import pytest
from rich.console import Console

from fairfront.reporting.tables.frames import trials_frame
from fairfront.reporting.tables.paper import front_latex, front_markdown
from fairfront.reporting.terminal.closing import closing_lines
from fairfront.reporting.terminal.front import FrontTable, trials_table
from tests.support.made_up import ACCURACIES, repeated_stages


def printed(table):
    console = Console(width=100, record=True)
    console.print(table)
    return " ".join(console.export_text().split())


def test_tables_and_the_closing_lines_give_means_and_name_the_exported_model():
    results = repeated_stages()[-1]
    front = printed(FrontTable(results))
    assert "3–5 single adversary 1 81.0 / 81.0" in front and "over 3 seeds ±3.6 / ±3.6" in front
    assert "3–5 mean 81.0 ± 3.6" in printed(trials_table(results))
    assert "81.0 ± 3.6 (80.0–82.0)" in front_markdown(results) and r"81.0 $\pm$ 3.6" in front_latex(results)
    frame = trials_frame(results)
    assert (frame["dev_accuracy"].tolist(), frame["front"].tolist()) == (ACCURACIES, [False] * 3 + [True] * 3)
    assert frame["dev_accuracy_mean"].tolist() == pytest.approx([0.73] * 3 + [0.81] * 3)
    told = " ".join(closing_lines(results))
    assert "trial 3, the first seed" in told and "accuracy 78.0%" in told
    assert "test accuracy 81.0% ± 3.6" in told and "99.0" not in told + front
