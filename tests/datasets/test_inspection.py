import json
import re

import pytest
import typer
from typer.testing import CliRunner

from fairfront.api.data import init, inspect
from fairfront.cli.data import COMMANDS
from fairfront.reporting.terminal.data import describe
from fairfront.spec.schema import build_spec, json_schema
from fairfront_train.errors import InputError
from tests.support.tables import cycle, people, write

ROLES = {"label": "hired", "protected": "sex"}


def command(*arguments):
    app = typer.Typer()
    for function in COMMANDS:
        app.command()(function)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_inspect_prints_what_was_understood(tmp_path):
    path = write(tmp_path / "t.csv", people(121, id=range(121), hired=[*cycle("no", "no", "yes", "yes"), ""]))
    arguments = ["inspect", path, "--label", "hired", "--protected", "sex", "--set", "categorical=[age]"]
    summary = json.loads(command(*arguments, "--json"))
    assert summary["rows"] == 120
    assert summary["features"] == {"age": "categorical", "pay": "numeric", "job": "categorical"}
    assert summary["counts"] == {label: {"Female": 30, "Male": 30} for label in ("no", "yes")}
    text = " ".join(command(*arguments).split())
    for part in ("120 kept, dropped 1 (no label)", "positive class: yes", "id (identifier)", "Female 30 30"):
        assert part in text


def test_the_flags_for_text_and_protocols_reach_the_spec(tmp_path):
    tweets = [f"{'@ann ' * (row % 4 > 1)}day {row} of the year" for row in range(120)]
    data = write(tmp_path / "t.csv", people(tweet=tweets)[["tweet", "sex"]])
    flags = [
        "--protected",
        "sex",
        "--text",
        "tweet",
        "--encoder",
        "lstm",
        "--derive",
        "mention",
        "--skew",
        "2/1",
    ]
    command("init", data, *flags, "--out", tmp_path)
    spec = build_spec(tmp_path / "study.yaml", {})
    assert (spec.label, spec.text, spec.encoder, spec.skew) == (
        "mention",
        "tweet",
        "lstm",
        pytest.approx(2 / 3),
    )
    text = " ".join(command("inspect", data, *flags).split())
    for part in ("lstm (from scratch) reads up to 128 tokens of tweet", "yes × Female 22, yes × Male 11"):
        assert part in text


def test_a_dataframe_and_a_file_are_inspected_alike(tmp_path):
    from_file = inspect(write(tmp_path / "t.csv", people()), **ROLES)
    assert inspect(people(), **ROLES) | {"read": None} == from_file | {"read": None}


def test_names_cannot_drive_the_terminal():
    text = describe(inspect(people(sex=cycle("\x1b[2Jf", "[bold]m\nWarning")), **ROLES))
    assert "\x1b" not in text
    assert "[bold]m\\nWarning" in text


def test_init_writes_a_spec_that_means_the_same_after_a_move(tmp_path):
    (tmp_path / "a").mkdir()
    frame = people(
        hired=cycle("no", "no", "on\u2028trials: 1", "on\u2028trials: 1"), sex=cycle("f\x85#", "m: x")
    )
    data = write(tmp_path / "a" / "my data.csv", frame.assign(**{"id: #": range(120)}))
    keys = ROLES | {"protected": ["sex", "age"], "cut": {"age": [40]}, "positive": "no", "seed": 3}
    expected = inspect(data, **keys)
    init(data, out=tmp_path / "a" / "specs", **keys)
    path = (tmp_path / "a").rename(tmp_path / "b") / "specs" / "study.yaml"
    assert inspect(path)["fingerprint"] == expected["fingerprint"]
    text = path.read_text(encoding="utf-8")
    assert text.startswith("# yaml-language-server: $schema=study.schema.json\n")
    assert json.loads(path.with_name("study.schema.json").read_text()) == json_schema()
    assert "# The column to predict. A study with `task: encoder` needs none.\nlabel:" in text
    # Each setting that is offered as a comment is valid, and is the default.
    head, rest = text.split("# ---- Other")
    opened = re.sub(rf"(?m)^# ({'|'.join(json_schema()['properties'])}): ", r"\1: ", rest)
    assert build_spec(write(path.with_name("all.yaml"), f"{head}#{opened}"), {}) == build_spec(path, {})


def test_init_replaces_a_file_only_when_told(tmp_path):
    data, path = write(tmp_path / "t.csv", people()), write(tmp_path / "study.yaml", "mine")
    arguments = ["init", data, "--label", "hired", "--protected", "sex", "--out", path]
    with pytest.raises(InputError, match="--force"):
        command(*arguments)
    assert path.read_text() == "mine"
    command(*arguments, "--force")
    assert build_spec(path, {}).data == str(data)
