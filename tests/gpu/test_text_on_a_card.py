"""The text encoders on a card against the CPU. Those of Hugging Face skip without transformers."""

import numpy as np
import pytest
import torch

from fairfront_train.datasets.text import frozen, transformer
from fairfront_train.datasets.text.frozen import cached_vectors
from fairfront_train.datasets.text.model_files import find_model
from fairfront_train.datasets.text.pretrained import load_model
from fairfront_train.models.storage import load_network, network_bytes
from tests.gpu.card import CARD, counted, needs_counts
from tests.support.datasets import finish, first_step, reloaded, start
from tests.support.text_models import SMALL, pretrained_from, save_tiny_model, token_dataset

# The devices draw different random numbers.
REPEATABLE = SMALL | {"dropout": 0.0, "batch_size": 50, "lr": 0.005, "pretrained_lr": 1e-3}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    pytest.importorskip("transformers")
    return save_tiny_model(tmp_path_factory.mktemp("tiny"), dropout=0.0)


@pytest.fixture(params=["lstm", "fine-tuned", "lora"])
def data(request):
    pretrained = (
        None
        if request.param == "lstm"
        else pretrained_from(request.getfixturevalue("tiny"), lora=request.param == "lora")
    )
    return token_dataset(table_columns=2, pretrained=pretrained)


def assert_same_losses(found, expected):
    for name in ("task_loss", "adversary_loss", "dev_loss"):
        assert found.curves[name] == pytest.approx(expected.curves[name], abs=0.01), name


@pytest.mark.parametrize(
    "changes", [{"normalization": "batch"}, {"optimizer": "momentum", "schedule": "joint", "layers": 0}]
)
def test_training_follows_the_cpu(data, changes):
    cpu, card = (finish(start(data, REPEATABLE | changes, device=device)) for device in ("cpu", CARD))
    assert card.network().device.type == CARD
    assert_same_losses(card, cpu)


@pytest.mark.parametrize(("first", "second"), [(CARD, "cpu"), ("cpu", CARD)])
def test_a_checkpoint_resumes_on_the_other_device(data, first, second):
    begun, resumed = start(data, REPEATABLE, device=first), start(data, REPEATABLE, device=second)
    begun.run_epoch()
    resumed.load_state_dict(reloaded(begun.state_dict()))
    assert_same_losses(finish(resumed), finish(begun))


@pytest.mark.parametrize("changes", [{"precision": "bf16", "input_dropout": 0.2}, {"rounding": 0.1}])
def test_a_stored_network_gives_the_same_results_on_both_devices(data, changes):
    stored = network_bytes(finish(start(data, SMALL | changes, device=CARD)).network())
    cpu, card = (
        load_network(stored, device).load_pretrained(data.text, is_new=False).infer(data.dev.features)
        for device in ("cpu", CARD)
    )
    for expected, found in zip(cpu, card, strict=True):
        # A card runs a Hugging Face model in bf16, and that may tip a value's rounding.
        is_near = abs(found - expected) < (1e-4 if data.text.pretrained is None else 0.02)
        assert is_near.mean() >= (0.95 if data.text.pretrained and "rounding" in changes else 1)


@needs_counts
def test_a_step_of_text_uploads_once_and_a_pretrained_model_runs_in_bf16(data):
    stepper, batch, _ = first_step([start(data, SMALL, device=CARD)])
    with counted() as counts, torch.no_grad():
        stepper.network.encode(stepper.train_inputs.of(batch.features))
    assert counts["uploads"] == counts["downloads"] == 1
    assert bool(counts["bf16"]) == (data.text.pretrained is not None)


def test_recomputing_activations_changes_nothing(tiny, monkeypatch):
    data = token_dataset(pretrained=pretrained_from(tiny))
    kept = finish(start(data, REPEATABLE, device=CARD))
    monkeypatch.setitem(transformer._KEPT_ACTIVATIONS, "cuda", 0)
    assert_same_losses(finish(start(data, REPEATABLE, device=CARD)), kept)


def test_frozen_vectors_are_computed_on_the_gpu(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRFRONT_CACHE", str(tmp_path))
    monkeypatch.setattr(frozen, "default_device", lambda: CARD)
    model, devices = load_model(files := find_model(str(tiny)), 20), set()
    model.module.register_forward_hook(lambda module, *_: devices.add(module.device.type))
    ids, _ = model.token_ids(texts := ["a very fine day", "", "so dull"])
    found, _ = cached_vectors(model, texts, ids)
    assert devices == {CARD} and model.module.device.type == "cpu"
    with torch.no_grad():
        expected = transformer.text_vectors(transformer.load_transformer(files), torch.tensor(ids), ["mean"])
    np.testing.assert_allclose(found, expected, atol=1e-4)
