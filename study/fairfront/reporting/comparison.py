"""Several studies' fronts, side by side."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

from fairfront.core import pareto
from fairfront.core.results import SPLITS, Results, Split, Trial
from fairfront.findings.doubts import doubts
from fairfront.findings.measurements import measured
from fairfront.findings.ranking import Ranking, Unranked, rank
from fairfront.reporting.charts import STYLES, Pair, axis_pairs
from fairfront.reporting.formats import (
    listed,
    named,
)
from fairfront.reporting.report.payload import chart_scores
from fairfront.reporting.report.templates import render_page
from fairfront.reporting.tables.writer import Column, Row, Table
from fairfront.reporting.wording.cautions import doubt_sentences
from fairfront.reporting.wording.ranking import ranking_sentences
from fairfront_train.errors import InputError
from fairfront_train.metrics import Metric
from fairfront_train.user_code import of_data

_MOST_PARTS = 5


@dataclass(frozen=True)
class Comparison:
    """The fronts of several studies, side by side, as `fairfront.compare` returns them.

    Each study keeps its own front. Hypervolumes are taken over the objectives that all the studies share.

    Attributes
    ----------
    studies : sequence
        The results of each of the two to seven studies, in the order given.
    labels : list of str
        Each study's name, with the end of its folder's path added where two names are alike.
    objectives : list of str
        The metrics over which hypervolume is taken.
    same_data : bool
        Whether all the studies used the same rows in the same splits.
    warnings : list of str
        A sentence for each thing that makes the comparison unfair.
    verdict : list of str
        Sentences that say which front is better on test rows and by how much, or why that cannot be said.
    best : str or None
        The label of the study whose front is clearly better than every other, if there is one.
    splits : list of str
        `dev`, and also `test` once a front has been scored on test rows.
    references : dict
        The reference lines for leakage on each split, if the studies share their data.

    Examples
    --------
    >>> comparison = fairfront.compare("census", "census-wide")
    >>> comparison.warnings
    """

    studies: Sequence[Results]

    def __post_init__(self) -> None:
        if not 2 <= len(self.studies) <= len(STYLES):
            raise InputError(f"Give 2 to {len(STYLES)} studies to compare, not {len(self.studies)}.")

    @property
    def objectives(self) -> list[str]:
        """The objectives that all the studies share. If they share none, accuracy, gap and leakage."""
        return [metric.name for metric in self._goals]

    @property
    def pairs(self) -> list[Pair]:
        return axis_pairs(self._goals, self._shared("searched"))

    @cached_property
    def _goals(self) -> list[Metric]:
        return self._shared("goals") or self._shared("searched")

    def _shared(self, which: str) -> list[Metric]:
        """Two studies' own metrics of one name are not the same if their directions differ."""
        first, *others = (getattr(study, which) for study in self.studies)
        return [metric for metric in first if all(metric in own for own in others)]

    @cached_property
    def labels(self) -> list[str]:
        """The studies' names, with their folders where two are alike. One that is given twice is numbered."""
        labels = []
        for study in self.studies:
            namesakes = [other.folder for other in self.studies if other.name == study.name]
            folder = _distinct_end(study.folder, namesakes)
            labels.append(f"{study.name} ({folder})" if len(set(namesakes)) > 1 else study.name)
        uses = Counter(labels)
        return [label if uses[label] == 1 else f"{label} ({i})" for i, label in enumerate(labels, 1)]

    @property
    def verdict(self) -> list[str]:
        return ranking_sentences(self._ranking)

    @property
    def best(self) -> str | None:
        return self._ranking.best if isinstance(self._ranking, Ranking) else None

    @cached_property
    def _ranking(self) -> Ranking | Unranked:
        return rank(dict(zip(self.labels, self.studies, strict=True)))

    @cached_property
    def same_data(self) -> bool:
        return all(
            of_data(study.fingerprint) == of_data(self.studies[0].fingerprint) for study in self.studies
        )

    @cached_property
    def warnings(self) -> list[str]:
        """What makes the comparison unfair."""
        first, warnings = self.studies[0], []
        for label, study in zip(self.labels, self.studies, strict=True):
            parts = of_data(first.fingerprint | study.fingerprint)
            if changed := [
                part for part in parts if first.fingerprint.get(part) != study.fingerprint.get(part)
            ]:
                if len(changed) > _MOST_PARTS:
                    changed[_MOST_PARTS:] = [f"{len(changed) - _MOST_PARTS} more"]
                warnings.append(
                    f"The data of {label} differs from that of {self.labels[0]} (in {listed(changed)}), "
                    "so their figures may not be comparable."
                )
            if study.state != "finished":
                warnings.append(f"{label} has not finished, so its front may change.")
        unlike: dict[str, Callable[[Results], object]] = {
            f"objectives; hypervolume is over {listed(self.objectives)}": lambda study: set(study.goals),
            "constraints, which cut their fronts in different places": lambda study: set(study.constraints),
            "`repeats`, and a front over fewer seeds owes more to luck": lambda study: study.repeats,
            "numbers of trials, and a longer search has the advantage": lambda study: len(study.trials),
        }
        differing = (what for what, of in unlike.items() if any(of(s) != of(first) for s in self.studies))
        return [*warnings, *(f"The studies have different {what}." for what in differing)]

    @cached_property
    def splits(self) -> list[Split]:
        return ["dev", "test"] if any(t.test for study in self.studies for t in study.front) else ["dev"]

    def hypervolume(self, study: Results, split: Split) -> float | None:
        """The share of all possible scores that a study's front beats. The front is always chosen on dev.

        Parameters
        ----------
        study : Results
            One of `studies`.
        split : {"dev", "test"}
            The rows whose scores count.

        Returns
        -------
        float or None
            A number between 0 and 1, or None until every point of the front has scores on that split.

        Examples
        --------
        >>> comparison.hypervolume(comparison.studies[0], "test")
        """
        points = [trial.test if split == "test" else trial.dev for trial in study.front]
        is_scored = points and all(goal.name in point for point in points for goal in self._goals)
        return pareto.hypervolume(points, self._goals) if is_scored else None

    def to_json(self) -> dict[str, Any]:
        """Give what `fairfront compare --json` prints.

        Returns
        -------
        dict
            The keys are `objectives`, `same_data`, `warnings`, `studies`, `verdict`, `best` and `leads`.

        Examples
        --------
        >>> comparison.to_json()["same_data"]
        """
        studies = [
            {
                "name": label,
                "id": study.id,
                "folder": study.folder,
                "state": study.state,
                "trials": len(study.trials),
                "hypervolume": {
                    "dev": self.hypervolume(study, "dev"),
                    "test": self.hypervolume(study, "test"),
                },
                "front": [_point_json(study, trial) for trial in study.front],
                "simple_methods": [_point_json(study, trial) for trial in study.simple],
            }
            for label, study in zip(self.labels, self.studies, strict=True)
        ]
        return {
            "objectives": self.objectives,
            "same_data": self.same_data,
            "warnings": self.warnings,
            "studies": studies,
            "verdict": self.verdict,
            "best": self.best,
            "leads": list(map(asdict, self._ranking.leads)) if isinstance(self._ranking, Ranking) else [],
        }

    def table(self) -> list[list[str]]:
        """List each study's hypervolumes and its recommended model.

        Returns
        -------
        list of list of str
            A header, and then a row for each study.

        Examples
        --------
        >>> header, *rows = comparison.table()
        """
        return self.summary().lines()

    def summary(self) -> Table:
        """Give the cells of `table` in a form that can be printed.

        Returns
        -------
        Table
            It has `text()`, `markdown()` and `latex()` forms.

        Examples
        --------
        >>> print(comparison.summary().markdown())
        """
        metrics, rows = self._shared("headline"), []
        for label, study in zip(self.labels, self.studies, strict=True):
            volumes = [self.hypervolume(study, "dev"), self.hypervolume(study, "test")]
            choice = "–"
            if trial := study.recommended:
                mark, figures = (
                    " (in doubt)" * bool(doubts(study, trial)),
                    measured(trial, trial.split, metrics),
                )
                choice = f"trial {trial.number} ({trial.method}){mark}: {trial.split} {named(figures)}"
            cells = ["–" if volume is None else f"{volume:.4f}" for volume in volumes]
            rows.append(Row([label, str(len(study.trials)), str(len(study.front)), *cells, choice]))
        counts = [
            Column(name, figures=True) for name in ("Trials", "Front", "Dev hypervolume", "Test hypervolume")
        ]
        return Table([Column("Study"), *counts, Column("Recommended")], rows)

    def to_html(self) -> str:
        """Overlay the fronts.

        Returns
        -------
        str
            One HTML page that works offline.

        Examples
        --------
        >>> page = comparison.to_html()
        """
        metrics = [metric.name for metric in self._shared("headline")]
        studies = [
            {
                "label": label,
                "style": style._asdict(),
                "front": [
                    {"number": trial.number, "method": trial.method, "doubts": doubt_sentences(study, trial)}
                    | {split: chart_scores(trial.scores(split), metrics) for split in SPLITS}
                    for trial in study.front
                ],
            }
            for label, style, study in zip(self.labels, STYLES, self.studies, strict=False)
        ]
        pairs = [[x.name, y.name] for x, y in self.pairs]
        payload = {"metrics": metrics, "pairs": pairs, "studies": studies, "references": self.references}
        return render_page("compare.jinja", self.studies[0].metrics, payload, comparison=self)

    @property
    def references(self) -> dict[str, dict[str, float]]:
        """Reference lines belong to the data, so studies of different data get none."""
        return max((study.references for study in self.studies), key=len) if self.same_data else {}


def _point_json(study: Results, trial: Trial) -> dict[str, Any]:
    found = {name: getattr(trial, name) for name in ("number", "method", "params", "dev", "test")}
    return found | {"recommended": trial is study.recommended, "doubts": doubt_sentences(study, trial)}


def _distinct_end(folder: str, folders: Sequence[str]) -> str:
    """The fewest last parts of the path that no other of the folders ends in."""
    parts, others = PurePath(folder).parts, [PurePath(other).parts for other in folders if other != folder]
    unique = (n for n in range(1, len(parts)) if all(other[-n:] != parts[-n:] for other in others))
    return str(PurePath(*parts[-next(unique, len(parts)) :]))
