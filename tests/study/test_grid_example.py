"""The example in examples/grid, cut down to a few cells and rows, and trained for real."""

import json
import shutil
from pathlib import Path
from statistics import fmean, stdev

import pandas as pd
import pytest
import yaml

import fairfront
from fairfront.spec.grid import sized
from fairfront.spec.schema import build_spec
from fairfront.spec.space import build_space
from tests.support import small

EXAMPLE = Path(__file__).parents[2] / "examples/grid"


@pytest.mark.parametrize(("name", "settings"), [("study.yaml", 13), ("wider.yaml", 25)])
def test_the_example_has_the_cells_that_it_says(name, settings):
    spec = build_spec(EXAMPLE / name, {})
    assert Path(spec.data).is_file() and sized(spec, build_space(spec.space)).trials == settings


def test_the_example_runs_is_widened_and_exports_one_named_seed(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "grid")
    rows = pd.read_csv(build_spec(EXAMPLE / "study.yaml", {}).data, nrows=1000)
    rows[["age", "education-num", "relationship", "sex", "income"]].to_csv(folder / "few.csv", index=False)
    smaller = {"capacity": [16], "lambda_adv": [1.0], "k": [3], "lambda_diff": [0.1], "hidden": 8, "lr": 0.03}

    def run(name, **keys):
        spec = yaml.safe_load((folder / name).read_text())
        spec |= {"data": "few.csv", "space": spec["space"] | smaller | {"epochs": 2}}
        (folder / name).write_text(yaml.safe_dump(spec, sort_keys=False))
        with small.in_process():
            keys |= {"objectives": ["leakage"], "reference_models": False}
            return fairfront.run(folder / name, out=tmp_path / "out", quiet=True, **keys)

    first = run("study.yaml")
    study = run("wider.yaml", constraints=["accuracy>=0.5"])
    assert [t["params"].get("lambda_penalty") for t in study.trials] == [None] * 3 + [0.3] * 3 + [3.0] * 3
    assert study.trials[:6] == first.trials and "own penalty" in study.trials[-1]["method"]
    assert list(study.status["changes"][0]["keys"]) == ["space.lambda_penalty", "constraints"]

    point = study.recommended
    seeds = [study.trials[number]["dev"]["leakage"] for number in point["repeats"]["trials"]]
    assert len(set(seeds)) > 1 and point["dev"]["leakage"] == pytest.approx(fmean(seeds))
    row = study.front_frame().iloc[0]
    assert row["dev_leakage_sd"] == point["repeats"]["sd"]["dev"]["leakage"] == pytest.approx(stdev(seeds))

    model = fairfront.export(study, out=tmp_path / "model")
    assert (model["number"], model["dev"]["leakage"]) == (point["repeats"]["trials"][0], seeds[0])
    assert model["repeats"] == point["repeats"] and model["test"] != point["test"]
    described = json.loads((tmp_path / "model/model.json").read_text())
    assert (described["test"], described["repeats"]) == (model["test"], point["repeats"])
    assert f"Trial {model['number']} is one of 3 seeds" in (tmp_path / "model/README.md").read_text()
