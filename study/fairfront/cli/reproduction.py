"""The command that reproduces a paper."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from fairfront.cli import options
from fairfront.cli.studies import Address, Concurrency, Gpus


def reproduce(
    context: Context,
    paper: Annotated[str, Argument(metavar="PAPER", help="han2021 or elazar2018.", show_default=False)],
    data: options.Data,
    label: options.Label = None,
    protected: options.Protected = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder for studies, tables and figures.")
    ] = None,
    text: options.Text = None,
    encoder: Annotated[
        str | None,
        Option(
            metavar="NAME", help="A frozen Hugging Face model: Han's fixed encoder, Elazar's pretrained one."
        ),
    ] = None,
    derive: options.Derive = None,
    skew: options.Skew = None,
    split: options.Split = None,
    group_by: options.GroupBy = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Trainings of each method. 3 by default.")] = None,
    budget: Annotated[
        str | None, Option(metavar="NAME", help="paper or small. By default, paper from 100,000 train rows.")
    ] = None,
    seed: options.Seed = None,
    concurrency: Concurrency = None,
    gpus_per_trial: Gpus = None,
    address: Address = None,
    assignments: options.Assignments = None,
) -> None:
    """Run a paper's experiments and write its tables and figures. Repeating the command resumes it."""
    from fairfront.reproduction import runner
    from fairfront.system.terminal import printable, stdout

    findings = runner.start(paper, data, options.spec_keys(context), seeds=seeds, budget=budget)
    console, told = stdout(), set()
    for table in (table for table in findings.tables.values() if table.in_summary):
        console.print(printable(table.title), style="bold")
        console.print(table.for_terminal(), soft_wrap=False)
        for note in (note for note in table.notes if note not in told):
            console.print(printable(note), soft_wrap=not console.is_terminal)
        told.update(table.notes)
        console.print()


COMMANDS = [reproduce]
