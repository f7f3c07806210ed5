"""Calls the penalties of a pack's members."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from fairfront_train.methods.base import Context, Penalty, StackContext
from fairfront_train.settings.packing import Layout
from fairfront_train.training.batches import Batch
from fairfront_train.training.member import Member
from fairfront_train.training.noise import Noise


class Penalties:
    def __init__(
        self,
        members: Sequence[Member],
        layout: Layout,
        width: int,
        compiled: Mapping[str, Callable[..., Tensor]],
    ) -> None:
        self._compiled = compiled
        schema, device = members[0].dataset.schema, members[0].device
        self._classes, self._groups = len(schema.classes), len(schema.groups)
        self._strata = self._classes if layout.reads_labels else 1
        self._first = members[0]
        own = [{penalty.name: penalty for penalty in member.settings.penalties} for member in members]
        used = {name: penalty for penalties in own for name, penalty in penalties.items()}
        self._used = [
            (
                used[name],
                torch.tensor([float(p[name].weight) if name in p else 0.0 for p in own], device=device),
            )
            for name in sorted(used)
        ]
        self._within = torch.tensor([[m.settings.adversary_sees_label] for m in members], device=device)
        widths = [member.model.architecture.width for member in members]
        scales = [[[0.0] * (width - own_width) + [own_width**-0.5] * own_width] for own_width in widths]
        self._unit_scales = torch.tensor(scales, device=device)

    def losses(
        self, h: Tensor, logits: Tensor, batch: Batch, noise: Noise
    ) -> Iterator[tuple[str, Tensor, Tensor]]:
        """Each penalty's name, and its loss and weight for each member."""
        for penalty, weights in self._used:
            if penalty.stacks:
                context = StackContext(
                    weights=batch.adversary_weights,
                    cells=batch.labels * self._within * self._groups + batch.groups,
                    strata=self._strata,
                    group_count=self._groups,
                    unit_scales=self._unit_scales,
                    normal=partial(noise.normal, penalty.name),
                    compiled=self._compiled,
                )
                yield penalty.name, penalty.stacked_loss(h, context), weights
            else:
                yield penalty.name, self._alone(penalty, h, logits, batch).reshape(1), weights

    def _alone(self, penalty: Penalty, h: Tensor, logits: Tensor, batch: Batch) -> Tensor:
        rows, member = Batch(*(column[0] for column in batch)), self._first
        context = Context(
            rows.adversary_weights,
            self._classes,
            self._groups,
            member.settings.adversary_sees_label,
            member.dataset.code.penalty,
        )
        h = h[0, -member.model.architecture.width :].T
        return penalty.loss(h, logits[0].T, rows.labels, rows.groups_or_unknown(), context)
