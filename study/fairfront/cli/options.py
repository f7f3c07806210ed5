"""Arguments and options that several commands share."""

from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from fairfront_train.errors import InputError

Data = Annotated[
    str, Argument(metavar="DATA", help="A data file, a paper's folder or a study.yaml.", show_default=False)
]
Folder = Annotated[Path, Argument(metavar="DIR", help="A study's folder.", show_default=False)]
Label = Annotated[str | None, Option(metavar="COL", help="The column to predict.")]
Protected = Annotated[
    list[str] | None, Option(metavar="COL", help="The protected column. Repeat for several.")
]
Task = Annotated[
    str | None, Option(metavar="KIND", help="classification, regression, or encoder for no label.")
]
Probes = Annotated[
    list[str] | None, Option("--probe", metavar="COL", help="A label that h should keep. Repeat for several.")
]
Loss = Annotated[str | None, Option(metavar="NAME", help="squared, absolute, poisson, gamma or tweedie.")]
Exposure = Annotated[str | None, Option(metavar="COL", help="What a numeric label is proportional to.")]
Split = Annotated[str | None, Option(metavar="COL", help="A column that holds train, dev or test.")]
SplitByTime = Annotated[
    str | None, Option(metavar="COL", help="Hold out the latest rows, by this column of dates or numbers.")
]
GroupBy = Annotated[str | None, Option(metavar="COL", help="A column that names a person.")]
Weight = Annotated[str | None, Option(metavar="COL", help="A column of survey or sample weights.")]
Threshold = Annotated[
    float | None, Option(metavar="P", help="Predict the positive class from this probability up.")
]
SelectRate = Annotated[
    float | None, Option(metavar="SHARE", help="Predict the positive class for this share of rows.")
]
Incumbent = Annotated[
    str | None, Option(metavar="COL", help="The scores of the model in use, to compare with.")
]
Folds = Annotated[int | None, Option(metavar="K", help="For small tables: score trials by cross-validation.")]
Text = Annotated[list[str] | None, Option(metavar="COL", help="A column of text. Repeat for a pair.")]
Encoder = Annotated[
    str | None,
    Option(metavar="NAME", help="ngrams (the default), lstm, or a Hugging Face model's name or folder."),
]
FineTune = Annotated[
    bool | None,
    Option("--fine-tune/--frozen", help="Whether the Hugging Face model trains. Frozen by default."),
]
Lora = Annotated[bool, Option("--lora", help="Fine-tune only small adapters in the Hugging Face model.")]
Derive = Annotated[
    str | None, Option(metavar="TASK", help="Make the label from raw tweets: sentiment or mention.")
]
Skew = Annotated[
    str | None, Option(metavar="RATIO", help="Skew train, as in 80/20 or 0.5, and balance dev and test.")
]
Seed = Annotated[int | None, Option(metavar="N", help="Decides every random choice. 0 by default.")]
TrustCode = Annotated[bool, Option("--trust-code", help="Run the model's module.py, if it has one.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any key of study.yaml. Repeat for several.")
]
Trials = Annotated[int | None, Option(metavar="N", help="Search trials in all, baselines included.")]
RetryFailed = Annotated[bool, Option("--retry-failed", help="Run the failed trials again.")]
Remote = Annotated[
    str | None,
    Option(metavar="URL", help="Read from this cluster. DIR is then a study's name or study.yaml."),
]


def spec_keys(context: Context, *, apart_from: Collection[str] = ()) -> dict[str, Any]:
    """What `--set` gives, and each flag that was given and is named after a key of study.yaml."""
    from fairfront.spec.schema import StudySpec
    from fairfront.spec.yaml_file import parse_assignments

    names = {entry.name for entry in fields(StudySpec)} - {"data", *apart_from}
    flags = {key: value for key, value in context.params.items() if key in names and value not in (None, ())}
    flags |= {key: list(value) for key, value in flags.items() if isinstance(value, tuple)}
    if context.params.get("lora"):
        if flags.get("fine_tune") is False:
            raise InputError("Give --lora or --frozen, not both.")
        flags["fine_tune"] = "lora"
    assigned = parse_assignments(context.params["assignments"])
    for key in sorted(assigned.keys() & flags.keys()):
        raise InputError(f"`{key}` is given twice, by its flag and by --set.")
    return assigned | flags
