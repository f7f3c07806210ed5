import os
import sys
from dataclasses import replace

from fairfront.execution.driver import Driver
from fairfront.execution.tune.environment import Placement
from fairfront.execution.tune.executor import TuneExecutor
from fairfront.reporting.terminal.progress import Progress
from fairfront.search.schedule import Schedule
from tests.support import small
from tests.support.broken_card import BreakingStore
from tests.support.deploy_files import ROOT


def test_a_cuda_error_costs_one_worker_and_no_trial(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), *sys.path]))
    record = small.create(tmp_path, trials=3, objectives=["accuracy"])
    setup = replace(small.setup_for(record), storage=BreakingStore(record.storage.root))
    driver = Driver(record, Schedule(record), Progress(), concurrency=1)
    driver.run(lambda: TuneExecutor(Placement(), record.folder / "ray.log"), lambda: setup)

    results, said = record.results(), capsys.readouterr().err
    assert [trial.state for trial in results.trials] == ["complete"] * 3 and not results.failures
    assert said.count("died") == said.count("an illegal memory access") == 1, said
