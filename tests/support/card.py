"""A second torch device, "card", that computes on the CPU, refuses what CUDA refuses, and counts.

Importing this cannot be undone, so tests/gpu runs in a process of its own. The card's tensors belong to
torch's PrivateUse1 backend, over host memory that DLPack relabels. It has none of CUDA's rounding, memory
limit, streams, cuDNN or default generator.
"""

import ctypes
from collections import Counter
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

_HOST, _CARD = 1, 12  # DLPack's kDLCPU and kDLExtDev.
_WAITS = "_local_scalar_dense nonzero masked_select equal bincount repeat_interleave _coalesce _unique2"
_WAITS = {*_WAITS.split(), "unique_dim", "unique_consecutive", "_linalg_eigh", "_linalg_svd"}
_NO_DATA = "set_ is_set_to _sparse_coo_tensor_with_dims_and_tensors _nnz _coalesced_ is_coalesced"
_NO_DATA = {*_NO_DATA.split(), "sparse_dim", "dense_dim"}
_TAKES_HOST_INDEXES = {"index", "_index_put_impl_"}
_AUTOCAST = {
    torch.bfloat16: "linear mm addmm bmm baddbmm matmul scaled_dot_product_attention conv1d conv2d",
    torch.float32: "pow.Tensor_Scalar exp log rsqrt reciprocal layer_norm cumsum softmax.int",
}

_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_counts, _generators, _recording = Counter(), set(), []


@contextmanager
def counted():
    """Gives the block's `launches`, `waits`, `uploads`, `downloads` and `uploaded bytes`, as it ends."""
    before, found = _counts.copy(), Counter()
    yield found
    found.update(_counts - before)


def _relabelled(tensor, kind):
    """The same memory, on the other device."""
    if tensor.is_sparse:
        parts = (_relabelled(part, kind) for part in (tensor._indices(), tensor._values()))
        return torch.sparse_coo_tensor(
            *parts, tensor.shape, is_coalesced=tensor.is_coalesced(), check_invariants=False
        )
    capsule = torch._C._to_dlpack(tensor)
    ctypes.c_int32.from_address(_pointer(capsule, b"dltensor") + 8).value = kind
    return torch._C._from_dlpack(capsule)


class _Graph:
    """Repeats the recorded operations on the same memory, and none of the Python around them."""

    def __init__(self):
        self.operations, self.is_ahead = [], True

    def replay(self):
        _counts["launches"] += 1
        # Unlike CUDA's, this recording has computed its step already.
        for call, outputs in [] if self.is_ahead else self.operations:
            found = call()
            for place, value in zip(*map(_listed, (outputs, found)), strict=True):
                if isinstance(place, Tensor):
                    place.copy_(value)
        self.is_ahead = False


def _listed(value):
    return value if isinstance(value, list | tuple) else [value]


def _record(call, outputs):
    for graph in _recording:
        graph.operations.append((call, outputs))


@contextmanager
def _capture(graph, **_):
    _recording.append(graph)
    try:
        with counted() as counts:
            yield
    finally:
        _recording.clear()
    if counts["waits"] or counts["uploads"] or counts["downloads"]:
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing")


def _copy(source, target, non_blocking=False):
    _counts["uploads" if source.is_cpu else "downloads" if target.is_cpu else "launches"] += 1
    _counts["uploaded bytes"] += source.nbytes * source.is_cpu
    into, what = (own if own.is_cpu else _relabelled(own, _HOST) for own in (target, source))
    into.copy_(what)
    _record(partial(into.copy_, what), into)
    return target


def _run(op, *arguments, **keywords):
    name, pairs = op._opname, {}
    if name == "_copy_from":
        return _copy(*arguments)
    if op.is_view or name in _NO_DATA:
        is_sparse = "sparse" in name or getattr(arguments[0], "is_sparse", False)
        return op._op_dk(DispatchKey.SparseCPU if is_sparse else DispatchKey.CPU, *arguments, **keywords)

    def down(value):
        if isinstance(value, list | tuple):
            return [down(part) for part in value]
        if isinstance(value, torch._C.Generator) and value._cdata not in _generators:
            raise RuntimeError(f"{op}: expected a 'card' device type for generator but found 'cpu'")
        if not isinstance(value, Tensor):
            return torch.device("cpu") if isinstance(value, torch.device) else value
        if value.is_cpu:
            if value.dim() and (name not in _TAKES_HOST_INDEXES or value.is_floating_point()):
                raise RuntimeError(f"{op}: expected all tensors to be on the same device, found card and cpu")
            _counts["uploads"] += value.dim() > 0
            return value
        # An empty `out` must be able to grow.
        host = _relabelled(value, _HOST) if value.numel() else torch.empty(value.shape, dtype=value.dtype)
        pairs[id(host)] = host, value
        return host

    def up(value):
        if isinstance(value, list | tuple):
            return type(value)(map(up, value))
        if not isinstance(value, Tensor):
            return value
        return pairs[id(value)][1] if id(value) in pairs else _relabelled(value, _CARD)

    if not torch._C._should_allow_numbers_as_tensors(name):
        # torch hands a wrapped number to Python as a number, and only a few operations take it back.
        arguments = [
            torch.tensor(value) if isinstance(value, int | float) and str(taken.type) == "Tensor" else value
            for value, taken in zip(arguments, op._schema.arguments, strict=False)
        ]
    call = partial(op, *down(arguments), **{key: down(value) for key, value in keywords.items()})
    _record(call, found := call())
    for host, own in pairs.values():
        if host.shape != own.shape:
            own.set_(_relabelled(host, _CARD))
    by_mask = name in _TAKES_HOST_INDEXES and any(getattr(i, "dtype", 0) == torch.bool for i in arguments[1])
    _counts["waits"] += name in _WAITS or by_mask
    _counts["launches"] += not name.startswith("empty")
    return up(found)


def _lstm(x, state, weights, *options):
    """One launch stands for cuDNN's call."""
    before = _counts.copy()
    found = torch.lstm(x.cpu(), [own.cpu() for own in state], [own.cpu() for own in weights], *options)
    found = tuple(part.to("card") for part in found)
    _counts.subtract(_counts - before)
    _counts["launches"] += 1
    return found


def _autocast(op, dtype, *arguments, **keywords):
    def cast(value):
        return value.to(dtype) if getattr(value, "dtype", None) in _AUTOCAST else value

    _counts["bf16"] += dtype == torch.bfloat16
    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(DispatchKey.AutocastPrivateUse1)):
        return op(*map(cast, arguments), **{key: cast(value) for key, value in keywords.items()})


class _Generator(torch._C.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        (_generators.add if torch.device(device).type == "card" else _generators.discard)(generator._cdata)
        return generator


def _operator(name):
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def _clone_storage(storage, clone=torch.UntypedStorage.clone):
    """For `deepcopy`, since the backend has no allocator."""
    if storage.device.type != "card":
        return clone(storage)
    return torch.empty(0, dtype=torch.uint8, device="card").set_(storage).clone().untyped_storage()


def _install():
    module = _DummyBackendModule()
    module.get_amp_supported_dtype = lambda: [torch.bfloat16]
    _setup_privateuseone_for_python_backend("card", module)
    torch.Generator, torch.UntypedStorage.clone = _Generator, _clone_storage
    torch.cuda.CUDAGraph, torch.cuda.graph = _Graph, _capture
    torch.cuda.synchronize = lambda device=None: None
    torch.autograd.set_multithreading_enabled(False)
    every, aten = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    every.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    aten.impl("lstm.input", _lstm, "AutogradPrivateUse1")
    # torch would split these up, or send them to operations that the CPU lacks.
    whole = {
        "PrivateUse1": "bmm convolution convolution_backward native_layer_norm _foreach_add_.Scalar",
        "SparsePrivateUse1": "clone mul.Tensor add.Tensor is_coalesced indices values sparse_dim dense_dim",
    }
    for key, names in whole.items():
        every.fallback(_run, key)
        for name in names.split():
            aten.impl(name, partial(_run, _operator(name)), key)
    for dtype, names in _AUTOCAST.items():
        for name in names.split():
            aten.impl(name, partial(_autocast, _operator(name), dtype), "AutocastPrivateUse1")
    return every, aten


_LIBRARIES = _install()
