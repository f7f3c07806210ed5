from contextlib import nullcontext

import pytest

from tests.support.attackers import brief_attackers


@pytest.fixture(autouse=True)
def attackers(request):
    """Ray's workers attack at full strength, so a test that compares with them must too."""
    with nullcontext() if request.node.get_closest_marker("ray") else brief_attackers():
        yield
