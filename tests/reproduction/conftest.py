"""Reproductions that train for real, but in this process, under a tiny budget and with few attackers."""

from dataclasses import replace

import pytest

from fairfront.execution import live_report
from fairfront.reproduction import findings
from fairfront.reproduction.budgets import BUDGETS
from fairfront_train.audit import suites
from fairfront_train.training import probe
from tests.support import small

TINY = {
    ("han2021", "small"): {
        "settings": {"hidden": 8, "width": 8, "capacity": 4, "lr": 0.02, "adversary_lr_ratio": 1.0}
        | {"batch_size": 128, "epochs": 4, "adversary_epochs": 1},
        "lambdas": (0.01, 0.8),
        "lambda_diffs": (0.01, 100),
        "inlp_iterations": (3,),
        "ensembles": (3,),
    },
    ("elazar2018", "small"): {
        "settings": {"embedding": 8, "width": 8, "head_hidden": 8, "capacity": 8, "batch_size": 64}
        | {"optimizer": "adamw", "lr": 0.05, "epochs": 2},
        "capacities": (16,),
        "lambdas": (2,),
        "ensembles": (5,),
    },
}


@pytest.fixture(scope="module")
def tiny():
    save_figure, drawn = findings.save_figure, set()

    def save_once(figure, path):
        if path.suffix == ".svg" and path.name not in drawn:
            drawn.add(path.name)
            save_figure(figure, path)

    with pytest.MonkeyPatch.context() as patch, small.in_process():
        for key, changes in TINY.items():
            patch.setitem(BUDGETS, key, replace(BUDGETS[key], **changes))
        patch.setattr(live_report, "write_report", lambda *_: None)
        patch.setattr(probe, "_PATIENCE", 1)
        for suite in ("REPRESENTATION", "OUTPUT", "WITHIN_LABEL"):
            patch.setattr(suites, suite, (suites.LINEAR_SVC,))
        patch.setattr(findings, "save_figure", save_once)
        yield
