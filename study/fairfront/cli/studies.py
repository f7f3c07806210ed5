"""The commands that run a study."""

import warnings
from pathlib import Path
from typing import Annotated

from typer import Option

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

    _conclude(studies.demo(out, **options.given(trials=trials)).folder)


def run(
    data: options.Data,
    label: options.Label = None,
    protected: options.Protected = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The study's folder.")] = None,
    text: options.Text = None,
    encoder: options.Encoder = None,
    fine_tune: options.FineTune = None,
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
    objective: Annotated[
        list[str] | None, Option(metavar="METRIC", help="An objective. Repeat for several.")
    ] = None,
    constraint: Annotated[list[str] | None, Option(metavar="LIMIT", help='Such as "accuracy>=0.83".')] = None,
    trials: options.Trials = None,
    sampler: Annotated[str | None, Option(metavar="NAME", help="tpe, gp, nsga2, random or grid.")] = None,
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
    from fairfront.spec.yaml_file import parse_assignments

    flags = options.given(
        label=label,
        protected=protected or None,
        out=out,
        text=text,
        encoder=encoder,
        fine_tune=fine_tune,
        derive=derive,
        skew=skew,
        split=split,
        split_by_time=split_by_time,
        group_by=group_by,
        weight=weight,
        threshold=threshold,
        select_rate=select_rate,
        incumbent=incumbent,
        folds=folds,
        space=space,
        objectives=",".join(objective) if objective else None,
        constraints=constraint or None,
        trials=trials,
        sampler=sampler,
        repeats=repeats,
        prune=prune,
        seed=seed,
        concurrency=concurrency,
        gpus_per_trial=gpus_per_trial,
        address=address,
    )
    _conclude(Path(run_spec(data, parse_assignments(assignments) | flags).folder))


def resume(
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
    from fairfront.spec.yaml_file import parse_assignments

    flags = options.given(
        trials=trials, concurrency=concurrency, gpus_per_trial=gpus_per_trial, address=address
    )
    keys = parse_assignments(assignments) | flags
    # The closing summary says the same.
    with warnings.catch_warnings(action="ignore", category=queries.ColumnWarning):
        study = studies.resume(folder, retry_failed=retry_failed, **keys)
    _conclude(study.folder)


def _conclude(folder: Path) -> None:
    from fairfront.reporting.terminal.closing import closing_lines
    from fairfront.reporting.terminal.front import front_table
    from fairfront.reporting.wording.failures import failure_lines
    from fairfront.store.record import load
    from fairfront.system.commands import command
    from fairfront.system.terminal import printable, stdout

    results, console = load(folder), stdout()
    console.print(front_table(results), soft_wrap=False)
    for line in ["", *closing_lines(results), ""]:
        console.print(printable(line), soft_wrap=not console.is_terminal)
    lines = [f"Report:  {folder / 'report.html'}", f"Browse:  {command('ui', folder)}"]
    if results.recommended:
        lines.append(f"Export:  {command('export', folder, '--out', 'model')}")
    if results.state != "finished":
        lines.append(f"Go on:   {command('resume', folder)}")
    console.print(printable("\n".join([*lines, *failure_lines(results)])))


COMMANDS = [demo, run, resume]
