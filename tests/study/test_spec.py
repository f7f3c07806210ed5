import json
from types import SimpleNamespace

import jsonschema
import pytest
import yaml

from fairfront.spec.schema import build_spec, json_schema, validate
from fairfront.spec.yaml_file import MOST_BYTES, parse_assignments
from fairfront.store.definition import check_same_spec
from fairfront.system.credentials import redact
from fairfront_train.errors import InputError
from tests.support import small

LEAST = "data: rows.csv\nlabel: hired\nprotected: sex\n"


def read(tmp_path, text, encoding="utf-8", **overrides):
    (tmp_path / "study.yaml").write_bytes(text.encode(encoding))
    return build_spec(tmp_path / "study.yaml", overrides)


def test_yaml_means_what_people_mean(tmp_path):
    text = "data: ../d.csv\nlabel: no\nprotected: [on, 007, 2020-01-01, 12:30, 5]\nspace:\n  lr: 1e-4\n"
    spec = read(tmp_path, text + "trials: 1_000\ntime_limit: 1.5h\nobjectives: accuracy, dp_gap\n")
    assert (spec.label, spec.protected) == ("no", ["on", "007", "2020-01-01", "12:30", "5"])
    assert spec.space == {"lr": 0.0001}
    assert (spec.trials, spec.time_limit, spec.objectives) == (1000, 5400, ["accuracy", "dp_gap"])
    assert spec.data == str(tmp_path.parent / "d.csv")


def test_paths_in_flags_are_relative_to_the_shell_and_override_the_file(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    spec = read(tmp_path, LEAST + "out: mine\ntrials: 3\n", out="theirs", trials=None)
    assert (spec.data, spec.out, spec.trials) == (
        str(tmp_path / "rows.csv"),
        str(tmp_path / "elsewhere/theirs"),
        3,
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path, encoding):
    text = LEAST + "name: Café\n"
    assert read(tmp_path, text.replace("\n", "\r\n"), encoding) == read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LEAST + "trails: 3", "Did you mean 'trials'"),
        (LEAST + "trials: 3\ntrials: 4", "line 5: the key 'trials' is already given on line 4"),
        (LEAST + "space:\n  k: 1\n  k: 2", "line 6: the key 'k'"),
        (LEAST + "space:\n\tk: 1", "line 5.*not tabs"),
        (LEAST + "trials: 0", "`trials`.*greater than or equal to 1"),
        (LEAST + "trials: many", "`trials`.*'many'"),
        (LEAST + "trials: true", "`trials`"),
        (LEAST + "gpus_per_trial: -1", "`gpus_per_trial`"),
        (LEAST + "objectives: [acuracy]", "Did you mean 'accuracy'"),
        (LEAST + "objectives: [gap, gap]", "only once"),
        (LEAST + "objectives: [gap, gap]", "only once"),
        (LEAST + "objectives: [leakage_hidden]", "cannot be an objective"),
        (LEAST + "constraints: [accuracy>=83]", "Did you mean 83%"),
        (LEAST + "constraints: [accuracy is high]", "Write it like"),
        (LEAST + "name: !!python/object/apply:os.getcwd []", "line 4"),
        (LEAST + "space: &a {k: *a}", "more than"),
        ("data: rows.csv\nlabel: hired", "`protected` is missing"),
        ("", "key: value"),
        ("- a list", "key: value"),
        pytest.param("#" * (MOST_BYTES + 1), "larger than", id="huge"),
    ],
)
def test_a_bad_spec_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_assignments_read_as_yaml_and_keep_odd_text():
    given = [
        "trials=5",
        "space={k: 1, lr: 1e-3}",
        "positive=>50K",
        "name=a: b #1",
        "label=no",
        "address=null",
    ]
    assert parse_assignments(given) == {
        "trials": 5,
        "space": {"k": 1, "lr": 0.001},
        "positive": ">50K",
        "name": "a: b #1",
        "label": "no",
        "address": None,
    }


def test_the_schema_accepts_a_good_spec_and_rejects_a_misspelt_key(tmp_path):
    keys = yaml.safe_load(small.write_spec(tmp_path, time_limit="2h").read_text())
    jsonschema.validate(keys, json_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(keys | {"trails": 3}, json_schema())
    assert all("description" in entry for entry in json_schema()["properties"].values())


def test_a_saved_spec_reads_back_equal_but_for_its_password(tmp_path):
    spec = build_spec(small.write_spec(tmp_path, tracking_uri="https://ann:s3cr@t@mlflow.example/x"), {})
    saved = json.loads(json.dumps(spec.to_json()))
    assert saved["tracking_uri"] == "https://ann@mlflow.example/x"
    assert validate(saved | {"tracking_uri": spec.tracking_uri}) == spec


def test_redact_removes_passwords_and_tokens_and_nothing_else(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0123456789abcdef")
    text = (
        "postgresql://u:pw@db:5432/x?password=pw&sslmode=require said 0123456789abcdef at http://host:80/a@b"
    )
    assert redact(text) == "postgresql://u@db:5432/x?sslmode=require said *** at http://host:80/a@b"


def test_an_encoder_is_a_path_only_where_there_is_such_a_folder(tmp_path):
    for name in ("mine", "lstm"):
        (tmp_path / name).mkdir()
    specs = [read(tmp_path, f"{LEAST}text: t\nencoder: {name}\n") for name in ("mine", "lstm", "owner/name")]
    assert [spec.encoder for spec in specs] == [str(tmp_path / "mine"), "lstm", "owner/name"]


def test_naming_the_default_encoder_leaves_a_study_the_same(tmp_path):
    record = SimpleNamespace(folder=tmp_path)
    record.metadata = SimpleNamespace(spec=read(tmp_path, f"{LEAST}text: t\n").to_json())
    check_same_spec(record, read(tmp_path, f"{LEAST}text: t\nencoder: lstm\n"))
    with pytest.raises(InputError, match="encoder: was lstm, is now owner/name"):
        check_same_spec(record, read(tmp_path, f"{LEAST}text: t\nencoder: owner/name\n"))
