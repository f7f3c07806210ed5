"""What a penalty and an eraser must provide, and the registries in which they are found."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform

from fairfront_train.methods.fields import declared_by

if TYPE_CHECKING:
    from torch import Tensor

    from fairfront_train.user_code.source import Source


class Context(NamedTuple):
    """What a method may need to know about its rows, besides their labels and groups."""

    weights: Tensor
    """Each row's weight. All groups count equally, and a row of unknown group weighs 0."""
    class_count: int
    group_count: int
    within_label: bool
    """Whether to compare groups only among rows of one label: the setting `adversary_sees_label`."""
    user_penalty: Source | None = None

    def strata(self, labels: Tensor, groups: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Each set of rows within which groups are compared, as a mask, and its share of the weight."""
        known = groups >= 0
        for stratum in (labels * self.within_label)[known].unique():
            rows = known & (labels * self.within_label == stratum)
            yield rows, self.weights[rows].sum() / self.weights.sum()


class StackContext(NamedTuple):
    """What a penalty that `stacks` is told. Each tensor has a first axis of trials."""

    weights: Tensor
    cells: Tensor
    """Each row's stratum × `group_count` + its group. Groups are compared within a stratum."""
    strata: int
    group_count: int
    unit_scales: Tensor
    """Trials × 1 × units: 1 / √width for a trial's own units of h, and 0 for those that pad it."""
    normal: Callable[[int], Tensor]
    """Draws so many standard normal numbers for each trial, from the trial's own generator."""
    compiled: Mapping[str, Callable[..., Tensor]] = {}
    """By a penalty's name, a faster form of its loss that suits this stack."""


class Method(ABC):
    """A way to remove the attribute from h. Each annotated attribute of a subclass is a training setting."""

    name: ClassVar[str]
    """Its key in the registry and in a study's settings, such as `inlp`."""
    title: ClassVar[str]
    """Its name in a trial's `method`, such as `INLP`."""

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Build the method from a trial's flat settings. Those that are absent take their defaults."""
        return cls(**{name: values[name] for name in declared_by(cls) if name in values})


class Penalty(Method):
    """A term of the encoder's loss. Its weight is its setting `lambda_<name>`, and 0 turns it off."""

    stacks: ClassVar[bool] = False
    """Whether it has `stacked_loss` and no setting but its weight. If not, its trials run alone."""

    @property
    def weight(self) -> float:
        return getattr(self, f"lambda_{self.name}")

    def loss(self, h: Tensor, logits: Tensor, labels: Tensor, groups: Tensor, context: Context) -> Tensor:
        """One batch's unweighted penalty, as a scalar. It is recorded as the curve `<name>_loss`.

        Gradients flow through `h` (rows × width) and `logits` (rows × classes). An unknown group is -1.
        Draw any random numbers from torch's global generator, which the trainer has seeded.
        """
        raise NotImplementedError

    def stacked_loss(self, h: Tensor, context: StackContext) -> Tensor:
        """Each trial's unweighted penalty, from trials × units × rows."""
        raise NotImplementedError


class Eraser(Method):
    """An affine map of h that is fitted after training. The setting `eraser: <name>` chooses it."""

    @abstractmethod
    def fit(self, h: Tensor, labels: Tensor, groups: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        """The `matrix` and `offset` of the map `h @ matrix + offset`, from the training rows' h.

        The matrix is square, and an unknown group is -1. torch's global generator is seeded here too.
        """


PENALTIES: dict[str, type[Penalty]] = {}
ERASERS: dict[str, type[Eraser]] = {}
NO_ERASER = "none"

_Method = TypeVar("_Method", bound=Method)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def register(method: type[_Method]) -> type[_Method]:
    """Make a subclass of `Penalty` or `Eraser` a frozen dataclass, and add it to its registry.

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
    registry: dict[str, Any] = PENALTIES if issubclass(method, Penalty) else ERASERS
    if method.name in (*registry, NO_ERASER):
        raise TypeError(f"The name {method.name!r} of {method.__name__} is taken.")
    if registry is PENALTIES:
        weight = settings.get(f"lambda_{method.name}")
        # With another default, the penalty would act in every baseline, and in studies older than itself.
        if weight is None or weight.default != 0:
            raise TypeError(f"{method.__name__} needs a setting lambda_{method.name} whose default is 0.")
        if not {"loss", "stacked_loss"} & vars(method).keys():
            raise TypeError(f"{method.__name__} needs a method `loss`.")
    registry[method.name] = method
    return method


def active_penalties(values: Mapping[str, Any]) -> list[Penalty]:
    """The penalties to which these flat settings give a weight, in the order of their names."""
    penalties = (PENALTIES[name].from_values(values) for name in sorted(PENALTIES))
    return [penalty for penalty in penalties if penalty.weight]
