"""No `--set` gives a traceback."""

import inspect
from dataclasses import fields

import pytest

import fairfront
from fairfront import InputError
from fairfront.spec.schema import StudySpec, build_spec
from fairfront.spec.yaml_file import parse_assignments
from tests.support import small
from tests.support.in_process_cli import exit_status

KEYS = {entry.name for entry in fields(StudySpec)}
WRONG = "[[1], {a: 2}]"


@pytest.fixture(scope="module")
def begun(tmp_path_factory):
    return small.create(tmp_path_factory.mktemp("begun")).folder


@pytest.mark.parametrize("name", ["run", "resume", "inspect", "init", "submit", "reproduce"])
def test_a_key_named_like_a_parameter_is_refused_by_name(name, begun, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spec = begun.parent / "study.yaml"
    arguments = {
        "resume": [begun],
        "submit": [spec, "--address", "http://"],
        "reproduce": ["han2021", spec],
    }.get(name, [spec])
    parameters = set(inspect.signature(getattr(fairfront, name)).parameters)
    # `submit` takes its address from the flag alone.
    for key in parameters - {"address"} | {
        "self",
        "source",
        "retry_failed",
        "quiet",
        "force",
        "trials",
        "out",
    }:
        assert exit_status(name, *arguments, "--set", f"{key}={WRONG if key in KEYS else 'true'}") == 2
        assert key in capsys.readouterr().err


def test_retry_failed_points_to_its_flag():
    with pytest.raises(InputError, match="Give --retry-failed"):
        parse_assignments(["retry_failed=true"])


@pytest.mark.parametrize("value", ["elsewhere", "5", "~nobody-at-all", '"\\0"'])
def test_a_resume_refuses_another_out(begun, value, capsys):
    assert exit_status("resume", begun, "--set", f"out={value}") == 2
    assert "`out` cannot" in capsys.readouterr().err


def test_a_value_of_any_type_is_read_or_refused_for_every_key(begun):
    values = ["5", "1.5", "true", "x", "", "[]", "[x]", "[null]", "{}", "{train: 5}", "{a: [null]}", WRONG]
    values += ["{extends: [1]}", "{k: [[1]]}", "{k: {value: {}}}", "{starts: [{k: x}]}", '"\\0"']
    given, refused = small.keys(data=str(begun.parent / "data.csv"), space={"baselines": {}}), set()
    for key in KEYS:
        for value in values:
            try:
                build_spec(None, given | parse_assignments([f"{key}={value}"]))
            except InputError:
                refused.add((key, value))
    assert {(key, WRONG) for key in KEYS} <= refused


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("inspect t.csv --label a --label b", "--label can be given only once"),
        ("run t.csv --trials=3 --trials 4", "--trials can be given only once"),
        ("run t.csv --prune --no-prune", "--prune or --no-prune can"),
        ("export study --out m --where a<1 --where b<1", "--where can be given only once"),
        ("inspect t.csv --label a --set label=b", "`label` is given twice"),
        ("evaluate t.csv --set cut={a:1} --set cut={b:1}", "gives `cut` twice"),
    ],
)
def test_what_has_one_value_cannot_be_given_twice(words, message, capsys):
    assert exit_status(*words.split()) == 2
    assert message in capsys.readouterr().err
