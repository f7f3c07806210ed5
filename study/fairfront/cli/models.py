"""The commands that export a model and use it."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from fairfront.cli import options

ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="An exported model.", show_default=False)]
Rows = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="Raw rows, as the study had them; or a .txt file of a text a line.",
        show_default=False,
    ),
]
Strict = Annotated[bool, Option("--strict", help="Refuse rows that would draw a warning, and write nothing.")]


@contextmanager
def _plain_warnings() -> Iterator[None]:
    """Prints warnings as sentences, without Python's file and line."""
    from fairfront.system.terminal import printable
    from fairfront_train.errors import InputWarning

    with warnings.catch_warnings(action="always", category=InputWarning):
        warnings.showwarning = lambda message, *_, **__: print(
            f"Warning: {printable(message)}", file=sys.stderr
        )
        yield


def export(
    folder: options.Folder,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to write, or the ONNX file.")],
    trial: Annotated[int | None, Option(metavar="N", help="This trial.")] = None,
    where: Annotated[
        str | None, Option(metavar="LIMITS", help='The most accurate that meets "leakage<=0.55" on dev.')
    ] = None,
    address: options.Remote = None,
    study_id: Annotated[str | None, Option(metavar="ID", help="Refuse unless the study has this id.")] = None,
    format: Annotated[
        Literal["folder", "onnx"], Option(help="A folder for Python and MLflow, or one ONNX file.")
    ] = "folder",
    trust_code: options.TrustCode = False,
) -> None:
    """Write one model, by default the recommended one, with its preprocessing and a model card."""
    from fairfront.api.export import export_trial
    from fairfront.reporting.terminal.export import export_warnings, verdict_lines
    from fairfront.reporting.terminal.front import points_table
    from fairfront.reporting.terminal.progress import Progress
    from fairfront.system.terminal import printable, stdout

    results, chosen, replaced = export_trial(
        folder,
        out=out,
        trial=trial,
        where=where,
        address=address,
        study_id=study_id,
        format=format,
        trust_code=trust_code,
    )
    for warning in export_warnings(results, chosen, where):
        Progress().warn(warning)
    if format == "folder" and out.suffix == ".onnx":
        Progress().warn(f"{out} is a folder, and no ONNX file. For one, give --format onnx.")
    console = stdout()
    console.print(points_table(results, [chosen]), soft_wrap=False)
    for line in verdict_lines(results, chosen, where):
        console.print(printable(line))
    if replaced:
        console.print(printable(f"Replaced the model that was in {out}: {replaced}."))
    study = f"the study {results.name!r} (id {results.id})"
    console.print(printable(f"Exported trial {chosen.number} of {study} to {out}"))


def predict(
    model: ModelFolder,
    data: Rows,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The file to write.")],
    strict: Strict = False,
    trust_code: options.TrustCode = False,
) -> None:
    """Write a prediction, and any class's probability, for every row."""
    from fairfront.api import models
    from fairfront.system.terminal import printable

    with _plain_warnings():
        predictions = models.predict(model, data, out=out, strict=strict, trust_code=trust_code)
    print(f"Wrote {len(predictions):,} predictions to {printable(out)}")


def encode(
    model: ModelFolder,
    data: Rows,
    out: Annotated[Path, Option(metavar="FILE.npy", help="The file to write.")],
    strict: Strict = False,
    trust_code: options.TrustCode = False,
) -> None:
    """Write the representation of every row."""
    from fairfront.api import models
    from fairfront.system.terminal import printable

    with _plain_warnings():
        rows, width = models.encode(model, data, out=out, strict=strict, trust_code=trust_code).shape
    print(f"Wrote {rows:,} vectors of width {width:,} to {printable(out)}")


COMMANDS = [export, predict, encode]
