"""What a user says about their data. Each field is a top-level key of study.yaml."""

import re
from dataclasses import dataclass, field, fields
from typing import Literal

from fairfront_train.datasets.decision import Decision, check_share, decision_of
from fairfront_train.datasets.response import Loss
from fairfront_train.errors import InputError

Value = str | int | float | bool
"""A cell's value as written in a spec. `1`, `1.0` and `"1"` name the same class."""

REMOTE_PREFIXES = ("openml:", "hf:")
"""Sources that start with one of these are not paths."""

NGRAMS, LSTM = "ngrams", "lstm"
"""The names of the built-in text encoders."""
LORA = "lora"

NO_LABEL = (
    "`label` is missing. Name the column to predict, in study.yaml or on the command line. To hide the "
    "attribute in vectors, with no label, give `--task encoder`."
)
MOST_FOLDS = 20
_NEED_LABEL = (
    "loss",
    "exposure",
    "incumbent",
    "positive",
    "threshold",
    "select_rate",
    "fine_tune",
    "skew",
    "balanced_attacker",
)

Quantiles = Literal["median", "tertiles", "quartiles", "quintiles", "deciles"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How a file is laid out. What is not given is detected."""

    separator: str | None = None
    """The character between fields, or `tab` or `space`."""
    encoding: str | None = None
    """The encoding of a text file. By default, Unicode is recognised and other files are Windows-1252."""
    header: int | None = None
    """The line that holds the column names, counted from 1; 0 when no line does."""
    columns: list[str] | None = None
    """The names of all columns, in order, for a file without a header."""
    sheet: str | int | None = None
    """The name of the sheet to read from a workbook."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, which decides whether 1,234 is above a thousand."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February."""
    date_format: str | dict[str, str] | None = None
    """How dates are written, in the codes of strftime: `"%m%Y"`, or by column `{opened: "%m%Y"}`."""
    missing: list[Value] | dict[str, list[Value] | Value] = field(default_factory=list)
    """Values that mean "missing" besides `?` and empty cells: `[-999]`, or by column `{age: [-9]}`."""


@dataclass(frozen=True, kw_only=True)
class DataSpec(ReadOptions):
    data: str | dict[str, str]
    """A file, a paper's folder, `openml:ID`, `hf:OWNER/NAME`, or a file each for `train`, `dev`, `test`."""
    label: str = ""
    """The column to predict. A study with `task: encoder` needs none."""
    protected: str | list[str]
    """The protected column. With several, the groups are their intersection."""
    task: Literal["classification", "regression", "encoder"] | None = None
    """To predict a class or a number, which by default the label decides, or to hide the group in vectors."""
    probes: list[str] = field(default_factory=list)
    """Columns of classes that no trial trains on. Linear probes measure how much of each h keeps."""
    loss: Loss | None = None
    """A regression's loss: `squared` (the default), `absolute`, `poisson`, `gamma` or `tweedie`."""
    tweedie_power: float = 1.5
    """With `loss: tweedie`: between 1, which is Poisson, and 2, which is Gamma."""
    exposure: str | None = None
    """For a regression: a column, such as years insured, to which the label is proportional."""
    split: str | None = None
    """A column that holds `train`, `dev` or `test`. Without it, rows are split by label and group."""
    split_by_time: str | None = None
    """A column of dates or numbers. The earliest rows train, later ones are dev, and the latest are test."""
    weight: str | None = None
    """A column of survey or sample weights, which count in training and in every metric."""
    incumbent: str | None = None
    """A column of the scores of the model in use, which is shown beside the front and is never an input."""
    group_by: str | None = None
    """A column that names a person, whose rows then stay in one split and one attacker fold."""
    table: str | dict[str, str] | None = None
    """With vectors as `data`: the table that holds their labels, row for row (or one for each split)."""
    positive: Value | None = None
    """The positive class of a binary label."""
    threshold: float | None = None
    """Predict the positive class where its probability is at least this."""
    select_rate: float | None = None
    """Predict the positive class for this share of rows, by a cut that each model fixes on dev."""
    cut: dict[str, float | list[float] | Quantiles] = field(default_factory=dict)
    """Thresholds that turn a continuous label or attribute into ranges: `{age: [25, 60]}` or `quartiles`."""
    merge: dict[str, dict[Value, list[Value]]] = field(default_factory=dict)
    """Classes or groups to join under a new name: `{race: {Other: [Asian, Eskimo]}}`."""
    select: dict[str, list[Value]] = field(default_factory=dict)
    """Keep only the rows with these values, after `cut` and `merge`: `{race: [White, Black]}`."""
    features: list[str] | None = None
    """The columns to use as inputs. By default, all that have no other role and are no identifiers."""
    drop: list[str] = field(default_factory=list)
    """Columns not to use as inputs."""
    categorical: list[str] = field(default_factory=list)
    """Columns whose values are names, even where they look like numbers."""
    numeric: list[str] = field(default_factory=list)
    """Columns to read as numbers; whatever else they hold counts as missing."""
    text: str | list[str] | None = None
    """A column of text to learn from, or two for pairs of texts, beside any other inputs."""
    encoder: str | None = None
    """What reads `text`: `ngrams` (the default), `lstm`, or the name or folder of a Hugging Face model."""
    prompt: str | None = None
    """What a Hugging Face model reads before each text, such as "query: ". By default, the model's own."""
    fine_tune: bool | Literal["lora"] = False
    """Train the whole Hugging Face model, or with `lora` small adapters in it. Otherwise it is frozen."""
    max_tokens: int = 128
    """Longer texts are cut."""
    tokenizer: Literal["tweets", "spaces"] = "tweets"
    """How the built-in encoders' text is split into tokens. `spaces` is for text that is split already."""
    derive: Literal["sentiment", "mention"] | None = None
    """Make the label from raw tweets: from their emoji and emoticons, or whether they mention someone."""
    skew: float | str | None = None
    """Balance dev and test, and skew train: 0.5 is balanced, and 0.8 or "80/20" is 40/10/10/40."""
    train_rows: int | None = None
    """Train on this many rows, leaving dev and test as they are. By default, on all that `skew` allows."""
    balanced_attacker: bool = False
    """Balance dev and test, and fit the attackers on balanced rows in place of the train rows."""
    dev_fraction: float = 0.15
    """The share of rows held out for the search, unless the data has a dev split."""
    test_fraction: float = 0.15
    """The share of rows held out for the final scores, unless the data has a test split."""
    folds: int | None = None
    """For small tables: score each trial on all train and dev rows, by cross-validation in so many folds."""

    def __post_init__(self) -> None:
        forms = self.date_format.values() if isinstance(self.date_format, dict) else [self.date_format]
        for form in forms:
            if form is not None and not re.search("%[yYG]", form):
                raise InputError(
                    f'`date_format` takes the codes of strftime, with a year, as in "%m%Y"; not {form!r}.'
                )
        if self.encoder is not None and is_built_in(self.encoder):
            object.__setattr__(self, "encoder", self.encoder.casefold())
        if isinstance(self.text, list):
            self._check_pair(self.text)
        if self.skew is not None:
            # Stored as a number, so that 80/20 and 0.8 are one study.
            object.__setattr__(self, "skew", _share(self.skew))
        if self.train_rows is not None and self.train_rows < 2:
            raise InputError(
                f"`train_rows` is the number of rows to train on, and cannot be {self.train_rows}."
            )
        if self.decision is not None and self.threshold is not None:
            check_share("threshold", self.threshold)
        if self.task == "classification" and (self.loss or self.exposure):
            raise InputError("`loss` and `exposure` are for a regression, and `task` is classification.")
        if not 1 < self.tweedie_power < 2:
            raise InputError(f"`tweedie_power` must be above 1 and below 2, not {self.tweedie_power:g}.")
        if self.is_encoder:
            self._check_encoder()
        if self.split and self.split_by_time:
            raise InputError("Give `split` or `split_by_time`, not both.")
        if self.weight and (self.skew is not None or self.balanced_attacker):
            raise InputError(
                "`weight` would undo the balance that `skew` and `balanced_attacker` make. Remove one."
            )
        if self.folds is not None:
            self._check_folds(self.folds)

    def _check_pair(self, columns: list[str]) -> None:
        if len(columns) < 2:
            object.__setattr__(self, "text", next(iter(columns), None))
        elif len(columns) > 2:
            raise InputError(f"`text` takes one column or a pair, not {len(columns)}. Join the others first.")
        elif self.derive or self.is_encoder:
            raise InputError(
                f"`{'derive' if self.derive else 'task: encoder'}` takes one `text`, not a pair."
            )

    def _check_encoder(self) -> None:
        for key in _NEED_LABEL:
            if (value := getattr(self, key)) is not None and value is not False:
                raise InputError(f"`{key}` needs a label, and a study with `task: encoder` trains on none.")
        if self.text and not self.is_pretrained:
            raise InputError(
                "With `task: encoder`, a text needs a pretrained `encoder` whose vectors are to be cleaned, "
                "such as sentence-transformers/all-MiniLM-L6-v2."
            )

    @property
    def is_encoder(self) -> bool:
        return self.task == "encoder"

    @property
    def probe_columns(self) -> list[str]:
        """An encoder trains on no label, so one that is named is only probed."""
        return list(dict.fromkeys([*[self.label] * bool(self.label and self.is_encoder), *self.probes]))

    def _check_folds(self, folds: int) -> None:
        if not 2 <= folds <= MOST_FOLDS:
            raise InputError(f"`folds` must be from 2 to {MOST_FOLDS}, not {folds}.")
        if self.split_by_time:
            raise InputError(
                "`folds` would train on later rows than it scores, which `split_by_time` forbids."
            )
        if self.text:
            raise InputError("`folds` is for tables and vectors, and cannot be used with `text`.")
        for key in ("skew", "train_rows", "balanced_attacker"):
            if getattr(self, key) is not None and getattr(self, key) is not False:
                raise InputError(
                    f"`folds` mixes the train and dev rows, which `{key}` sets apart. Remove one."
                )

    @property
    def decision(self) -> Decision | None:
        return decision_of(self.threshold, self.select_rate)

    @property
    def asks_regression(self) -> bool:
        return self.task == "regression" or bool(self.loss or self.exposure)

    @property
    def is_pretrained(self) -> bool:
        """Whether `encoder` names a Hugging Face model."""
        return self.encoder is not None and not is_built_in(self.encoder)

    @property
    def text_columns(self) -> list[str]:
        return [self.text] if isinstance(self.text, str) else list(self.text or ())

    @property
    def protected_columns(self) -> list[str]:
        return [self.protected] if isinstance(self.protected, str) else list(self.protected)

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(**{option.name: getattr(self, option.name) for option in fields(ReadOptions)})


def is_built_in(encoder: object) -> bool:
    return str(encoder).casefold() in (NGRAMS, LSTM)


def _share(skew: float | str) -> float:
    """Convert a skew to a share. It may be written 0.8, 80%, 80/20, 4:1 or 40/10/10/40."""
    text = str(skew).strip()
    try:
        parts = [float(part) for part in re.split("[/:]", text.removesuffix("%"))]
    except ValueError:
        parts = []
    if len(parts) == 4 and parts == parts[::-1]:
        parts = parts[:2]
    if len(parts) == 1:
        parts.append((100 if text.endswith("%") else 1) - parts[0])
    if len(parts) != 2 or not (min(parts) >= 0 and 0 < sum(parts) < float("inf")):
        raise InputError(
            f"`skew` is a share from 0 to 1, such as 0.8, or a ratio such as 80/20; not {skew!r}."
        )
    return round(parts[0] / sum(parts), 12)
