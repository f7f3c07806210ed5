"""An LSTM's last states over packed sequences, with the gradient written out.

torch's own packed LSTM is slow on a CPU: autograd follows each step's slices, and each occurrence of a token
is multiplied by the input weights anew. The gates are in torch's order: input, forget, cell, output.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.function import once_differentiable

_aten = torch.ops.aten


class Packed(NamedTuple):
    """Texts without padding: the first token of each, then the second of each that has one, and so on."""

    rows: Tensor
    """The texts' rows in the batch, longest first."""
    sizes: list[int]
    """The number of texts that take part in each step."""
    tokens: Tensor
    last: Tensor
    """Where each text's last token stands."""
    previous: Tensor
    """For each token after the first step, where the one before it stands."""


def pack(ids: NDArray[np.int64], most_tokens: int, device: torch.device) -> Iterator[Packed]:
    """The texts that are not empty, in length buckets of about `most_tokens`. Ids below 0 are padding."""
    lengths = (ids >= 0).sum(1)
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    if not len(order):
        return
    ends = np.cumsum(lengths[order])
    buckets = (ends - 1) * -(-ends[-1] // most_tokens) // ends[-1]
    for rows in np.split(order, np.flatnonzero(np.diff(buckets)) + 1):
        by_step = ids[rows, : lengths[rows[0]]].T
        present = by_step >= 0
        places = present.cumsum().reshape(present.shape) - 1
        last = places[lengths[rows] - 1, np.arange(len(rows))]
        parts = (rows, by_step[present], last, places[:-1][present[1:]])
        rows_there, *others = (torch.from_numpy(part).to(device) for part in parts)
        yield Packed(rows_there, present.sum(1).tolist(), *others)


def last_states(inputs: Tensor, weight: Tensor, buckets: list[Packed], rows: int) -> Tensor:
    """`inputs` holds what each different token adds to the gates. A row in no bucket gets zeros."""
    return _Recurrence.apply(inputs, weight, buckets, rows, torch.is_grad_enabled())


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, buckets: list[Packed], rows: int, learning: bool
    ) -> Tensor:
        result = inputs.new_zeros(rows, weight.shape[1])
        transposed = weight.T.contiguous()
        kept: list[Tensor] = []
        for bucket in buckets:
            trace = _run(inputs.index_select(0, bucket.tokens), transposed, bucket)
            result[bucket.rows] = trace[-1][bucket.last]
            kept += trace if learning else ()
        ctx.save_for_backward(weight, *kept)
        ctx.buckets, ctx.shape = buckets, inputs.shape
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_result: Tensor) -> tuple[Tensor | None, ...]:
        weight, *kept = ctx.saved_tensors
        by_inputs, by_weight = weight.new_zeros(ctx.shape), torch.zeros_like(weight)
        for number, bucket in enumerate(ctx.buckets):
            gates, cells, squashed, states = kept[4 * number : 4 * number + 4]
            by_gates = _run_back(by_result[bucket.rows], weight, bucket, gates, cells, squashed)
            by_inputs.index_add_(0, bucket.tokens, by_gates)
            by_weight.addmm_(by_gates[bucket.sizes[0] :].T, states.index_select(0, bucket.previous))
        return by_inputs, by_weight, None, None, None


def _run(gates: Tensor, transposed: Tensor, bucket: Packed) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The opened gates, the cells, their tanh and the states, at every token."""
    width, sizes = transposed.shape[0], bucket.sizes
    cells, squashed, states = (gates.new_empty(len(gates), width) for _ in range(3))
    columns = (gates, *gates.split(width, 1), cells, squashed, states)
    cell_before = state_before = gates
    for step, parts in enumerate(zip(*(column.split(sizes) for column in columns), strict=True)):
        every, admit, keep, new, show, cell, tanh, state = parts
        if step:
            every.addmm_(state_before[: sizes[step]], transposed)
        # tanh is far quicker on a contiguous block, and `tanh` is free until the cell is known.
        tanh.copy_(new).tanh_()
        every.sigmoid_()
        torch.mul(admit, new.copy_(tanh), out=cell)
        if step:
            cell.addcmul_(keep, cell_before[: sizes[step]])
        torch.mul(show, torch.tanh(cell, out=tanh), out=state)
        cell_before, state_before = cell, state
    return gates, cells, squashed, states


def _run_back(
    by_state: Tensor, weight: Tensor, bucket: Packed, gates: Tensor, cells: Tensor, squashed: Tensor
) -> Tensor:
    """The gradient by the gates' inputs at every token, from that by each text's last state."""
    width, sizes = weight.shape[1], bucket.sizes
    first = sizes[0]
    admit, keep, new, show = gates.split(width, 1)
    # What does not depend on later steps is done for all tokens at once.
    by_gates = torch.empty_like(gates)
    by_admit, by_keep, by_new, by_show = by_gates.split(width, 1)
    _aten.sigmoid_backward(new, admit, grad_input=by_admit)
    by_keep[:first] = 0
    _aten.sigmoid_backward(cells.index_select(0, bucket.previous), keep[first:], grad_input=by_keep[first:])
    _aten.tanh_backward(admit, new, grad_input=by_new)
    _aten.sigmoid_backward(squashed, show, grad_input=by_show)
    state_by_cell = _aten.tanh_backward(show, squashed)

    by_cell = torch.zeros_like(by_state)
    columns = (by_gates, by_gates.view(-1, 4, width)[:, :3], by_show, state_by_cell, keep)
    steps = list(zip(*(column.split(sizes) for column in columns), strict=True))
    for step, (every, into_cell, into_state, through, kept) in reversed(list(enumerate(steps))):
        state, cell = by_state[: sizes[step]], by_cell[: sizes[step]]
        cell.addcmul_(state, through)
        into_cell.mul_(cell[:, None])
        into_state.mul_(state)
        if step:
            cell.mul_(kept)
            torch.mm(every, weight, out=state)
    return by_gates
