from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from fairfront.execution.environment import ray_environment
from tests.study import small


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A finished study of 12 trials, run one task at a time with no interruption. Do not change it."""
    record = small.create(tmp_path_factory.mktemp("finished"), trials=12, confirm_seeds=1)
    small.work_through(record.folder)
    return record.folder


@pytest.fixture
def ray_sandbox():
    """The environment in which a test's own Ray stays on loopback."""
    with TemporaryDirectory(prefix="ff-", dir="/tmp") as scratch:
        yield ray_environment(Path(scratch), local=True) | {"RAY_TMPDIR": scratch}
