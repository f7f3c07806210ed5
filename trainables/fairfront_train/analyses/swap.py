"""Swaps embeddings between two encoders, to tell whether they or the RNN carry the leakage."""

import copy

from fairfront_train.models.encoders.text import LstmEncoder
from fairfront_train.models.network import Network


def with_embeddings_of(network: Network, donor: Network) -> Network:
    """A copy of the network that reads the donor's embeddings. Both are LSTMs over one vocabulary."""
    mixed = copy.deepcopy(network)
    assert isinstance(mixed.encoder, LstmEncoder) and isinstance(donor.encoder, LstmEncoder)
    mixed.encoder.embedding.load_state_dict(donor.encoder.embedding.state_dict())
    return mixed
