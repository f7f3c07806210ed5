"""A frozen encoder runs on a cluster's workers. Here their GPU is only declared, so they use their cores."""

import subprocess
import sys

import pytest

from fairfront.spec.data import load_study_data
from fairfront.spec.schema import build_spec
from fairfront_train.datasets.text import frozen
from tests.support import small
from tests.support.processes import PATIENCE
from tests.support.reviews import KEYS, reviews
from tests.support.text_models import save_tiny_model

PROGRAM = """
import os, sys
import numpy as np
import ray
from fairfront.execution.study_data import StudyData
from fairfront.spec.schema import build_spec
from fairfront_train.datasets.text import frozen

frozen._TOKENS_PER_STEP, here, encode = 300, [], frozen.encode_shard
frozen.encode_shard = lambda model, shard, device: here.append(shard) or encode(model, shard, device)
ray.init(address="local", include_dashboard=False, num_cpus=1, num_gpus=1)
found = []
for gpus in (None, 0):
    os.environ["FAIRFRONT_CACHE"] = f"{sys.argv[1]}.{gpus}"
    found.append(StudyData(build_spec(sys.argv[1], {"gpus_per_trial": gpus})).loaded.text.matrix)
    assert len(here) > 4 if gpus == 0 else not here
np.testing.assert_allclose(*found, atol=1e-5)
"""


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRFRONT_CACHE", str(tmp_path / "cache"))
    return small.write_spec(
        tmp_path, reviews(), **KEYS | {"encoder": str(save_tiny_model(tmp_path / "tiny"))}
    )


@pytest.mark.ray
def test_the_workers_give_the_drivers_vectors_in_shards(spec, ray_sandbox):
    options = {"env": ray_sandbox, "capture_output": True, "text": True, "timeout": PATIENCE}
    done = subprocess.run([sys.executable, "-c", PROGRAM, spec], **options)
    assert done.returncode == 0, done.stderr


def test_a_study_that_wants_no_gpu_keeps_its_encoder_off_the_card(spec, monkeypatch):
    monkeypatch.setattr(frozen, "default_device", lambda: pytest.fail("It looked for a card."))
    assert load_study_data(build_spec(spec, {"gpus_per_trial": 0}), quiet=True).text.matrix.any()
