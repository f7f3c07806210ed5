from unittest.mock import patch

import pytest

from fairfront_train.targets.classes.metrics import METRICS


@pytest.fixture(scope="module", autouse=True)
def metrics_of_this_module():
    """A study's own metrics stay declared for as long as the process lives."""
    with patch.dict(METRICS):
        yield
