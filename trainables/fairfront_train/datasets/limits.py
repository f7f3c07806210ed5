"""The limits on the size of input, and the checks that enforce them."""

import os
from contextlib import suppress
from pathlib import Path

from fairfront_train.errors import InputError

MAX_ROWS = 50_000_000
MAX_STREAMED_LINES = 200_000_000
"""The limit for TwitterAAE, which is sampled as it is read."""
MAX_COLUMNS = 20_000
MAX_CLASSES = 1_000
MAX_GROUPS = 200
MAX_CELL_CHARACTERS = 1_000_000
MAX_UNPACKED_BYTES = 8 * 2**30
MAX_CATEGORIES = 200
"""A feature's rarer categories share one input."""

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_shape(source: str, rows: int, columns: int) -> None:
    for count, limit, what in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise InputError(
                f"{source} has more than {limit:,} {what}, which is the limit. Use a part of it."
            )


def check_size(source: str, unpacked: int, copies: float) -> None:
    """Refuse data whose reading, which holds about `copies` times its size, would go past a limit."""
    if unpacked > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{source} is larger than {_size(MAX_UNPACKED_BYTES)} unpacked, which is the limit. "
            "Use a part of it."
        )
    check_memory(source, int(unpacked * copies))


def check_memory(what: str, needed: int) -> None:
    if (total := total_memory()) and needed > total:
        raise InputError(
            f"{what} needs about {_size(needed)} of memory, and this machine has {_size(total)}. "
            "Use fewer rows or columns, or a larger machine."
        )


def total_memory() -> int | None:
    """The machine's memory in bytes, or the container's if that is less."""
    sizes = []
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            sizes.append(int(Path(path).read_text()))
    return min(sizes, default=None)


def _size(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.1f} MiB"
