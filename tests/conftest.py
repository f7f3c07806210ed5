import os
from pathlib import Path

import pytest

# Set before any test imports MLflow, which otherwise reports usage.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


@pytest.fixture(scope="session")
def public_data():
    """The folder of real public data sets that FAIRFRONT_TEST_DATA names. Tests that need it skip without."""
    folder = os.environ.get("FAIRFRONT_TEST_DATA", "")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FAIRFRONT_TEST_DATA names no folder")
    return Path(folder)
