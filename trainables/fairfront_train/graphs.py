"""Training steps replayed as CUDA graphs, since launching a small model's kernels costs more than they do."""

from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor

from fairfront_train.batches import Rows
from fairfront_train.step import Losses, Pace, Stepper

# Libraries set up their handles and workspaces in the first calls, which a capture cannot hold.
_PLAIN_STEPS_FIRST = 3


@dataclass(frozen=True)
class _Capture:
    graph: torch.cuda.CUDAGraph
    batch: Rows
    names: list[str]
    losses: Tensor


class GraphedStepper:
    """Takes the steps that `Stepper` takes, for inputs of a fixed shape. Each batch size has its graph.

    A graph holds the generator that it was captured with: seed that one anew, and pass no other.
    """

    def __init__(self, stepper: Stepper, device: torch.device) -> None:
        self._stepper = stepper
        self._stream = torch.cuda.Stream(device)
        self._pace = [torch.zeros((), device=device) for _ in Pace._fields]
        self._paced: tuple[object, ...] = (0.0,) * len(self._pace)
        self._seen: Counter[int] = Counter()
        self._captures: dict[int, _Capture] = {}

    def step(self, batch: Rows, pace: Pace, generator: torch.Generator) -> Losses:
        for tensor, value, earlier in zip(self._pace, pace, self._paced, strict=True):
            if value != earlier:
                tensor.fill_(value)
        self._paced, size = pace, len(batch.labels)
        self._seen[size] += 1
        if self._seen[size] <= _PLAIN_STEPS_FIRST:
            return self._plain_step(batch, generator)
        if size not in self._captures:
            self._captures[size] = self._capture(batch, generator)
        capture = self._captures[size]
        for held, column in zip(capture.batch, batch, strict=True):
            held.copy_(column)
        capture.graph.replay()
        return dict(zip(capture.names, capture.losses.clone(), strict=True))

    def _plain_step(self, batch: Rows, generator: torch.Generator) -> Losses:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            losses = self._stepper.step(batch, Pace(*self._pace), generator)
        torch.cuda.current_stream().wait_stream(self._stream)
        return losses

    def _capture(self, batch: Rows, generator: torch.Generator) -> _Capture:
        graph, held = torch.cuda.CUDAGraph(), Rows(*(column.clone() for column in batch))
        graph.register_generator_state(generator)
        # A worker's other threads may use the card meanwhile.
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            losses = self._stepper.step(held, Pace(*self._pace), generator)
            stacked = torch.stack(list(losses.values()))
        return _Capture(graph, held, list(losses), stacked)
