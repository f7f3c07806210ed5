"""Calls the penalties of a pack's members."""

import zlib
from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from fairfront_train.methods.base import Context, PackContext, Penalty
from fairfront_train.nn.noise import Noise
from fairfront_train.settings.packing import reads_labels
from fairfront_train.training.batches import Batch
from fairfront_train.training.member import Member


class Penalties:
    def __init__(self, members: Sequence[Member]) -> None:
        self._first, settings = members[0], [member.settings for member in members]
        schema, tensor = self._first.dataset.schema, partial(torch.tensor, device=self._first.device)
        self._classes, self._groups = len(schema.classes), len(schema.groups)
        self._strata = self._classes if reads_labels(settings, self._classes * self._groups) else 1
        own = [{penalty.name: penalty for penalty in each.penalties} for each in settings]
        used = {name: penalty for penalties in own for name, penalty in penalties.items()}
        self._used = [
            (used[name], tensor([float(p[name].weight) if name in p else 0.0 for p in own]))
            for name in sorted(used)
        ]
        self._within = tensor([[each.adversary_sees_label] for each in settings])
        self._widths = [member.model.architecture.width for member in members]
        self._width_column = tensor(self._widths)[:, None, None]
        self._noise: dict[str, Noise] = {}

    def seed(self, seeds: Sequence[int]) -> None:
        """Each penalty has its own stream, so a member's numbers do not depend on what others need."""
        for penalty, _ in self._used:
            keys = [(seed, zlib.crc32(penalty.name.encode())) for seed in seeds]
            self._noise[penalty.name] = Noise(keys, self._widths, normal=True)

    def losses(self, h: Tensor, scores: Tensor, batch: Batch) -> Iterator[tuple[str, Tensor, Tensor]]:
        """Each penalty's name, and its loss and weight for each member."""
        for penalty, weights in self._used:
            if penalty.packs:
                context = PackContext(
                    weights=batch.adversary_weights,
                    cells=batch.labels * self._within * self._groups + batch.groups,
                    strata=self._strata,
                    group_count=self._groups,
                    widths=self._width_column,
                    normal=partial(self._noise[penalty.name].draw, h.shape[1], device=h.device),
                )
                yield penalty.name, penalty.pack_loss(h, context), weights
            else:
                yield penalty.name, self._alone(penalty, h, scores, batch).reshape(1), weights

    def _alone(self, penalty: Penalty, h: Tensor, scores: Tensor, batch: Batch) -> Tensor:
        rows, member = Batch(*(column[0] for column in batch)), self._first
        context = Context(
            rows.adversary_weights,
            self._classes,
            self._groups,
            member.settings.adversary_sees_label,
            member.dataset.code.penalty,
        )
        return penalty.loss(h[0].T, scores[0].T, rows.labels, rows.groups_or_unknown(), context)
