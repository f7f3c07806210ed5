"""Progress says that work failed, why, and how to retry it."""

from unittest.mock import patch

import pytest

import fairfront
from fairfront import StudyError
from fairfront.execution.task_runner import TaskRunner
from fairfront.system.commands import JOB_CONFIG, resume_command
from tests.support import small
from tests.support.attackers import brief_attackers


def failing(fails):
    do = TaskRunner.do

    def failed_or_done(work, tasks):
        if any(map(fails, tasks)):
            raise MemoryError("Unable to allocate 9 GiB")
        return do(work, tasks)

    return patch.object(TaskRunner, "do", failed_or_done)


def test_a_failed_audit_or_trial_is_not_called_finished(tmp_path, in_process, capsys):
    spec = small.write_spec(tmp_path, trials=2)
    with brief_attackers(), failing(lambda task: task.kind != "search" or task.number == 1):
        fairfront.run(spec)
    shown, retry = capsys.readouterr().err, f"To retry it: fairfront resume {tmp_path / 'out'} --retry-failed"
    assert f"The audit of trial 0 failed: MemoryError: Unable to allocate 9 GiB. {retry}" in shown
    assert next(line for line in shown.splitlines() if "Trial 1" in line).endswith(retry)
    assert "Finished" not in shown


def test_a_study_in_which_every_trial_failed_names_the_command_that_retries(tmp_path, in_process):
    with failing(lambda _: True), pytest.raises(StudyError, match="Every trial so far has failed") as stopped:
        fairfront.run(small.write_spec(tmp_path, trials=2), quiet=True)
    assert str(stopped.value).endswith(f"To go on: fairfront resume {tmp_path / 'out'} --retry-failed")


def test_a_submitted_study_is_retried_by_submitting_it(monkeypatch):
    monkeypatch.setenv(JOB_CONFIG, "{}")
    assert resume_command("x", retry_failed=True) == "submit the job again with --retry-failed"
