"""Runs the tutorial's own commands, on a sample of its data and with a few brief trials."""

import json
import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest
import yaml
from fairlearn.metrics import demographic_parity_ratio
from sklearn.metrics import roc_auc_score

import fairfront
from tests.support.in_process_cli import exit_status
from tests.support.manual import ROOT, code_blocks

TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
# Brief trials on few rows cannot be relied on to be fair.
SMALLER = {"--trials 24": "--trials 2", "ratio>=0.9": "ratio>=0.2", "ratio>=0.8": "ratio>=0.1"}
BRIEF = {"space": {"extends": "default", "epochs": 3}, "confirm_seeds": 0, "reference_models": False}


@pytest.mark.ray
def test_the_tutorial_does_the_lenders_job(public_data, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    sample = pd.read_csv(public_data / "credit_default.csv.gz").sample(2000, random_state=0)
    sample.to_csv("credit-card-clients.csv", index=False)
    (keys,) = map(yaml.safe_load, code_blocks(TUTORIAL, "yaml"))
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(keys | BRIEF | {"concurrency": 1}), "utf-8")
    text = TUTORIAL.replace("\\\n", "")
    for written, smaller in SMALLER.items():
        assert written in text
        text = text.replace(written, smaller)

    printed = {}
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(code, program := {})
            capfd.readouterr()
            continue
        for _, *words in map(shlex.split, code.splitlines()):
            if words[0] == "run":
                subprocess.run([sys.executable, "-m", "fairfront", *words], check=True, timeout=600)
            else:
                assert exit_status(*words, *["--json"] * (words[0] == "evaluate")) == 0, words
            printed.setdefault(words[0], []).append(capfd.readouterr().out)

    assert "Against the incumbent" in printed["run"][0] and "incumbent" in printed["front"][0]
    study = fairfront.load("loans")
    assert [model["name"] for model in study.reference_models] == ["boosted trees", "incumbent"]
    assert "old_score" not in {one.name for one in program["session"].get_inputs()}

    later, decisions = pd.read_csv("later.csv"), pd.read_csv("decisions.csv")
    assert list(program["decisions"].ravel()) == list(decisions["prediction"])
    assert program["probabilities"][:, 1] == pytest.approx(decisions["probability_yes"], abs=1e-4)
    repaid, approved = later["repaid"] == "yes", decisions["prediction"] == "yes"
    assert approved.mean() == pytest.approx(0.7, abs=0.15)

    ours, theirs = (json.loads(output)["metrics"] for output in printed["evaluate"])
    groups = later["SEX"] * 2 + (later["AGE"] >= 30)
    ratio = demographic_parity_ratio(repaid, approved, sensitive_features=groups)
    assert ours["impact_ratio"] == pytest.approx(ratio, abs=1e-5)
    assert theirs["auc"] == pytest.approx(roc_auc_score(repaid, later["old_score"]), abs=1e-5)
