import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence

from fairfront_train.models.encoders import text
from fairfront_train.models.storage import load_network, network_bytes
from fairfront_train.settings import TrainSettings
from fairfront_train.training.batches import BatchSampler, supervision_of
from tests.support.datasets import finish, reloaded, start
from tests.support.text_models import SMALL, token_dataset

DATA, MIXED = token_dataset(), token_dataset(table_columns=3)
NOISY = SMALL | {"input_dropout": 0.2, "dropout": 0.2, "normalization": "batch", "lambda_mmd": 0.5}
CPU = torch.device("cpu")


def padded_states(encoder, ids):
    """Dense embeddings and torch's LSTM over the padded batch."""
    lengths = (ids > 0).sum(1)
    states, _ = encoder.rnn(
        functional.embedding((ids - 1).clamp_min(0), encoder.embedding.weight).transpose(0, 1)
    )
    return states[lengths - 1, torch.arange(len(ids))] * (lengths > 0)[:, None]


def packed_states(encoder, ids):
    lengths = (ids > 0).sum(1)
    embedded = functional.embedding((ids - 1).clamp_min(0), encoder.embedding.weight)
    packed = pack_padded_sequence(embedded, lengths.clamp_min(1), batch_first=True, enforce_sorted=False)
    return encoder.rnn(packed)[1][0][0] * (lengths > 0)[:, None]


@pytest.mark.parametrize("bucket_values", [1, 300, 2**20])
@pytest.mark.parametrize("plain", [padded_states, packed_states])
def test_states_and_gradients_are_those_of_torchs_lstm(plain, bucket_values, monkeypatch):
    monkeypatch.setattr(text, "_BUCKET_VALUES", bucket_values)
    encoder = finish(start(DATA, SMALL | {"layers": 0, "epochs": 1})).network().encoder.double()
    ids = torch.tensor(DATA.train.features[:80]).long()
    assert not ids.any(1).all()
    ours, theirs = encoder(ids.double()), plain(encoder, ids)
    torch.testing.assert_close(ours, theirs)
    pull, parameters = torch.randn(ours.shape, generator=torch.Generator()), list(encoder.parameters())
    found, expected = (torch.autograd.grad((h * pull).sum(), parameters) for h in (ours, theirs))
    assert found[0].is_sparse and len(found) == 5
    torch.testing.assert_close([gradient.to_dense() for gradient in found], list(expected))


@pytest.mark.parametrize("ids", [[[0, 0]], [[3, 0], [0, 0]], [[3, 0], [4, 0]]])
def test_a_batch_of_empty_or_one_word_texts_has_states_and_gradients(ids):
    encoder = start(DATA, SMALL | {"layers": 0}).network().encoder
    ids = functional.pad(torch.tensor(ids), (0, 10))
    h = encoder(ids.float())
    torch.testing.assert_close(h, padded_states(encoder, ids))
    assert all(g.to_dense().isfinite().all() for g in torch.autograd.grad(h.sum(), [*encoder.parameters()]))


@pytest.mark.parametrize(
    ("data", "layers", "state", "width"),
    [(DATA, 0, 4, 4), (DATA, 2, 8, 4), (MIXED, 0, 8, 11), (MIXED, 1, 8, 4)],
)
def test_the_widths_of_the_state_and_of_h(data, layers, state, width):
    network = start(data, SMALL | {"layers": layers}).network()
    assert network.encoder.rnn.hidden_size == state
    assert network.infer(data.dev.features)[0].shape == (100, width)


@pytest.mark.parametrize(
    "changes", [{}, {"optimizer": "momentum", "schedule": "joint", "layers": 0, "width": 8}]
)
def test_it_learns_the_label(changes):
    settings = SMALL | {"lambda_adv": 0.1, "batch_size": 32, "epochs": 12, "activation": "tanh"} | changes
    assert finish(start(DATA, settings)).curves["dev_accuracy"][-1] > 0.9


def test_a_resumed_run_is_identical_and_leaves_torchs_own_generator_alone():
    before = torch.get_rng_state()
    begun, resumed = start(MIXED, NOISY), start(MIXED, NOISY)
    begun.run_epoch()
    resumed.load_state_dict(reloaded(begun.state_dict()))
    assert network_bytes(finish(resumed).network()) == network_bytes(finish(begun).network())
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    "changes", [{}, {"rounding": 0.5, "eraser": "leace"}, {"precision": "bf16", "schedule": "nested"}]
)
def test_a_stored_network_gives_each_row_its_own_result(changes):
    network = finish(start(MIXED, NOISY | {"adversary_epochs": 2} | changes)).network()
    h, loaded = network.infer(MIXED.dev.features)[0], load_network(network_bytes(network))
    np.testing.assert_array_equal(loaded.infer(MIXED.dev.features)[0], h)
    alone = [loaded.infer(MIXED.dev.features[[row]])[0][0] for row in range(5)]
    np.testing.assert_allclose(alone, h[:5], atol=1e-4)
    assert loaded.infer(MIXED.dev.features[:0])[0].shape == (0, 4)


def test_batches_are_random_samples_whatever_the_lengths():
    data = token_dataset(2000)
    sampler = BatchSampler(2000, TrainSettings(min_epoch_steps=20), data.text)
    batches = list(sampler.batches([torch.Generator()], [supervision_of(data.train, "none")], CPU))
    assert [batch.labels.shape for batch in batches] == [(1, 100)] * 20
    lengths = (data.train.features > 0).sum(1)
    assert np.std([lengths[batch.features[0]].mean() for batch in batches]) < 1.5 * lengths.std() / 10
