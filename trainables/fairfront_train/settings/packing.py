"""Which trials can train as one stacked model, and the sizes to which their layers are padded.

On a CPU a trial's padded sizes follow from its own settings, so its numbers do not depend on its companions.
On a GPU padding costs little and launches cost much, so trials of all small sizes share a stack.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields
from typing import Self

from fairfront_train.settings import TrainSettings

ALIGNMENT = 16
"""Rows and units come in multiples of this, since BLAS rounds differently on memory that is not aligned."""
SMALL = 128
"""A wider layer is not padded, and already keeps a core busy."""

_FEW_CELLS = 16
_WHITENING_ROWS_PER_UNIT = 4
_NARROW = 8
_LEAST_CAPACITY = 32
_SHARED = (
    "table_encoder",
    "layers",
    "activation",
    "min_epoch_steps",
    "precision",
)
_SHARED_BY_ADVERSARIES = (
    "schedule",
    "adversary_input",
    "adversary_layers",
    "adversary_activation",
    "adversary_steps",
    "reinitialize_every",
)


@dataclass(frozen=True)
class Layout:
    """The padded sizes of a stack, and the work that is done for all its members if one needs it."""

    hidden: int
    width: int
    head_hidden: int
    capacity: int
    reads_labels: bool
    """Whether the adversaries have inputs for the label, and the penalties a stratum for each."""
    whitens: bool

    @classmethod
    def of(cls, settings: TrainSettings, cells: int) -> Self:
        """`cells` is the number of classes times that of groups."""
        width = _padded_width(settings.width)
        return cls(
            hidden=_padded(settings.hidden) if settings.layers > 1 else 0,
            width=width,
            head_hidden=_padded(settings.head_hidden),
            capacity=_padded(max(settings.capacity, _LEAST_CAPACITY)) if settings.k else 0,
            reads_labels=settings.adversary_sees_label or cells <= _FEW_CELLS,
            # Whitening a narrow h is so cheap that batch normalisation is done as a case of it.
            whitens=(settings.normalization == "whiten" and (settings.width > 1 or not settings.layers))
            or (settings.normalization == "batch" and width == _NARROW and settings.layers > 0),
        )

    @classmethod
    def holding(cls, layouts: Sequence[Self]) -> Self:
        return cls(*(max(getattr(layout, entry.name) for layout in layouts) for entry in fields(cls)))


def least_batch_rows(settings: TrainSettings) -> int:
    return _WHITENING_ROWS_PER_UNIT * settings.width if settings.normalization == "whiten" else 0


def trains_alone(settings: TrainSettings) -> bool:
    """Whether these settings cannot be stacked. Nor can an encoder that is not made of dense layers."""
    has_printed_loss = settings.k > 1 and settings.lambda_diff > 0 and settings.difference_form == "printed"
    return (
        settings.model == "random"
        or settings.optimizer == "momentum"
        or (settings.k > 0 and settings.schedule == "nested")
        or has_printed_loss
        or not all(penalty.stacks for penalty in settings.penalties)
    )


def pack_key(settings: TrainSettings, cells: int, *, on_gpu: bool) -> Hashable | None:
    """Trials with equal keys can be stacked. With None, a trial runs alone."""
    layout = Layout.of(settings, cells)
    sizes = (layout.hidden, layout.width * bool(settings.layers), layout.head_hidden, layout.capacity)
    if trains_alone(settings) or (max(sizes) > SMALL and not on_gpu):
        return None
    return (
        tuple(size if size > SMALL else size > 0 for size in sizes) if on_gpu else layout,
        settings.normalization == "none",
        max(settings.batch_size, least_batch_rows(settings)),
        *(getattr(settings, name) for name in (*_SHARED, *_SHARED_BY_ADVERSARIES * bool(settings.k))),
    )


def _padded(size: int) -> int:
    return size if size > SMALL else -(-size // ALIGNMENT) * ALIGNMENT


def _padded_width(width: int) -> int:
    """Few sizes, so that stacks are large. BLAS has another routine for a side of 1, so that becomes 2."""
    if width == 1:
        return 2
    return next((size for size in (_NARROW, 32) if width <= size), _padded(width))
