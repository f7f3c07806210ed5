"""What every registered normalisation and eraser must do, whichever file added it."""

import numpy as np
import pytest
import torch

from fairfront_train.methods.base import CHOICES, NORMALIZATIONS
from fairfront_train.models.storage import load_network, network_bytes
from tests.support.datasets import SMALL, finish, make_dataset, start

DATA = make_dataset(classes=3, groups=3, unknown=0.1)
EVERY = [{setting: name} for setting, registry in CHOICES.items() for name in registry]


@pytest.mark.parametrize("chosen", EVERY, ids=str)
def test_a_stored_model_gives_each_row_the_same_h_in_any_batch(chosen):
    network, rows = finish(start(DATA, SMALL | {"inlp_iterations": 1} | chosen)).network(), DATA.dev.features
    h, loaded = network.outputs(rows).h, load_network(network_bytes(network))
    assert h.shape == (len(rows), SMALL["width"]) and h.dtype == np.float32 and h.std() > 0
    np.testing.assert_array_equal(loaded.outputs(rows).h, h)
    np.testing.assert_allclose([loaded.outputs(row[None]).h[0] for row in rows[:5]], h[:5], atol=1e-4)


@pytest.mark.parametrize("name", [name for name, method in NORMALIZATIONS.items() if method.packs])
def test_a_normalisation_that_packs_ignores_padding_and_companions(name):
    method, h = NORMALIZATIONS[name](), torch.randn(2, 5, 64, generator=torch.Generator().manual_seed(0))
    h[0, :2] = 0
    packed, own = method.apply(h, method.statistics(h)), h[:1, 2:]
    assert not packed[0, :2].any()
    torch.testing.assert_close(packed[:1, 2:], method.apply(own, method.statistics(own)))
