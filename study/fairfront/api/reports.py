"""The `report` and `compare` commands as Python functions."""

from os import PathLike
from pathlib import Path

from fairfront.core.results import Results
from fairfront.reporting import tables
from fairfront.reporting.comparison import Comparison
from fairfront.reporting.files import write_text
from fairfront.reporting.page import write_report
from fairfront.reporting.table import to_csv
from fairfront.store import record
from fairfront_train.errors import InputError

_Location = str | PathLike[str]
_FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def report(folder: _Location, *, out: _Location | None = None, paper: _Location | None = None) -> Path:
    """Write a study's report, as one HTML file that works offline.

    Parameters
    ----------
    folder : path or Study
        The study's folder.
    out : path, optional
        The .html file to write. By default it is report.html in the study's folder.
    paper : path, optional
        A folder that gets the figures as PNG, SVG and PDF, the front as CSV, Markdown and LaTeX, and the
        trials as CSV.

    Returns
    -------
    Path
        The HTML file.

    Examples
    --------
    >>> fairfront.report("hiring", paper="paper")
    """
    results = record.load(Path(folder))
    path = Path(results.folder) / "report.html" if out is None else _checked(out, (".html",))
    write_report(results, path)
    if paper is not None:
        _write_paper(results, Path(paper).expanduser())
    return path


def compare(*folders: _Location, out: _Location | None = None) -> Comparison:
    """Compare the fronts of several studies.

    Parameters
    ----------
    *folders : path or Study
        The folders of two to seven studies.
    out : path, optional
        A page (.html) or a figure (.png, .svg or .pdf) to write, with the fronts overlaid.

    Returns
    -------
    Comparison
        Each study's hypervolume and front, and warnings where the studies are not comparable.

    Examples
    --------
    >>> fairfront.compare("hiring", "hiring-core", out="fronts.html").warnings
    """
    path = None if out is None else _checked(out, (".html", *_FIGURE_SUFFIXES))
    comparison = Comparison([record.load(Path(folder)) for folder in folders])
    if path and path.suffix.lower() == ".html":
        write_text(path, comparison.to_html())
    elif path:
        from fairfront.reporting.figures import comparison_figure, save_figure

        save_figure(comparison_figure(comparison), path)
    return comparison


def _checked(out: _Location, suffixes: tuple[str, ...]) -> Path:
    """The suffix also keeps a slip of the keyboard from overwriting data or a study's database."""
    if Path(out).suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {out}: give a file name that ends in {' or '.join(suffixes)}.")
    return Path(out).expanduser()


def _write_paper(results: Results, folder: Path) -> None:
    from fairfront.reporting.figures import save_figure, study_figures

    write_text(folder / "front.csv", to_csv(tables.front_frame(results)))
    write_text(folder / "trials.csv", to_csv(tables.trials_frame(results)))
    write_text(folder / "front.md", tables.front_markdown(results))
    write_text(folder / "front.tex", tables.front_latex(results))
    for name, figure in study_figures(results).items():
        for suffix in _FIGURE_SUFFIXES:
            save_figure(figure, folder / f"{name}{suffix}")
