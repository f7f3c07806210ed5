import json

import numpy as np
import pytest
import safetensors.numpy

from fairfront_train.errors import InputError
from fairfront_train.models.storage import load_network, network_bytes
from tests.support.datasets import EVERYTHING, SMALL, finish, make_dataset, start

DATA = make_dataset(classes=3, groups=3)
FEATURES = DATA.dev.features
KINDS = [SMALL | {"k": 0, "layers": 1}, SMALL | {"normalization": "batch", "activation": "tanh"}, EVERYTHING]


@pytest.fixture(scope="module", params=KINDS, ids=["standard", "normalised", "everything"])
def network(request):
    return finish(start(DATA, request.param)).network()


def test_the_head_reads_exactly_the_h_that_is_given_out(network):
    h, logits = network.infer(FEATURES)
    weight, bias = (parameter[0].detach().numpy() for parameter in network.head.parameters())
    assert h.dtype == logits.dtype == np.float32
    assert logits == pytest.approx(h @ weight.T + bias.T, abs=1e-4)


def test_a_row_does_not_depend_on_its_batch(network):
    whole = network.infer(np.tile(FEATURES, (6, 1)))[0][-len(FEATURES) :]
    alone = np.vstack([network.infer(row[None])[0] for row in FEATURES[:20]])
    assert alone == pytest.approx(whole[:20], abs=1e-5)


def test_no_rows_give_empty_results(network):
    assert [result.shape for result in network.infer(FEATURES[:0])] == [(0, 8), (0, 3)]


def test_a_stored_network_gives_the_same_bits(network):
    loaded = load_network(network_bytes(network))
    np.testing.assert_equal(loaded.infer(FEATURES), network.infer(FEATURES))
    h = network.infer(FEATURES)[0]
    guesses = loaded.adversary_predictions(h, DATA.dev.labels)
    np.testing.assert_equal(guesses, network.adversary_predictions(h, DATA.dev.labels))
    assert (guesses is None) == (network.adversaries is None)


def test_the_h_given_out_is_the_rounded_one():
    network = finish(start(DATA, SMALL | {"normalization": "whiten", "rounding": 0.5})).network()
    h = network.infer(FEATURES)[0]
    assert (h % 0.5 == 0).all() and h.std(0) == pytest.approx(np.ones(8), abs=0.25)


def format_1(version=1, **changes):
    """A file written out by hand, so that no change to the writer can hide a change to the format."""
    encoder = {"kind": "mlp", "sizes": [2, 2, 1], "activation": "relu", "activate_output": False}
    architecture = {
        "encoder": encoder | {"dropout": 0.5, "input_dropout": 0.5},
        "width": 1,
        "normalized": True,
        "rounding": 0.5,
        "erased": True,
        "classes": 2,
        "adversaries": {"k": 1, "hidden": [1], "activation": "leaky_relu", "groups": 2, "label_inputs": 2},
    }
    tensors = {
        "encoder.layers.0.weight": np.float32([[1, 0], [0, 1]]),
        "encoder.layers.0.bias": np.float32([0, 1]),
        "encoder.layers.1.weight": np.float32([[1, -1]]),
        "encoder.layers.1.bias": np.float32([0]),
        "normalizer.matrix": np.float64([[2]]),
        "normalizer.offset": np.float64([0.1]),
        "eraser.matrix": np.float64([[3]]),
        "eraser.offset": np.float64([0.25]),
        "head.weight": np.float32([[1], [-1]]),
        "head.bias": np.float32([0, 1]),
        "adversaries.weights.0": np.float32([[[1, 0, 100]]]),
        "adversaries.biases.0": np.float32([[[0]]]),
        "adversaries.weights.1": np.float32([[[0], [1]]]),
        "adversaries.biases.1": np.float32([[[0], [0]]]),
    }
    description = {"format": version, "architecture": architecture | changes}
    return safetensors.numpy.save(tensors, {"fairfront": json.dumps(description)})


def test_format_1_keeps_its_meaning():
    network = load_network(format_1())
    h, logits = network.infer(np.float32([[1, -5], [-1, 1], [-1, 1]]))
    assert h.tolist() == [[6.25], [-11.75], [-11.75]]
    assert logits[0].tolist() == [6.25, -5.25]
    assert network.adversary_predictions(h, np.array([0, 0, 1])).tolist() == [[1, 0, 1]]


def test_a_newer_format_is_refused():
    with pytest.raises(InputError, match=r"format 9.*Upgrade"):
        load_network(format_1(version=9))


@pytest.mark.parametrize(
    "data",
    [
        b"",
        format_1()[:-5],
        format_1(width=10**6),
        format_1(classes="two"),
        format_1(erased=False),
        safetensors.numpy.save({"other": np.zeros(1)}),
    ],
    ids=["empty", "cut", "wrong size", "wrong type", "stray weights", "foreign"],
)
def test_a_damaged_file_gets_a_clear_error(data):
    with pytest.raises(InputError, match="damaged"):
        load_network(data)
