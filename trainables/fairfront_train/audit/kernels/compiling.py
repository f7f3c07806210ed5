"""Compiles a kernel when its module is imported, for the types that its annotations name."""

import zlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_type_hints

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name
from numba import types
from numpy.typing import NDArray

Vector = Annotated[NDArray[np.float32], types.Array(types.float32, 1, "C")]
Matrix = Annotated[NDArray[np.float32], types.Array(types.float32, 2, "A")]
Matrices = Annotated[NDArray[np.float32], types.Array(types.float32, 3, "A")]
Table = Annotated[NDArray[np.float32], types.Array(types.float32, 2, "C", readonly=True)]
Rows = Annotated[NDArray[np.float32], types.Array(types.float32, 2, "C")]
Doubles = Annotated[NDArray[np.float64], types.Array(types.float64, 2, "C")]
Indexes = Annotated[NDArray[np.int64], types.Array(types.int64, 1, "A", readonly=True)]
IndexMatrix = Annotated[NDArray[np.int64], types.Array(types.int64, 2, "A", readonly=True)]
Places = Annotated[NDArray[np.int64], types.Array(types.int64, 2, "C")]
Slots = Annotated[NDArray[np.int32], types.Array(types.int32, 1, "C")]
Bytes = Annotated[NDArray[np.uint8], types.Array(types.uint8, 2, "C")]

_SCALARS = {int: types.int64, float: types.float32, bool: types.boolean}
_jit = partial(numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)


def _checksum(paths: Iterable[Path], more: bytes = b"") -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(paths)) + more)


# Numba would notice a change only in a kernel's own file, and not in those of the kernels that it calls.
# And unlike CPUs that compile at once on a shared disk would write to the same file.
_VERSION = _checksum(Path(__file__).parent.glob("*.py"), get_host_cpu_name().encode())

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """A `float` argument is a float32. No index is checked, so the caller answers for the sizes."""
    hints = get_type_hints(function, include_extras=True)
    signature = tuple(
        _SCALARS.get(hint) or hint.__metadata__[0] for name, hint in hints.items() if name != "return"
    )
    function.__qualname__ += f"_{_VERSION:x}"
    try:
        return _through_cache(function, signature)
    except (OSError, RuntimeError):
        # No folder can be written to, or the disk is full. Each process then compiles for itself.
        return _compiled(_jit(function), signature)


def _through_cache(function: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    """Numba would run damaged machine code, so its files count only under a seal named by their checksum."""
    dispatcher = _jit(function, cache=True)
    folder, name = Path(dispatcher.stats.cache_path), function.__qualname__

    def files() -> list[Path]:
        return list(folder.glob(f"*.{name}-*.nb[ic]"))

    def seal() -> Path:
        return folder / f"{name}.{_checksum(files()):x}.whole"

    if not seal().exists():
        for path in files():
            path.unlink(missing_ok=True)
    _compiled(dispatcher, signature)
    if dispatcher.stats.cache_misses:
        seal().touch()
    return dispatcher


def _compiled(dispatcher: Any, signature: tuple[Any, ...]) -> Any:
    dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher
