"""What a penalty, a normalisation and an eraser must provide, and the registries that hold them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform

from fairfront_train.methods.fields import declared_by

if TYPE_CHECKING:
    from torch import Tensor

    from fairfront_train.nn.fitted import Fitted
    from fairfront_train.user_code.source import Source

RIDGE = 1e-7
"""What a normalisation adds to a variance."""


class Context(NamedTuple):
    """What a method may need to know about its rows, besides their labels and groups."""

    weights: Tensor
    """Each row's weight. All groups count equally, and a row of unknown group weighs 0."""
    class_count: int
    group_count: int
    within_label: bool
    """Whether to compare groups only among rows of one label: the setting `adversary_sees_label`."""
    user_penalty: Source | None = None
    persons: Tensor | None = None
    """A code that the rows of one person share, for an eraser that cross-fits."""

    def strata(self, labels: Tensor, groups: Tensor) -> Tensor:
        """Rows × strata: 1 in the one within which a row's group is compared, and 0 elsewhere.

        Picking rows out instead would make a card wait for their number.
        """
        import torch

        names = torch.arange(self.class_count if self.within_label else 1, device=labels.device)
        return ((labels[:, None] * self.within_label == names) & (groups[:, None] >= 0)).to(
            self.weights.dtype
        )


class PackContext(NamedTuple):
    """What a penalty that `packs` is told. Each tensor has a first axis of members."""

    weights: Tensor
    cells: Tensor
    """Each row's stratum × `group_count` + its group. Groups are compared within a stratum."""
    strata: int
    group_count: int
    widths: Tensor
    """Members × 1 × 1: the width of each one's own h, without padding."""
    normal: Callable[[int], Tensor]
    """Draws members × units × count of standard normal numbers, which are 0 where a unit only pads."""


class Method(ABC):
    """A way to remove the attribute from h. Each annotated attribute of a subclass is a training setting."""

    name: ClassVar[str]
    """Its key in the registry and in a study's settings, such as `inlp`."""
    title: ClassVar[str]
    """Its name in a trial's `method`, such as `INLP`."""
    packs: ClassVar[bool] = False
    """Whether trials that use it in training can share a pack, in which units that are all 0 pad h."""

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Build the method from a trial's flat settings. Those that are absent take their defaults."""
        return cls(**{own.name: values[own.name] for own in fields(cls) if own.name in values})  # type: ignore[arg-type]


class Penalty(Method):
    """A term of the encoder's loss. Its weight is its setting `lambda_<name>`, and 0 turns it off.

    One that `packs` has `pack_loss` in place of `loss`, and no setting but its weight.
    """

    @property
    def weight(self) -> float:
        return getattr(self, f"lambda_{self.name}")

    def loss(self, h: Tensor, logits: Tensor, labels: Tensor, groups: Tensor, context: Context) -> Tensor:
        """One batch's unweighted penalty, as a scalar. It is recorded as the curve `<name>_loss`.

        Gradients flow through `h` (rows × width) and `logits` (rows × classes). An unknown group is -1.
        Draw any random numbers from torch's global generator, which the trainer has seeded.
        """
        raise NotImplementedError

    def pack_loss(self, h: Tensor, context: PackContext) -> Tensor:
        """Each member's unweighted penalty, from members × units × rows."""
        raise NotImplementedError


class Normalization(Method):
    """A map of h that rests on statistics of many rows. The setting `normalization: <name>` chooses it.

    Training uses each batch's statistics, and a finished model those of all train rows. `h` is members ×
    units × rows.
    """

    rows_per_unit: ClassVar[int] = 0
    """A batch gets at least this many rows for each unit of h."""

    @abstractmethod
    def statistics(self, h: Tensor) -> dict[str, Tensor]:
        """By name. They are stored with the model."""

    @abstractmethod
    def apply(self, h: Tensor, statistics: dict[str, Tensor]) -> Tensor:
        """The normalised h, in which no row depends on another."""


class Progress(NamedTuple):
    """An eraser after one more epoch."""

    module: Fitted
    losses: dict[str, float]


class Eraser(Method):
    """A map of h that is fitted after training. The setting `eraser: <name>` chooses it."""

    @abstractmethod
    def fit(self, h: Tensor, labels: Tensor, groups: Tensor, context: Context) -> Fitted:
        """A module from rows × width to the same, in which no row depends on another.

        `h` is that of the train rows, and an unknown group is -1. torch's global generator is seeded.
        """

    @property
    def epochs(self) -> int:
        return 1

    def fit_by_epoch(
        self, h: Tensor, labels: Tensor, groups: Tensor, context: Context, begun: Fitted | None = None
    ) -> Iterator[Progress]:
        """`fit`, for one that takes several `epochs`. It goes on from `begun`, which an earlier one gave."""
        yield Progress(self.fit(h, labels, groups, context), {})

    @classmethod
    def module(cls) -> type[Fitted]:
        """The class of what `fit` returns."""
        from fairfront_train.nn.fitted import Affine

        return Affine


PENALTIES: dict[str, type[Penalty]] = {}
NORMALIZATIONS: dict[str, type[Normalization]] = {}
ERASERS: dict[str, type[Eraser]] = {}
CHOICES: dict[str, dict[str, Any]] = {"normalization": NORMALIZATIONS, "eraser": ERASERS}
"""The settings that choose a method by its name, or else are `none`."""
NO_ERASER = NONE = "none"

_Method = TypeVar("_Method", bound=Method)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def register(method: type[_Method]) -> type[_Method]:
    """Make a `Penalty`, `Normalization` or `Eraser` a frozen dataclass, and add it to its registry.

    Example:
        >>> @register  # doctest: +SKIP
        ... class Covariance(Penalty):
        ...     name, title = "covariance", "covariance"
        ...     lambda_covariance: float = number(0.0, 0, 100)
        ...
        ...     def loss(self, h, logits, labels, groups, context):
        ...         return ((context.weights * groups) @ (h - h.mean(0)) / len(h)).square().sum()
    """
    settings = declared_by(dataclass(frozen=True, kw_only=True)(method))
    kinds: dict[type, dict[str, Any]] = {Penalty: PENALTIES, Normalization: NORMALIZATIONS, Eraser: ERASERS}
    registry = next(own for kind, own in kinds.items() if issubclass(method, kind))
    if method.name in (*registry, NONE):
        raise TypeError(f"The name {method.name!r} of {method.__name__} is taken.")
    if registry is PENALTIES:
        weight = settings.get(f"lambda_{method.name}")
        # With another default, the penalty would act in every baseline, and in studies older than itself.
        if weight is None or weight.default != 0:
            raise TypeError(f"{method.__name__} needs a setting lambda_{method.name} whose default is 0.")
        if not {"loss", "pack_loss"} & vars(method).keys():
            raise TypeError(f"{method.__name__} needs a method `loss`.")
    registry[method.name] = method
    return method


def active_penalties(values: Mapping[str, Any]) -> list[Penalty]:
    """The penalties to which these flat settings give a weight, in the order of their names."""
    penalties = (PENALTIES[name].from_values(values) for name in sorted(PENALTIES))
    return [penalty for penalty in penalties if penalty.weight]
