"""What a reproduction found, and the files that it is written to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from fairfront.reporting.figures.plots import save_figure
from fairfront.reporting.formats import counted, listed
from fairfront.reporting.tables.writer import markdown_text
from fairfront.reproduction.budgets import budget_note
from fairfront.reproduction.experiments import Experiment
from fairfront.reproduction.manifest import Manifest
from fairfront.reproduction.tables import Cell, Measured, Published, ResultTable
from fairfront.system.commands import resume_command
from fairfront.system.files import write_atomically
from fairfront.system.outputs import check_output

MAIN = "table"
SUMMARY = "summary.md"
STRONGEST = "Strongest is the best of the paper's attacker and the full audit's: a lower bound on leakage."

Runs = list[dict[str, float]]
"""The metrics of one method under each seed."""


@dataclass(frozen=True)
class Findings:
    title: str
    tables: dict[str, ResultTable]
    figures: dict[str, Figure]

    def write(self, folder: Path, reads: Sequence[object] = ()) -> None:
        # Any of these may be a link to a file that must stay.
        for path in (
            folder / SUMMARY,
            *folder.glob(f"{MAIN}.*"),
            *folder.glob("tables/*"),
            *folder.glob("figures/*"),
        ):
            if self._writes(path):
                check_output(path, reads=[folder, *reads], rewrites=folder)
        for name, figure in self.figures.items():
            for suffix in (".png", ".svg", ".pdf"):
                save_figure(figure, folder / "figures" / f"{name}{suffix}")
        parts = [f"# {markdown_text(self.title)}\n"]
        parts += [table.markdown() for table in self.tables.values() if table.in_summary]
        parts += [f"![{name}](figures/{name}.png)\n" for name in self.figures]
        write_atomically(folder / SUMMARY, "\n".join(parts))
        # The main table comes last, so that whoever waits for it finds the rest too.
        for name, table in sorted(self.tables.items(), key=lambda item: item[0] == MAIN):
            table.write(folder / name if name == MAIN else folder / "tables" / name)

    def _writes(self, path: Path) -> bool:
        return path.name == SUMMARY or path.stem in (
            self.figures if path.parent.name == "figures" else self.tables
        )


def column(runs: Runs, metric: str) -> list[float]:
    return [run[metric] for run in runs if metric in run]


def cells(
    runs: Runs, metrics: Iterable[str], published: Mapping[str, Published] | None = None
) -> dict[str, Cell]:
    figures = published or {}
    return {"seeds": len(runs)} | {name: Measured(column(runs, name), figures.get(name)) for name in metrics}


def reading_note(manifest: Manifest, experiment: Experiment, split: str, *, published: bool = False) -> str:
    rows = experiment.rows
    note = (
        f"Percentages on {rows[split]:,} {split} rows, as mean ± standard deviation over "
        f"{counted(manifest.seeds, 'seed')}; {rows['train']:,} train rows. {budget_note(manifest)}"
    )
    return note + " The paper's figures are in brackets." * published


def failure_notes(experiments: Sequence[Experiment]) -> list[str]:
    return [
        f"These runs failed and are left out: {listed([repr(name) for name in experiment.failures])}. "
        f"The report of the study {experiment.results.name!r} says why. "
        f"To retry them: {resume_command(experiment.results.folder, retry_failed=True)}"
        for experiment in experiments
        if experiment.failures
    ]
