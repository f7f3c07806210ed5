"""The commands that export a model and use it."""

from pathlib import Path
from typing import Annotated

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


def export(
    folder: options.Folder,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to write.")],
    trial: Annotated[int | None, Option(metavar="N", help="This trial.")] = None,
    where: Annotated[
        str | None, Option(metavar="LIMITS", help='The most accurate that meets "leakage<=0.55" on dev.')
    ] = None,
    address: options.Remote = None,
) -> None:
    """Write one model, by default the recommended one, with its preprocessing and a model card."""
    from fairfront.api.export import export_trial
    from fairfront.core.pareto import parse_constraints
    from fairfront.reporting.terminal_tables import points_table
    from fairfront.system.terminal import printable, stdout

    results, chosen = export_trial(folder, out=out, trial=trial, where=where, address=address)
    console = stdout()
    console.print(points_table(results, [chosen]), soft_wrap=False)
    if not chosen.test:
        console.print("This model has not been scored on test rows, nor by the full suite of attackers.")
    for doubt in chosen.doubts:
        console.print(printable(doubt))
    for constraint in parse_constraints(where) if where else []:
        if constraint.metric in chosen.test:
            verdict = "meets" if constraint.holds(chosen.test) else "does not meet"
            console.print(f"On test it {verdict} {constraint}, at {chosen.test[constraint.metric]:.4f}.")
    console.print(f"Exported trial {chosen.number} to {printable(out)}")


def predict(
    model: ModelFolder,
    data: Rows,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The file to write.")],
) -> None:
    """Write a prediction and each class's probability for every row."""
    from fairfront.api import models
    from fairfront.system.terminal import printable

    print(f"Wrote {len(models.predict(model, data, out=out)):,} predictions to {printable(out)}")


def encode(
    model: ModelFolder,
    data: Rows,
    out: Annotated[Path, Option(metavar="FILE.npy", help="The file to write.")],
) -> None:
    """Write the representation of every row."""
    from fairfront.api import models
    from fairfront.system.terminal import printable

    rows, width = models.encode(model, data, out=out).shape
    print(f"Wrote {rows:,} vectors of width {width:,} to {printable(out)}")


COMMANDS = [export, predict, encode]
