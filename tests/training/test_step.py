import pytest
import torch
from torch.testing import assert_close

from fairfront_train import optimizer
from fairfront_train.batches import Rows, load_rows
from fairfront_train.network import Architecture, Network
from fairfront_train.settings import TrainSettings
from fairfront_train.step import Stepper
from tests.training.plain import PlainModel
from tests.training.synthetic import EVERYTHING, SMALL, make_dataset

PLAIN = SMALL | {"dropout": 0.0, "input_dropout": 0.0, "lr_decay": "none", "lambda_adv": 0.8}


def prepare(changes, device="cpu"):
    settings = TrainSettings(**changes)
    train = make_dataset(60, classes=3, groups=4, unknown=0.1).train
    architecture = Architecture.from_settings(settings, inputs=train.features.shape[1], classes=3, groups=4)
    network = Network(architecture, torch.Generator().manual_seed(0)).to(device)
    batch = Rows(*(column.to(device) for column in load_rows(train, settings.reweight, torch.device("cpu"))))
    return settings, network, Stepper(network, settings, groups=4), batch


@pytest.fixture
def gradients(monkeypatch):
    """The latest gradient that the optimiser was given for each parameter."""
    seen, adamw = {}, optimizer.adamw

    def watched(parameters, given, *args, **kwargs):
        seen.update(zip(parameters, given, strict=True))
        adamw(parameters, given, *args, **kwargs)

    monkeypatch.setattr(optimizer, "adamw", watched)
    return seen


@pytest.mark.parametrize(
    "changes",
    [
        {"k": 1},
        {"k": 3, "lambda_diff": 2.0},
        {"k": 3, "lambda_diff": 0.01, "difference_form": "printed"},
        {"k": 2, "lambda_diff": 1.0, "adversary_sees_label": True, "adversary_steps": 2},
        {"k": 2, "lambda_diff": 1.0, "reweight": "balance", "weight_decay": 0.5},
        {"k": 1, "normalization": "batch"},
    ],
    ids=str,
)
def test_steps_equal_a_plain_loop_with_a_gradient_reversal(changes, gradients):
    settings, network, stepper, batch = prepare(PLAIN | changes)
    plain = PlainModel(network, settings)
    for _ in range(3):
        assert_close(stepper.step(batch, 0.0, torch.Generator()), plain.step(batch), rtol=1e-4, atol=1e-6)
        found = [gradients[parameter] for parameter in network.parameters()]
        assert_close(found, plain.stacked(lambda parameter: parameter.grad), rtol=1e-3, atol=1e-6)
    # Batch normalisation cancels the biases before it, and Adam magnifies their gradients' rounding errors.
    if settings.normalization == "none":
        assert_close(list(network.parameters()), plain.stacked(torch.detach), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("form", ["normalized", "printed"])
def test_the_difference_loss_trains_the_adversaries_and_never_the_encoder(form, gradients):
    found = []
    for lambda_diff in (0.0, 1000.0):
        changes = {"k": 3, "lambda_diff": lambda_diff, "difference_form": form}
        _, network, stepper, batch = prepare(PLAIN | changes)
        # With no learning, the encoder meets the same adversaries both times.
        descend = stepper.optimizers["adversaries"].descend
        stepper.optimizers["adversaries"].descend = lambda loss, lr, descend=descend: descend(loss, 0.0)
        stepper.step(batch, 0.0, torch.Generator())
        found.append(
            [[gradients[p] for p in part.parameters()] for part in (network.encoder, network.adversaries)]
        )
    (encoder, adversaries), (encoder_with, adversaries_with) = found
    assert_close(encoder, encoder_with, rtol=0, atol=0)
    assert not torch.allclose(adversaries[0], adversaries_with[0], atol=0.01)


def test_warmup_scales_both_penalties(gradients):
    found = []
    for changes in (
        {"lambda_adv": 4.0, "lambda_mmd": 8.0, "warmup": 0.4},
        {"lambda_adv": 1.0, "lambda_mmd": 2.0},
    ):
        _, network, stepper, batch = prepare(PLAIN | changes)
        stepper.step(batch, 0.1, torch.Generator().manual_seed(0))
        found.append([gradients[parameter] for parameter in network.encoder.parameters()])
    assert_close(*found)


@pytest.mark.parametrize(
    "changes", [{}, {"normalization": "batch", "difference_form": "printed"}, {"k": 0}], ids=str
)
def test_a_step_needs_no_value_from_the_device_and_no_tensor_from_the_host(changes):
    _, _, stepper, batch = prepare(EVERYTHING | changes, "meta")
    losses = stepper.step(batch.take(torch.arange(50, device="meta")), 0.5, torch.Generator())
    assert {loss.device.type for loss in losses.values()} == {"meta"}
    with pytest.raises(RuntimeError):
        losses["task_loss"].item()
