"""The commands that run a study."""

import warnings
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from fairfront.cli import options

Address = Annotated[str | None, Option(metavar="RAY", help="A Ray cluster, as HOST:PORT or auto.")]
Gpus = Annotated[float | None, Option(metavar="X", help="A fraction lets trials share a card.")]
Concurrency = Annotated[int | None, Option(metavar="N", help="The most trials at once.")]


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The study's folder.")] = Path("fairfront-demo"),
    trials: options.Trials = None,
) -> None:
    """Run a study of income and sex on the UCI Adult data."""
    from fairfront.api import studies

    _conclude(studies.demo(out, trials=studies.DEMO_TRIALS if trials is None else trials).folder)


def run(
    context: Context,
    data: options.Data,
    label: options.Label = None,
    protected: options.Protected = None,
    task: options.Task = None,
    probes: options.Probes = None,
    loss: options.Loss = None,
    exposure: options.Exposure = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The study's folder. DATA-study by default.")
    ] = None,
    text: options.Text = None,
    encoder: options.Encoder = None,
    fine_tune: options.FineTune = None,
    lora: options.Lora = False,
    derive: options.Derive = None,
    skew: options.Skew = None,
    split: options.Split = None,
    split_by_time: options.SplitByTime = None,
    group_by: options.GroupBy = None,
    weight: options.Weight = None,
    threshold: options.Threshold = None,
    select_rate: options.SelectRate = None,
    incumbent: options.Incumbent = None,
    folds: options.Folds = None,
    space: Annotated[str | None, Option(metavar="NAME", help="A preset search space.")] = None,
    objectives: Annotated[
        list[str] | None, Option("--objective", metavar="METRIC", help="An objective. Repeat for several.")
    ] = None,
    constraints: Annotated[
        list[str] | None, Option("--constraint", metavar="LIMIT", help='Such as "accuracy>=0.83".')
    ] = None,
    trials: options.Trials = None,
    sampler: Annotated[
        str | None, Option(metavar="NAME", help="front, tpe, gp, nsga2, random, grid or FILE:NAME.")
    ] = None,
    repeats: Annotated[int | None, Option(metavar="N", help="The seeds for each setting.")] = None,
    prune: Annotated[bool | None, Option("--prune/--no-prune", help="Stop hopeless trials early.")] = None,
    seed: options.Seed = None,
    concurrency: Concurrency = None,
    gpus_per_trial: Gpus = None,
    address: Address = None,
    assignments: options.Assignments = None,
) -> None:
    """Search, audit the front and report. Repeating the command resumes the study."""
    from fairfront.execution.runner import run_spec

    # Each may name several.
    joined = {"objectives": ",".join(objectives)} if objectives else {}
    _conclude(Path(run_spec(data, options.spec_keys(context) | joined).folder))


def resume(
    context: Context,
    folder: options.Folder,
    trials: Annotated[int | None, Option(metavar="N", help="The new total of search trials.")] = None,
    retry_failed: options.RetryFailed = False,
    concurrency: Concurrency = None,
    gpus_per_trial: Gpus = None,
    address: Address = None,
    assignments: options.Assignments = None,
) -> None:
    """Finish an interrupted study, or add trials to it."""
    from fairfront.api import queries, studies

    # The closing summary says the same.
    with warnings.catch_warnings(action="ignore", category=queries.ColumnWarning):
        study = studies.resume(folder, retry_failed=retry_failed, **options.spec_keys(context))
    _conclude(study.folder)


def _conclude(folder: Path) -> None:
    from fairfront.reporting.terminal.closing import closing_lines
    from fairfront.reporting.terminal.front import FrontTable
    from fairfront.reporting.wording.failures import failure_lines
    from fairfront.store.record import load
    from fairfront.system.commands import command
    from fairfront.system.terminal import printable, stdout

    results, console = load(folder), stdout()
    console.print(FrontTable(results), soft_wrap=False)
    for line in ["", *closing_lines(results), ""]:
        console.print(printable(line), soft_wrap=not console.is_terminal)
    lines = [f"Report:  {folder / 'report.html'}", f"Browse:  {command('ui', folder)}"]
    if results.recommended:
        lines.append(f"Export:  {command('export', folder, '--out', 'model')}")
    if results.state != "finished":
        lines.append(f"Go on:   {command('resume', folder)}")
    console.print(printable("\n".join([*lines, *failure_lines(results)])))


COMMANDS = [demo, run, resume]
