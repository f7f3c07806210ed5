"""How data and tasks reach Ray's workers."""

import json
import pickle
import re
import subprocess
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import Pipe

import numpy as np
import pytest

from fairfront import InputError
from fairfront.execution.study_data import StudyData
from fairfront.execution.tune.transfer import receive_large, send_large
from fairfront.spec.schema import validate
from fairfront.store import definition
from fairfront.system.processes import end_session
from tests.support import small
from tests.support.processes import PATIENCE


def test_idle_workers_are_kept_and_their_death_costs_a_task_no_retry(ray_sandbox):
    command = [sys.executable, "-m", "tests.support.scripted", ray_sandbox["RAY_TMPDIR"]]
    options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, env=ray_sandbox, **options) as process:
        try:
            output = process.communicate(timeout=PATIENCE)[0]
        finally:
            end_session(process.pid)
    result = json.loads(re.search(r"RESULT (.*)", output)[1])
    assert isinstance(result, list), result
    first, second, (last,) = result
    assert len(set(first)) == 2 and second == first and last not in first


def test_arrays_cross_the_pipe_whole_and_are_copied_only_by_the_receiver():
    matrix = np.random.default_rng(0).random((4000, 250))
    value = {"rows": matrix, "columns": matrix[:9].T, "strided": matrix[:9, ::2], "none": matrix[:0]}
    ours, theirs = Pipe()
    tracemalloc.start()
    with ours, theirs, ThreadPoolExecutor() as pool:
        pool.submit(send_large, ours, value)
        received = receive_large(theirs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_equal(received, value)
    assert peak < 2.5 * matrix.nbytes


def test_the_driver_lets_go_of_the_data_and_reads_the_same_for_a_second_ray(tmp_path):
    record = small.create(tmp_path)
    spec = validate(definition.stored_spec(record))
    data = StudyData(spec)
    first = data.hand_over(record, spec)
    contents, features = pickle.dumps(first), weakref.ref(first.train.features)
    del first
    assert features() is None
    assert pickle.dumps(data.hand_over(record, spec)) == contents
    small.table(seed=1).to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(InputError, match="other data"):
        data.hand_over(record, spec)
