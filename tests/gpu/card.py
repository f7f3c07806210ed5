"""The card that these tests use: a real one if there is one, and else the simulated one."""

from contextlib import contextmanager

import pytest
import torch

IS_REAL = torch.cuda.is_available()
CARD = "cuda" if IS_REAL else "card"
if not IS_REAL:
    from tests.support import card as simulated

needs_counts = pytest.mark.skipif(IS_REAL, reason="only the simulated card counts")


def counted():
    return simulated.counted()


@contextmanager
def without_the_host():
    """Fails if the block waits for the card, or copies to it or from it."""
    if IS_REAL:
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")
    else:
        with counted() as counts:
            yield
        assert counts["launches"] and counts["waits"] == counts["uploads"] == counts["downloads"] == 0, counts
