"""Everything that decides how one model is trained. Importing it does not import torch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from fairfront_train.errors import InputError, suggest
from fairfront_train.methods.base import (
    CHOICES,
    ERASERS,
    NONE,
    NORMALIZATIONS,
    PENALTIES,
    Eraser,
    Normalization,
    Penalty,
    active_penalties,
)
from fairfront_train.methods.fields import Setting, declared_by, number
from fairfront_train.user_code.source import MODULE_PREFIX

Activation = Literal["relu", "leaky_relu", "tanh"]
DifferenceForm = Literal["normalized", "printed"]
AdversaryActivation = Literal["leaky_relu", "tanh", "first_only"]
Reweighting = Literal["none", "classes", "independence", "balance"]


@dataclass(frozen=True, init=False)
class TrainSettings:
    """One trial's settings, checked. With `k=0` the defaults are the standard model, a study's baseline.

    The keywords are the fields below and the settings of every registered method, and
    `module.NAME` for a keyword of the user's module.

    Example:
        >>> TrainSettings(k=3, lambda_mmd=2.0).penalties
        [Mmd(lambda_mmd=2.0)]
    """

    capacity: int = number(64, 1, 16_384)
    """The width of an adversary's hidden layers."""
    lambda_adv: float = number(1.0, 0, 1e6)
    """The strength of the gradient reversal."""
    k: int = number(1, 0, 64)
    """The number of adversaries; 0 trains without any."""
    lambda_diff: float = number(0.0, 0, 1e12)
    """The weight of the difference loss, which pushes two or more adversaries apart."""

    model: Literal["trained", "random", "trees", "logistic", "linear", "input"] = "trained"
    """A network, random guesses, the study's boosted trees, a linear model, or the input after `eraser`."""
    rule_gap: float = number(1.0, 0, 1)
    """With `model: trees`: the `gap` that a fair rule may leave. 1 sets no bound."""
    rule_dp_gap: float = number(1.0, 0, 1)
    """The same for `dp_gap`."""
    table_encoder: Literal["none", "trees", "bins"] = "none"
    """What comes before the dense layers: the study's boosted trees, or thresholds on each number."""
    teacher: bool = False
    """Whether the boosted trees' estimates stand in for the labels and groups in training."""
    width: int = number(128, 1, 8192)
    """The width of the representation h."""
    hidden: int = number(128, 1, 16_384)
    """The width of the encoder's layers before h."""
    layers: int = number(2, 0, 16)
    """The encoder's dense layers. With 0, h is the input vectors, or the text encoder's own output."""
    embedding: int = number(64, 1, 8192)
    """The width of the LSTM's token embeddings."""
    activation: Activation = "relu"
    """The encoder's activation. A normalised h has none of its own."""
    dropout: float = number(0.25, 0, 0.95)
    """The share of the encoder's hidden units dropped in training."""
    input_dropout: float = number(0.0, 0, 0.95)
    """The share of inputs dropped in training. It limits overfitting on few rows of many inputs."""
    representation_dropout: float = number(0.0, 0, 0.95)
    """The share of h dropped in training, before the head and the adversaries read it."""
    head_hidden: int = number(0, 0, 16_384)
    """The width of a tanh layer in the head. 0 makes the head linear."""
    normalization: str = field(default=NONE, metadata={"derived": True})
    """The name of a registered normalisation of h, such as `batch` or `whiten`, or `none`."""
    rounding: float = number(0.0, 0, 100)
    """Round h to multiples of this, in training and in prediction. 0 turns rounding off."""
    levels: int = number(0, 0, 256)
    """After training, cut h into this many levels and give out only the level. 0 leaves h continuous."""
    calibrate: bool = True
    """Whether to fit the probabilities, or a regression's total, to the dev rows. No decision changes."""

    schedule: Literal["alternating", "joint", "nested"] = "alternating"
    """The adversaries learn before the encoder in each batch, with it in one step, or after each epoch."""
    adversary_reduction: Literal["mean", "sum"] = "mean"
    """How the adversaries' losses are combined."""
    adversary_activation: AdversaryActivation = "leaky_relu"
    """`first_only` is a LeakyReLU after the first layer and nothing after the others, as in Han et al."""
    adversary_dropout: float = number(0.0, 0, 0.95)
    """The share of the adversaries' hidden units dropped in training."""
    adversary_layers: int = number(2, 1, 16)
    """The number of an adversary's hidden layers."""
    adversary_lr_ratio: float = number(3.0, 1e-4, 1e4)
    """The adversaries' learning rate, as a multiple of the encoder's."""
    adversary_steps: int = number(1, 1, 100)
    """When alternating: the adversaries' updates for each one of the encoder."""
    adversary_epochs: int = number(100, 1, 100_000)
    """When nested: the most epochs of the adversaries after each one of the encoder."""
    adversary_patience: int = number(5, 1, 100_000)
    """When nested: the adversaries stop after this many epochs with no lower dev loss, and keep the best."""
    reinitialize_every: int = number(0, 0, 100_000)
    """The adversaries get new weights each time this many epochs have passed. 0 means never."""
    delay: int = number(0, 0, 100_000)
    """For this many epochs the adversaries learn, but their gradient does not reach the encoder."""
    adversary_sees_label: bool = False
    """Whether adversaries, penalties on h and INLP compare groups within each label (equalised odds)."""
    adversary_input: Literal["h", "logits"] = "h"
    """With `logits`, the adversaries read the head's output, and so guard only the predictions."""
    difference_form: DifferenceForm = "normalized"
    """The difference loss as in Han et al.'s code, or as printed in their paper, which is far larger."""
    warmup: float = number(0.0, 0, 1)
    """The share of training over which `lambda_adv` and the penalties' weights rise from 0."""

    reweight: Reweighting = "none"
    """Weigh rows so that the classes are equal, label and group are independent, or all cells are equal."""
    resample: bool = False
    """Whether each epoch draws rows in proportion to their weights, and then counts them equally."""
    eraser: str = field(default=NONE, metadata={"derived": True})
    """The name of a registered eraser, which is fitted after training, or `none`."""
    rank: int = number(0, 0, 16_384)
    """The principal components that `leace`, `transport` and `rounds` keep. 0 keeps all."""

    epochs: int = number(10, 1, 100_000)
    """The number of epochs. Each ends with a dev score and a checkpoint."""
    batch_size: int = number(512, 2, 1_048_576)
    """The most rows in a batch. Whitening raises it to four times `width`."""
    min_epoch_steps: int = number(20, 1, 1_000_000)
    """An epoch passes over small data several times, until it has made this many updates."""
    optimizer: Literal["adamw", "momentum"] = "adamw"
    """`momentum` is SGD on the loss summed over the batch, with the gradient's length clipped."""
    lr: float = number(1e-3, 1e-9, 1e3)
    """The learning rate of the encoder and the head."""
    pretrained_lr: float = number(5e-5, 1e-9, 1e3)
    """The learning rate of a Hugging Face model that is fine-tuned. LoRA's adapters get ten times as much."""
    lora_rank: int = number(8, 1, 1024)
    """With `fine_tune: lora`: the rank of the adapter in each of the model's linear layers."""
    lr_decay: Literal["linear", "none"] = "linear"
    """`linear` lowers the rates to zero over the second half of training, so that the adversaries settle."""
    weight_decay: float = number(0.01, 0, 1e3)
    """The decay of the encoder's and the head's weights."""
    keep: Literal["auto", "last", "best"] = "auto"
    """`best` keeps the epoch that is best on dev. `auto` is `last` under an adversary or a penalty."""
    patience: int = number(5, 1, 100_000)
    """When the best epoch is kept, stop after this many epochs with no better one."""
    track_attacker: bool = False
    """Fit Elazar and Goldberg's attacker after each epoch, for the curve `dev_attacker_accuracy`."""
    precision: Literal["float32", "bf16"] = "float32"
    """The precision of matrix products in training. Weights and the finished model are always float32."""

    method_values: Mapping[str, Any] = field(default_factory=dict, hash=False, metadata={"derived": True})
    """The values of the settings that methods declare, and of the module's keywords."""

    def __init__(self, *, method_values: Mapping[str, Any] | None = None, **given: Any) -> None:
        # `dataclasses.replace` passes `method_values` back in.
        declared, given = all_settings(), {**(method_values or {}), **given}
        for name, value in given.items():
            if name.startswith(MODULE_PREFIX):
                continue
            if name not in declared:
                raise InputError(f"There is no training setting {name!r}. {suggest(name, declared)}")
            declared[name].check(value)
        values = {name: setting.default for name, setting in declared.items()} | given
        for name in (*declared_by(TrainSettings), *CHOICES):
            object.__setattr__(self, name, values.pop(name))
        object.__setattr__(self, "method_values", values)

    @property
    def penalties(self) -> list[Penalty]:
        """The penalties that have a weight."""
        return active_penalties(self.method_values)

    @property
    def chosen_eraser(self) -> Eraser | None:
        return (
            None
            if self.eraser == NONE
            else ERASERS[self.eraser].from_values({**vars(self), **self.method_values})
        )

    @property
    def chosen_normalization(self) -> Normalization | None:
        name = self.normalization
        return None if name == NONE else NORMALIZATIONS[name].from_values(self.method_values)

    @property
    def module_params(self) -> dict[str, Any]:
        own = (name for name in self.method_values if name.startswith(MODULE_PREFIX))
        return {name.removeprefix(MODULE_PREFIX): self.method_values[name] for name in own}

    @property
    def layer_sizes(self) -> list[int]:
        """The widths of the encoder's dense layers."""
        return (
            [*[self.hidden] * (self.layers - 1), self.width] if self.layers and self.model != "input" else []
        )

    @property
    def most_epochs(self) -> int:
        if self.model == "input" and (eraser := self.chosen_eraser):
            return eraser.epochs
        return self.epochs if self.model == "trained" else 1

    @property
    def has_rule(self) -> bool:
        return self.model == "trees" and min(self.rule_gap, self.rule_dp_gap) < 1

    @property
    def reads_trees(self) -> bool:
        """Whether the model's inputs are the estimates of the study's boosted trees."""
        return self.model == "trees" or (self.model == "trained" and self.table_encoder == "trees")

    @property
    def needs_trees(self) -> bool:
        return self.reads_trees or (self.model == "trained" and self.teacher)

    @property
    def keeps_best(self) -> bool:
        # The epoch that is best at the task tends to be one in which the attribute is not yet removed.
        removes = (self.k > 0 and self.lambda_adv > 0) or bool(self.penalties)
        return self.model != "input" and (self.keep == "best" or (self.keep == "auto" and not removes))


def check_target(values_of: Callable[[str], set[Any]], *, is_number: bool) -> None:
    """Refuses the settings that need the other kind of label."""
    if "input" in values_of("model"):
        raise InputError("`model: input` is for a study with `task: encoder`.")
    unsuited = {"model": {"random", "logistic"} if is_number else {"linear"}}
    for name, usual in {"rule_gap": 1, "rule_dp_gap": 1, "lambda_group_difference": 0}.items():
        unsuited[name] = values_of(name) - {usual} if is_number else set()
    for name, values in unsuited.items():
        for value in sorted(values & values_of(name))[:1]:
            raise InputError(
                f"`{name}: {value}` is for a label {'with classes' if is_number else 'that is a number'}."
            )


def effective(values: Mapping[str, Any]) -> dict[str, Any]:
    """Without the settings that others switch off, so that two trials which train alike compare equal."""
    idle = []
    if not values["k"] and values["eraser"] != "rounds":
        idle += [name for name in values if name.startswith("adversary_") and name != "adversary_sees_label"]
        idle += ["capacity", "lambda_adv", "schedule", "delay", "reinitialize_every"]
        if not active_penalties(values) and values["eraser"] == NONE:
            idle += ["adversary_sees_label", "warmup"]
    if values["k"] < 2:
        idle += ["lambda_diff", "difference_form"]
    return {name: value for name, value in values.items() if name not in idle}


def all_settings() -> dict[str, Setting]:
    """Every setting that a search space may name, with those of the methods registered so far."""
    settings = dict(declared_by(TrainSettings))
    for name, registry in CHOICES.items():
        settings[name] = Setting(name, Literal[(NONE, *registry)], NONE)
    for method in (*PENALTIES.values(), *NORMALIZATIONS.values(), *ERASERS.values()):
        own = declared_by(method)
        if taken := sorted(own.keys() & settings.keys()):
            raise TypeError(f"{method.__name__} declares the setting {taken[0]!r}, which exists already.")
        settings |= own
    return settings
