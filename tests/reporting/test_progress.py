"""What progress counts, and its estimate of the time left. The clock is the test's own."""

import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

import fairfront
from fairfront.core.results import Trial
from fairfront.core.tasks import Task
from fairfront.reporting.terminal import progress
from fairfront.reporting.terminal.time_left import Forecast
from tests.support import small
from tests.support.attackers import brief_attackers
from tests.support.results import synthetic_results

BASE = synthetic_results(1)
DONE = BASE.trials[0]


def packs(ended, running, epochs=0, wanted=192):
    curves = {"task_loss": [0.5] * epochs}
    trials = [replace(DONE, number=n, test_scores=None, retrained=[]) for n in range(ended)]
    trials += [Trial(n, "running", {"epochs": 10}, "", curves=curves) for n in range(ended, ended + running)]
    results = replace(BASE, trials=trials, trials_wanted=wanted, spec={"confirm_seeds": 1}, references={})
    return results, [Task("search", n) for n in range(ended, ended + running)]


def test_the_time_left_holds_steady_while_a_pack_trains_and_ends():
    forecast = Forecast()
    results, tasks = packs(0, 64)
    forecast.observe(None, tasks, 0)
    assert forecast.search_seconds(results, 5) is None
    assert forecast.search_seconds(packs(0, 64, epochs=4)[0], 40) == pytest.approx(260)
    for number in range(64):
        results, tasks = packs(number + 1, 63 - number, epochs=10)
        forecast.observe(Task("search", number), tasks, 100)
        assert forecast.search_seconds(results, 100) == pytest.approx(200)


def test_each_kind_of_check_is_timed_apart():
    forecast, audit, seeds = Forecast(), Task("audit"), [Task("retrain", 0, seed) for seed in range(3)]
    forecast.observe(None, [audit], 0)
    assert forecast.check_seconds(BASE, [audit, *seeds], 1) is None
    forecast.observe(audit, seeds[:1], 10)
    assert forecast.check_seconds(BASE, seeds, 10) == pytest.approx(3 * (10 + DONE.seconds))
    forecast.observe(seeds[0], seeds[1:2], 40)
    assert forecast.check_seconds(BASE, seeds[1:], 45) == pytest.approx(55)


@pytest.mark.parametrize(
    ("running", "words"),
    [(64, "Running 64 trials (epoch 4 of 10)"), (2, "Running trial 0 (epoch 4 of 10), trial 1 (epoch 4")],
)
def test_a_log_in_which_nothing_ends_shows_the_epochs(monkeypatch, capsys, running, words):
    shown = progress.Progress()
    for now, epochs in [(0, 0), (10, 1), (40, 4), (50, 5)]:
        monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda now=now: now))
        results, tasks = packs(0, running, epochs, wanted=running)
        shown.update(results, None, tasks)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"[0/{running} trials, about 60 s of search left] {words}")


def test_audits_and_fresh_seeds_are_counted_to_their_end(tmp_path, in_process, capsys):
    with brief_attackers():
        fairfront.run(small.write_spec(tmp_path, trials=1, confirm_seeds=2, concurrency=1))
    counts = re.findall(r"(\d)/(\d) checks(, about .* left)?\] Finished the", capsys.readouterr().err)
    assert [(done, total) for done, total, _ in counts] == [(str(done), "4") for done in range(1, 5)]
    assert [bool(left) for *_, left in counts] == [False, True, True, False]
