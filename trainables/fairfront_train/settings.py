"""Everything that decides how one model is trained. Light to import."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args, get_origin

from fairfront_train.errors import InputError, suggest

Activation = Literal["relu", "leaky_relu", "tanh"]
Normalization = Literal["none", "batch", "whiten"]
DifferenceForm = Literal["normalized", "printed"]
AdversaryActivation = Literal["leaky_relu", "tanh", "first_only"]
Reweighting = Literal["none", "independence", "balance"]


def _number(default: float, low: float, high: float) -> Any:
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    """Each field can be searched. With `k=0` the defaults are the standard model, the baseline of a study."""

    capacity: int = _number(64, 1, 16_384)
    """The width of an adversary's hidden layers."""
    lambda_adv: float = _number(1.0, 0, 1e6)
    """The strength of the gradient reversal."""
    k: int = _number(1, 0, 64)
    """The number of adversaries; 0 trains without any."""
    lambda_diff: float = _number(0.0, 0, 1e12)
    """The weight of the difference loss, which pushes two or more adversaries apart."""

    model: Literal["trained", "random"] = "trained"
    """`random` is the baseline that learns nothing and draws each row's class by lot."""
    width: int = _number(128, 1, 8192)
    """The width of the representation h."""
    hidden: int = _number(128, 1, 16_384)
    """The width of the encoder's layers before h."""
    layers: int = _number(2, 0, 16)
    """The encoder's dense layers. With 0, h is the input vectors, or the text encoder's own output."""
    embedding: int = _number(64, 1, 8192)
    """The width of the LSTM's token embeddings."""
    activation: Activation = "relu"
    """The encoder's activation. A normalised h has none of its own."""
    dropout: float = _number(0.25, 0, 0.95)
    """The share of the encoder's hidden units dropped in training."""
    input_dropout: float = _number(0.0, 0, 0.95)
    """The share of inputs dropped in training. It stops the encoder from learning few wide rows by heart."""
    representation_dropout: float = _number(0.0, 0, 0.95)
    """The share of h dropped in training, before the head and the adversaries read it."""
    head_hidden: int = _number(0, 0, 16_384)
    """The width of a tanh layer in the head. 0 makes the head linear."""
    normalization: Normalization = "none"
    """`batch` gives each unit of h unit variance, and `whiten` every direction."""
    rounding: float = _number(0.0, 0, 100)
    """Round h to multiples of this, in training and ever after, so that no fine detail is left. 0 is off."""

    schedule: Literal["alternating", "joint", "nested"] = "alternating"
    """The adversaries learn before the encoder in each batch, with it in one step, or after each epoch."""
    adversary_reduction: Literal["mean", "sum"] = "mean"
    """How the adversaries' losses are combined."""
    adversary_activation: AdversaryActivation = "leaky_relu"
    """`first_only` is a LeakyReLU after the first layer and nothing after the others, as in Han et al."""
    adversary_dropout: float = _number(0.0, 0, 0.95)
    """The share of the adversaries' hidden units dropped in training."""
    adversary_layers: int = _number(2, 1, 16)
    """The number of an adversary's hidden layers."""
    adversary_lr_ratio: float = _number(3.0, 1e-4, 1e4)
    """The adversaries' learning rate, as a multiple of the encoder's."""
    adversary_steps: int = _number(1, 1, 100)
    """When alternating: the adversaries' updates for each one of the encoder."""
    adversary_epochs: int = _number(100, 1, 100_000)
    """When nested: the most epochs of the adversaries after each one of the encoder."""
    adversary_patience: int = _number(5, 1, 100_000)
    """When nested: the adversaries stop after this many epochs with no lower dev loss, and keep the best."""
    reinitialize_every: int = _number(0, 0, 100_000)
    """The adversaries start afresh after this many epochs, again and again. 0 is never."""
    delay: int = _number(0, 0, 100_000)
    """For this many epochs the adversaries learn, but their gradient does not reach the encoder."""
    adversary_sees_label: bool = False
    """Hide the attribute among rows of one label (equalised odds), not among all rows. INLP too."""
    difference_form: DifferenceForm = "normalized"
    """The difference loss as in Han et al.'s code, or as printed in their paper, which is far larger."""
    warmup: float = _number(0.0, 0, 1)
    """The share of training over which `lambda_adv` and `lambda_mmd` rise from 0."""

    reweight: Reweighting = "none"
    """Weigh label × group cells so that label and group are independent, or so that all cells are equal."""
    lambda_mmd: float = _number(0.0, 0, 1e6)
    """The weight of a kernel penalty on the distance between the groups' distributions of h."""
    eraser: Literal["none", "leace", "inlp"] = "none"
    """After training, erase from h what a linear model can find, and fit the head again."""
    inlp_iterations: int = _number(30, 1, 8192)
    """The most classifiers whose directions INLP removes. It stops sooner once one is at chance."""

    epochs: int = _number(10, 1, 100_000)
    """The number of epochs. Each ends with a dev score and a checkpoint."""
    batch_size: int = _number(512, 2, 1_048_576)
    """The most rows in a batch. Whitening raises it to four times `width`."""
    min_epoch_steps: int = _number(20, 1, 1_000_000)
    """An epoch passes over small data several times, until it has made this many updates."""
    optimizer: Literal["adamw", "momentum"] = "adamw"
    """`momentum` is SGD on the loss summed over the batch, with the gradient's length clipped."""
    lr: float = _number(1e-3, 1e-9, 1e3)
    """The learning rate of the encoder and the head."""
    pretrained_lr: float = _number(5e-5, 1e-9, 1e3)
    """The learning rate of a Hugging Face model that is fine-tuned."""
    lr_decay: Literal["linear", "none"] = "linear"
    """Whether learning rates fall to zero over the second half of training, which lets the contest settle."""
    weight_decay: float = _number(0.01, 0, 1e3)
    """The decay of the encoder's and the head's weights."""
    keep: Literal["auto", "last", "best"] = "auto"
    """The epoch to keep. `best` has the least `dev_brier`; `auto` is `last` if the attribute is opposed."""
    patience: int = _number(5, 1, 100_000)
    """When the best epoch is kept, stop after this many epochs with no better one."""
    track_attacker: bool = False
    """Fit Elazar and Goldberg's attacker after each epoch, for the curve `dev_attacker_accuracy`."""
    precision: Literal["float32", "bf16"] = "float32"
    """The precision of matrix products in training. Weights and the finished model are always float32."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            name, value = setting.name, getattr(self, setting.name)
            if get_origin(setting.type) is Literal:
                if value not in (choices := get_args(setting.type)):
                    raise InputError(f"{name} cannot be {value!r}. {suggest(str(value), choices)}")
            elif setting.type is bool:
                if not isinstance(value, bool):
                    raise InputError(f"{name} must be true or false, not {value!r}.")
            else:
                _check_number(name, value, *setting.metadata["range"], whole=setting.type is int)

    @property
    def keeps_best(self) -> bool:
        # The epoch that is best at the task tends to be one in which the attribute is not yet removed.
        removes = (self.k > 0 and self.lambda_adv > 0) or self.lambda_mmd > 0
        return self.keep == "best" or (self.keep == "auto" and not removes)


def _check_number(name: str, value: Any, low: float, high: float, *, whole: bool) -> None:
    is_number = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
    if not (is_number and low <= value <= high):
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {kind} from {low:,} to {high:,}, not {value!r}.")
