"""A figure that a study's rows cannot show is absent, and every surface does without it."""

from unittest.mock import patch

import pytest

import fairfront
from fairfront.store import definition
from fairfront.store.record import load
from tests.support import small
from tests.support.attackers import brief_attackers
from tests.support.browser import chromium, new_page, watching
from tests.support.in_process_cli import exit_status

RECALL_GAPS = {"gap", "tpr_gap", "fnr_gap", "eo_gap"}
AIMS = ["accuracy", "gap", "leakage"]


def without_hired_women(*parts):
    rows = small.table()
    return rows[~(rows.part.isin(parts) & (rows.sex == "Female") & (rows.hired == "yes"))]


def studied(folder, rows, **keys):
    with small.in_process(), brief_attackers():
        fairfront.run(small.write_spec(folder, rows, **{"trials": 3} | keys), quiet=True)
    return load(folder / "out")


def surfaces(folder, capsys):
    """What the commands print, and the model's card."""
    out, model = folder / "out", folder / "model"
    commands = [["front", out], ["front", out, "--json"], ["status", out], ["export", out, "--out", model]]
    commands += [["report", out], ["compare", out, out]]
    assert [exit_status(*command) for command in commands] == [0] * len(commands)
    return " ".join(capsys.readouterr().out.split()), (model / "README.md").read_text().replace("\\", "")


@pytest.fixture(scope="module")
def untested(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("untested"), without_hired_women("test")
    rows = rows.assign(hired=rows.hired.mask(rows.index < 20))
    studied(folder, rows, objectives=AIMS, constraints=["tpr_gap<=1"], reference_models=True, confirm_seeds=1)
    return folder


def test_an_objective_that_test_rows_cannot_show_is_absent_and_told(untested, capsys):
    best = load(untested / "out").recommended
    assert best.dev.keys() >= RECALL_GAPS and not RECALL_GAPS & best.test.keys() and "tnr_gap" in best.test
    for text in surfaces(untested, capsys):
        assert "Its gap cannot be measured on test rows" in text and "Its tpr_gap cannot be measured" in text
        assert "no test rows: yes × Female" in text
        assert "no label and were dropped, so its selection rates describe only the other" in text


@pytest.mark.browser
def test_the_report_draws_what_was_measured(untested):
    with chromium() as browser, watching(new_page(browser), untested / "out" / "report.html") as page:
        assert "cannot be measured on test rows" in page.inner_text("body")


def test_the_default_objectives_are_ones_that_dev_rows_can_show(tmp_path, capsys):
    results = studied(tmp_path, without_hired_women("dev", "test"), objectives=[], reference_models=True)
    assert results.objectives == ["accuracy", "dp_gap", "leakage"]
    assert "gap" not in results.recommended.dev and "dev_gap" not in results.recommended.curves
    surfaces(tmp_path, capsys)
    assert "recall cannot be compared" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize("begun", [False, True])
@pytest.mark.parametrize("keys", [{"objectives": AIMS}, {"constraints": ["eo_gap<=0.1"]}])
def test_a_study_by_a_figure_that_dev_rows_cannot_show_is_refused(tmp_path, keys, begun):
    rows = without_hired_women("dev")
    if begun:
        with patch.object(definition, "check_measurable", lambda *_: None):
            small.create(tmp_path, rows, **{"trials": 3} | keys)
    with pytest.raises(fairfront.InputError, match="gap cannot be measured on the dev rows"):
        studied(tmp_path, rows, **keys)


@pytest.mark.parametrize("keys", [{"prune": True}, {"repeats": 2}])
def test_a_model_that_selects_nobody_has_no_ratio_and_no_precision(tmp_path, capsys, keys):
    space = small.SPACE | {"baselines": {"no adversary": {"k": 0, "rounding": 100}}}
    aims = {"objectives": ["precision", "impact_ratio"], "threshold": 0.7, "space": space}
    results = studied(tmp_path, small.table(), **aims, **keys)
    assert results.baseline.one_class and not {"precision", "impact_ratio"} & results.baseline.dev.keys()
    assert results.recommended is not results.baseline
    surfaces(tmp_path, capsys)


def test_a_column_with_one_group_in_a_split_has_no_figures_there(tmp_path, capsys):
    rows = small.table(900)
    rows = rows[(rows.part != "test") | (rows.town == "north")]
    best = studied(tmp_path, rows, protected=["sex", "town"], constraints=["town.dp_gap<=1"]).recommended
    assert best.columns("dev")["town"].keys() >= {"dp_gap", "leakage"}
    assert not best.columns("test")["town"].keys() & {"dp_gap", "impact_ratio", "gap", "leakage"}
    assert "Its town.dp_gap cannot be measured on test rows" in surfaces(tmp_path, capsys)[0]
