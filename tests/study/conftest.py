import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from filelock import FileLock

from fairfront.execution.tune.environment import ray_environment
from tests.support import small


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A finished study of 12 trials, run one task at a time with no interruption. Do not change it."""
    base = tmp_path_factory.getbasetemp()
    # Under xdist, whichever process asks first runs it for all.
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "finished"
    with FileLock(shared.with_suffix(".lock")):
        if not (shared / "whole").exists():
            shutil.rmtree(shared, ignore_errors=True)
            small.work_through(small.create(shared, trials=12, confirm_seeds=1).folder)
            (shared / "whole").touch()
    return shared / "out"


@pytest.fixture
def ray_sandbox():
    """The environment in which a test's own Ray stays on loopback."""
    with TemporaryDirectory(prefix="ff-", dir="/tmp") as scratch:
        yield ray_environment(Path(scratch), local=True) | {"RAY_TMPDIR": scratch}
