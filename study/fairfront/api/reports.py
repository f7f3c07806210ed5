"""The `report` and `compare` commands as Python functions."""

from pathlib import Path

from fairfront.core.results import Results
from fairfront.reporting.comparison import Comparison
from fairfront.reporting.report.page import write_report
from fairfront.reporting.tables.frames import front_frame, trials_frame
from fairfront.reporting.tables.paper import front_latex, front_markdown
from fairfront.reporting.tables.writer import to_csv
from fairfront.store import record
from fairfront.system.files import Folder, is_stream, write_atomically
from fairfront.system.outputs import check_output
from fairfront_train.errors import InputError

_FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def report(folder: Folder, *, out: Folder | None = None, paper: Folder | None = None) -> Path:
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
    check_output(path, reads=_inputs(results), rewrites=results.folder)
    if paper is not None:
        _write_paper(results, Path(paper).expanduser())
    write_report(results, path)
    return path


def compare(*folders: Folder, out: Folder | None = None) -> Comparison:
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
    studies = [record.load(Path(folder)) for folder in folders]
    check_output(path, reads=[source for results in studies for source in _inputs(results)])
    comparison = Comparison(studies)
    if path and path.suffix.lower() not in _FIGURE_SUFFIXES:
        write_atomically(path, comparison.to_html())
    elif path:
        from fairfront.reporting.figures.plots import comparison_figure, save_figure

        save_figure(comparison_figure(comparison), path)
    return comparison


def _inputs(results: Results) -> list[object]:
    return [results.folder, results.spec.get("data"), results.spec.get("table")]


def _checked(out: Folder, suffixes: tuple[str, ...]) -> Path:
    """The suffix also keeps a slip of the keyboard from overwriting data. A device gets the page."""
    if Path(out).suffix.lower() not in suffixes and not is_stream(out):
        raise InputError(f"Cannot write {out}: give a file name that ends in {' or '.join(suffixes)}.")
    return Path(out).expanduser()


def _write_paper(results: Results, folder: Path) -> None:
    from fairfront.reporting.figures.plots import save_figure, study_figures

    texts = {
        "front.csv": to_csv(front_frame(results)),
        "trials.csv": to_csv(trials_frame(results)),
        "front.md": front_markdown(results),
        "front.tex": front_latex(results),
    }
    figures = {
        f"{name}{suffix}": figure
        for name, figure in study_figures(results).items()
        for suffix in _FIGURE_SUFFIXES
    }
    for name in (*texts, *figures):
        check_output(folder / name, reads=_inputs(results))
    for name, text in texts.items():
        write_atomically(folder / name, text)
    for name, figure in figures.items():
        save_figure(figure, folder / name)
