"""Which tasks a worker gives to its card. The others are done sooner by its core."""

from dataclasses import asdict

from fairfront.core.tasks import Task
from fairfront.execution.executor import GPU_PACK_SIZE
from fairfront.execution.footprint import footprint
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.settings import TrainSettings

_LEAST_PRODUCTS = 2**25
"""A step on a card is some 150 launches, and in their time a core makes about so many forward products."""
_WIDEST_FOR_CORES = 512
_ROUNDS = 6


def expected_pack(trials: int, workers: int) -> int:
    """The size of a study's usual pack. A trial's own pack must not decide its device, and so its noise."""
    return min(max(trials // (_ROUNDS * max(workers, 1)), 1), GPU_PACK_SIZE)


def suits_card(task: Task, dataset: Dataset, pack: int) -> bool:
    if dataset.text is not None or dataset.code.module is not None or not dataset.schema.has_label:
        return True
    if not task.trains:
        return dataset.train.features.shape[1] > _WIDEST_FOR_CORES
    return pack * footprint(asdict(TrainSettings(**task.settings)), dataset).products >= _LEAST_PRODUCTS
