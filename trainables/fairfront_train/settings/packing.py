"""Which trials can train as one pack, and the sizes to which their layers are padded.

On a CPU a trial's padded sizes follow from its own settings, so its numbers do not depend on its companions.
On a GPU padding costs little and launches cost much, so trials of all small sizes share a pack.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from fairfront_train.settings import TrainSettings

ALIGNMENT = 16
"""Rows and units come in multiples of this, since BLAS rounds differently on memory that is not aligned."""

_SMALL = 128
"""A wider layer is not padded, and already keeps a core busy."""
_FEW_CELLS = 16
_LEAST_CAPACITY = 32
_SHARED = ("table_encoder", "layers", "activation", "min_epoch_steps", "precision", "chosen_normalization")
_SHARED_BY_ADVERSARIES = (
    "schedule",
    "adversary_input",
    "adversary_layers",
    "adversary_activation",
    "adversary_steps",
    "reinitialize_every",
)


def pack_key(settings: TrainSettings, cells: int, *, on_gpu: bool) -> Hashable | None:
    """Trials with equal keys can share a pack, and one with None runs alone.

    `cells` is the number of labels times that of groups.
    """
    sizes = _sizes(settings).values()
    # Under the nested schedule a member that has stopped still rides along, which only a card can afford.
    is_nested = settings.k > 0 and settings.schedule == "nested"
    if _trains_alone(settings) or (not on_gpu and (is_nested or max(sizes) > _SMALL)):
        return None
    return (
        tuple(size if size > _SMALL or not on_gpu else size > 0 for size in sizes),
        on_gpu or reads_labels([settings], cells),
        max(settings.batch_size, least_batch_rows(settings)),
        *(getattr(settings, name) for name in (*_SHARED, *_SHARED_BY_ADVERSARIES * bool(settings.k))),
    )


def padded(members: Sequence[TrainSettings], cells: int) -> TrainSettings:
    """The settings of a network that has room for each of these."""
    sizes = [_sizes(settings) for settings in members]
    largest = {name: size for name in sizes[0] if (size := max(own[name] for own in sizes))}
    return replace(members[0], **largest, adversary_sees_label=reads_labels(members, cells))  # type: ignore[arg-type]


def reads_labels(members: Sequence[TrainSettings], cells: int) -> bool:
    """Whether the adversaries have inputs for the label, and the penalties a stratum for each."""
    return cells <= _FEW_CELLS or any(settings.adversary_sees_label for settings in members)


def least_batch_rows(settings: TrainSettings) -> int:
    return method.rows_per_unit * settings.width if (method := settings.chosen_normalization) else 0


def _trains_alone(settings: TrainSettings) -> bool:
    has_printed_loss = settings.k > 1 and settings.lambda_diff > 0 and settings.difference_form == "printed"
    return (
        settings.model != "trained"
        or settings.optimizer == "momentum"
        or has_printed_loss
        or not all(method.packs for method in (*settings.penalties, settings.chosen_normalization) if method)
    )


def _sizes(settings: TrainSettings) -> dict[str, int]:
    """The padded value of each setting that is a layer's size, or 0 if there is no such layer."""
    # Few widths make large packs. BLAS has another routine for a side of 1, so that becomes 2.
    width = 2 if settings.width == 1 else next((n for n in (8, 32) if settings.width <= n), settings.width)
    return {
        "hidden": _aligned(settings.hidden) * (settings.layers > 1),
        "width": (_aligned(width) if width > ALIGNMENT else width) * (settings.layers > 0),
        "head_hidden": _aligned(settings.head_hidden),
        "capacity": _aligned(max(settings.capacity, _LEAST_CAPACITY)) * (settings.k > 0),
    }


def _aligned(size: int) -> int:
    return size if size > _SMALL else -(-size // ALIGNMENT) * ALIGNMENT
