"""The text encoders on CUDA against the CPU. Those of Hugging Face skip without transformers."""

import numpy as np
import pytest
import torch

from fairfront_train.datasets.text import transformer
from fairfront_train.datasets.text.frozen import cached_vectors
from fairfront_train.datasets.text.model_files import find_model
from fairfront_train.datasets.text.pretrained import load_model
from fairfront_train.models.storage import load_network, network_bytes
from tests.support.datasets import finish, reloaded, start
from tests.support.text_models import SMALL, pretrained_from, save_tiny_model, token_dataset

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

# The devices draw different random numbers.
REPEATABLE = SMALL | {"dropout": 0.0, "batch_size": 50, "lr": 0.005, "pretrained_lr": 1e-3}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    pytest.importorskip("transformers")
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(params=["lstm", "fine-tuned"])
def data(request):
    pretrained = None if request.param == "lstm" else pretrained_from(request.getfixturevalue("tiny"))
    return token_dataset(table_columns=2, pretrained=pretrained)


def assert_same_losses(found, expected):
    for name in ("task_loss", "adversary_loss", "dev_loss"):
        assert found.curves[name] == pytest.approx(expected.curves[name], abs=0.01), name


@pytest.mark.parametrize(
    "changes", [{"normalization": "batch"}, {"optimizer": "momentum", "schedule": "joint", "layers": 0}]
)
def test_training_follows_the_cpu(data, changes):
    cpu, cuda = (finish(start(data, REPEATABLE | changes, device=device)) for device in ("cpu", "cuda"))
    assert cuda.network().device.type == "cuda"
    assert_same_losses(cuda, cpu)


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_resumes_on_the_other_device(data, first, second):
    begun, resumed = start(data, REPEATABLE, device=first), start(data, REPEATABLE, device=second)
    begun.run_epoch()
    resumed.load_state_dict(reloaded(begun.state_dict()))
    assert_same_losses(finish(resumed), finish(begun))


@pytest.mark.parametrize("changes", [{"precision": "bf16", "input_dropout": 0.2}, {"rounding": 0.1}])
def test_a_stored_network_gives_the_same_results_on_both_devices(data, changes):
    stored = network_bytes(finish(start(data, SMALL | changes, device="cuda")).network())
    cpu, cuda = (load_network(stored, device).infer(data.dev.features) for device in ("cpu", "cuda"))
    for expected, found in zip(cpu, cuda, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_recomputing_activations_changes_nothing(tiny, monkeypatch):
    data = token_dataset(pretrained=pretrained_from(tiny))
    kept = finish(start(data, REPEATABLE, device="cuda"))
    monkeypatch.setitem(transformer._KEPT_ACTIVATIONS, "cuda", 0)
    assert_same_losses(finish(start(data, REPEATABLE, device="cuda")), kept)


def test_frozen_vectors_are_computed_on_the_gpu(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRFRONT_CACHE", str(tmp_path))
    model, devices = load_model(files := find_model(str(tiny)), 20), set()
    model.module.register_forward_hook(lambda module, *_: devices.add(module.device.type))
    ids, _ = model.token_ids(texts := ["a very fine day", "", "so dull"])
    found, _ = cached_vectors(model, texts, ids)
    assert devices == {"cuda"} and model.module.device.type == "cpu"
    with torch.no_grad():
        expected = transformer.text_vectors(transformer.load_transformer(files), torch.tensor(ids), ["mean"])
    np.testing.assert_allclose(found, expected, atol=1e-4)
