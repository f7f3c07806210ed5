"""Replays a training step as a CUDA graph. Launched one by one, its small kernels leave a card idle."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

FEWEST_STEPS = 12
"""Recording a graph takes as long as several steps."""

_Draw = Callable[[], Tensor]
_feed: ContextVar[Callable[[_Draw], Tensor]] = ContextVar("feed", default=operator.call)


def fed(draw: _Draw) -> Tensor:
    """What `draw` gives. A graph runs no Python, so it is called before each replay."""
    return _feed.get()(draw)


def replayed(
    step: Callable[..., dict[str, Tensor]], calls: Iterable[tuple[Any, ...]]
) -> Iterator[dict[str, Tensor]]:
    """As `starmap`. The calls hold only tensors, of the same shapes, and the second's are overwritten.

    The step must not wait for the card, and must keep its state in tensors that it changes in place.
    """
    calls, draws = iter(calls), list[tuple[_Draw, Tensor]]()

    def noted(draw: _Draw) -> Tensor:
        draws.append((draw, draw()))
        return draws[-1][1]

    with _feeding(noted):
        found = step(*next(calls))
    yield found
    graph, places, inputs = torch.cuda.CUDAGraph(), (place for _, place in draws), list[Tensor]()
    for arguments in calls:
        for draw, place in draws:
            place.copy_(draw())
        if inputs:
            for place, given in zip(inputs, _tensors(arguments), strict=True):
                place.copy_(given)
        else:
            inputs = _tensors(arguments)
            with _feeding(lambda _: next(places)), torch.cuda.graph(graph, capture_error_mode="thread_local"):
                found = step(*arguments)
        graph.replay()
        yield {name: value.clone() for name, value in found.items()}


@contextmanager
def _feeding(feed: Callable[[_Draw], Tensor]) -> Iterator[None]:
    before = _feed.set(feed)
    try:
        yield
    finally:
        _feed.reset(before)


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    return [
        own for part in (value.values() if isinstance(value, Mapping) else value) for own in _tensors(part)
    ]
