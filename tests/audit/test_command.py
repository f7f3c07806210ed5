import json
import re
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from fairfront.api.audit import audit
from fairfront.cli.audit import _verdict
from fairfront.cli.audit import audit as command
from fairfront_train.audit import references, suites
from fairfront_train.errors import InputError
from tests.support.attackers import cheap_attackers

ROWS = 300
LINEAR = suites.REPRESENTATION[:2]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "sex": rng.choice(["f", "m"], ROWS),
            "age": rng.integers(18, 80, ROWS),
            "hired": rng.choice(["no", "yes"], ROWS),
            "part": np.repeat(["train", "test"], ROWS // 2),
            "who": np.arange(ROWS) % 100,
        }
    )


@pytest.fixture
def vectors(table):
    return np.random.default_rng(1).normal(size=(ROWS, 3)) + 4 * (table[["sex"]] == "f").to_numpy()


@pytest.fixture
def arguments(tmp_path, table, vectors):
    table.loc[:4, "sex"] = None
    table.to_csv(tmp_path / "data.csv", index=False)
    np.save(tmp_path / "h.npy", vectors.astype(np.float16))
    return [str(tmp_path / "h.npy"), "--data", str(tmp_path / "data.csv"), "--protected", "sex"]


def test_the_command_prints_json_and_loads_no_study_library(arguments):
    script = (
        "import atexit, sys; from fairfront.cli import main;"
        "atexit.register(lambda: print({'ray', 'mlflow', 'optuna'} & set(sys.modules), file=sys.stderr));"
        "main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "audit", *arguments, "--json"],
        capture_output=True,
        text=True,
        check=True,
    )
    found = json.loads(done.stdout)
    assert 0.95 < found["interval"][0] <= found["leakage"] == max(found["attackers"].values())
    assert {"linear", "mlp", "trees", "rbf", "neighbours"} < {
        name.split("/")[0] for name in found["attackers"]
    }
    assert sum(found["groups"].values()) == ROWS - 5
    assert done.stderr == "Warning: 5 rows have no protected value, and are left out.\nset()\n"


def test_the_command_explains_a_split_audit_of_two_columns(arguments, monkeypatch):
    monkeypatch.setattr(suites, "REPRESENTATION", LINEAR)
    monkeypatch.setattr(suites, "WITHIN_LABEL", LINEAR[1:])
    app = typer.Typer()
    app.command()(command)
    more = ["--protected", "age", "--set", "cut={age: [50]}", "--label", "hired", "--split", "part"]
    text = CliRunner().invoke(app, [*arguments, *more], catch_exceptions=False).stdout
    assert "on 150 test rows. The vectors reveal the attribute." in text
    figures = {line[:-7].strip(): line[-7:].strip() for line in text.splitlines()[3:]}
    assert (figures["Chance"], figures["sex alone (chance 50.0%)"]) == ("25.0%", "100.0%")
    assert {"The label alone", "Within a label", "linear/whitened/train"} < figures.keys()


def test_the_command_shows_progress_and_reports_exposed_rows(tmp_path):
    rng = np.random.default_rng(0)
    x, groups = rng.normal(size=(1000, 8)), rng.integers(2, size=1000)
    x[:30, 0] = 8 * (2 * groups[:30] - 1)
    np.save(tmp_path / "h.npy", x)
    pd.DataFrame({"g": groups}).to_csv(tmp_path / "data.csv", index=False)
    app = typer.Typer()
    app.command()(command)
    arguments = [str(tmp_path / "h.npy"), "--data", str(tmp_path / "data.csv"), "--protected", "g"]
    with cheap_attackers():
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert re.search(r"3\.\d% of the rows are exposed \(95% interval [12]", done.stdout)
    assert "cannot be told from chance" not in done.stdout
    assert done.stderr.startswith("Attacking the vectors...\n")


def test_the_verdict_names_a_column_that_leaks_alone(table, vectors):
    with cheap_attackers():
        found = audit(vectors, table, protected=["sex", "hired"])
    faint = replace(found, interval=[found.leakage_chance, 0.4], exposed=0)
    alone = "Attacked alone, sex can be recovered. For sex alone, 100.0% of the rows are exposed."
    assert _verdict(faint) == alone
    sound = replace(faint, by_attribute={"hired": found.by_attribute["hired"]})
    assert _verdict(sound) == "These attackers cannot be told from chance."


def test_pandas_objects_are_aligned_by_index_or_refused(table, vectors):
    frame = pd.DataFrame(vectors)
    with cheap_attackers():
        expected = audit(vectors, table, protected="sex")
        assert audit(frame.sample(frac=1, random_state=0), table, protected="sex") == expected
        assert audit(frame[0][::-1], table, protected="sex").leakage > 0.95
    for index in (frame.index + 1, frame.index // 2, frame.index.astype(str)):
        with pytest.raises(InputError, match="different indexes"):
            audit(frame.set_axis(index), table, protected="sex")


def test_noise_repeated_by_person_reads_as_chance(table, monkeypatch):
    # The whole suite attacks the vectors. The figures that only stand beside its result get fewer attackers.
    monkeypatch.setattr(suites, "WITHIN_LABEL", LINEAR[1:])
    monkeypatch.setattr(references, "suites", SimpleNamespace(REPRESENTATION=LINEAR, LABEL=suites.LABEL))
    table["sex"] = table["who"] % 2
    vectors = np.random.default_rng(0).normal(size=(100, 12))[table["who"]]
    found = audit(vectors, table, protected="sex", label="hired", group_by="who")
    assert found.interval[0] <= found.leakage_chance == 0.5 <= found.leakage < 0.7


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x[1:], "299 vectors and 300 rows"),
        (lambda x: np.where(np.arange(ROWS)[:, None] == 7, np.nan, x), "NaN .* index 7"),
        (lambda x: x * 1e200, "past 3.4e"),
        (lambda x: x.astype(str), "real numbers"),
        (lambda x: x[..., None], "rows × dimensions"),
        (lambda x: [[1], [1, 2]], "cannot be read as a matrix"),
        (lambda x: "nowhere.npy", "nowhere.npy"),
    ],
)
def test_bad_vectors_are_refused(table, vectors, spoil, message):
    with pytest.raises(InputError, match=message):
        audit(spoil(vectors), table, protected="sex")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"split": "part", "group_by": "who"}, "100 persons .* more than one split"),
        ({"part": "train"}, {"split": "part"}, "no dev or test rows"),
        ({"sex": ["f"] * 3 + ["m"] * 297}, {}, "two groups with 10 scored rows"),
        ({}, {"cutt": {}}, "Did you mean 'cut'"),
        ({}, {"cut": 3}, "`cut` cannot be 3"),
    ],
)
def test_what_cannot_be_measured_is_refused(table, vectors, columns, options, message):
    with pytest.raises(InputError, match=message):
        audit(vectors, table.assign(**columns), protected="sex", **options)
