"""Runs the tutorial's own commands, on a sample of its data and with a few brief trials."""

import shlex
import subprocess
import sys

import pandas as pd
import pytest
import yaml

import fairfront
from tests.support.manual import ROOT, code_blocks

TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
# Brief trials on few rows cannot be relied on to hide much.
SMALLER = {"--trials 12": "--trials 2", "--trials 16": "--trials 3", "leakage<=0.6": "leakage<=0.99"}
BRIEF = {"space": {"extends": "core", "epochs": 3}, "confirm_seeds": 0, "concurrency": 1}

_PYTHON = shlex.quote(sys.executable)
_FUNCTIONS = f'python() {{ command {_PYTHON} "$@"; }}; fairfront() {{ python -m fairfront "$@"; }}; '


def shell(command, folder):
    done = subprocess.run(
        ["bash", "-c", _FUNCTIONS + command], cwd=folder, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.mark.ray
def test_the_tutorial_leads_from_the_file_to_predictions(tmp_path):
    script = "".join(code_blocks(TUTORIAL, "sh"))
    for written, smaller in SMALLER.items():
        assert written in script
        script = script.replace(written, smaller)
    data, spec = tmp_path / "adult.csv.gz", tmp_path / "study.yaml"

    for command in script.splitlines():
        output = shell(command, tmp_path)
        if command.startswith("fairfront inspect"):
            assert code_blocks(TUTORIAL, "text")[0] in output
            pd.read_csv(data, nrows=2000).to_csv(data, index=False)
        elif command.startswith("fairfront init"):
            keys = yaml.safe_load(spec.read_text("utf-8"))
            assert yaml.safe_load(code_blocks(TUTORIAL, "yaml")[0]).items() <= keys.items()
            spec.write_text(yaml.safe_dump(keys | BRIEF), "utf-8")

    status = fairfront.status(tmp_path / "income")
    assert (status["state"], status["complete"]) == ("finished", 3)
    assert (tmp_path / "income" / "report.html").is_file()
    predictions = pd.read_csv(tmp_path / "predictions.csv")
    assert list(predictions) == ["prediction", "probability_<=50K", "probability_>50K"]
    assert len(predictions) == 5
    (program,) = code_blocks(TUTORIAL, "python")
    printed = shell(f"python -c {shlex.quote(program)}", tmp_path)
    assert printed.split("'")[1::2] == list(predictions["prediction"])
