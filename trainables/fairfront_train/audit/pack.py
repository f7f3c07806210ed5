"""Scores many models at once, with their network attackers batched on a GPU."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import torch

from fairfront_train.audit.attackers.mlp import train_together
from fairfront_train.audit.pooling import Scoring
from fairfront_train.errors import is_device_failure
from fairfront_train.scores import Scores

_Result = TypeVar("_Result")

_MOST_WAITING_BYTES = 2**30


def score_together(
    starts: Sequence[Callable[[], Scoring]], *, batched: bool
) -> list[dict[str, Scores] | Exception]:
    """Each model's scores, or its own error. A failure of the device is raised.

    If `batched`, models wait for each other while their rows fit, so like models should stand together.
    """
    found: list[dict[str, Scores] | Exception] = []
    wave: list[Scoring | Exception] = []
    for number, start in enumerate(starts, 1):
        wave.append(_or_error(start))
        waiting = sum(own.nbytes for own in wave if isinstance(own, Scoring))
        if not batched or number == len(starts) or waiting > _MOST_WAITING_BYTES:
            found += _finished(wave, batched)
            wave.clear()
    return found


def _finished(wave: list[Scoring | Exception], batched: bool) -> list[dict[str, Scores] | Exception]:
    networks = [network for own in wave if isinstance(own, Scoring) for network in own.networks]
    # After an error each untrained network trains alone, so that the error comes back only to its cause.
    _or_error(partial(train_together, networks, batched=batched))
    # The rest is work for the CPU, so other workers may have the card's memory.
    torch.cuda.empty_cache()
    return [_or_error(own.finish) if isinstance(own, Scoring) else own for own in wave]


def _or_error(work: Callable[[], _Result]) -> _Result | Exception:
    try:
        return work()
    except Exception as error:
        if is_device_failure(error):
            raise
        return error
