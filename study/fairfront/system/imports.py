"""Makes the large imports of fairfront's own processes cheaper. Not for use in a caller's program."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_objects() -> Iterator[None]:
    """Spares the garbage collector what the block makes. Scanning modules is a fifth of an import's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
