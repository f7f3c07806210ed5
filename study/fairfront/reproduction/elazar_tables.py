"""Elazar and Goldberg's tables and their figure of training."""

from dataclasses import replace

from fairfront.core.results import NO_ADVERSARY
from fairfront.reporting.formats import percent
from fairfront.reproduction import published
from fairfront.reproduction.claims import (
    claims_table,
)
from fairfront.reproduction.elazar_claims import elazar_claims
from fairfront.reproduction.elazar_measurements import CURVE_SEEDS, SINGLE, Measurements
from fairfront.reproduction.figures import Line, curves_figure
from fairfront.reproduction.findings import (
    MAIN,
    STRONGEST,
    Findings,
    Runs,
    cells,
    failure_notes,
    reading_note,
)
from fairfront.reproduction.manifest import Manifest
from fairfront.reproduction.tables import Cell, Measured, ResultTable
from fairfront.spec.schema import StudySpec
from fairfront_train.datasets.corpora.layouts import PAN16_ATTRIBUTES, recognise

_LEAKAGE = {"attacker": "Attacker", "leakage": "Strongest"}
_TASK_AND_LEAKAGE = {"accuracy": "Task", **_LEAKAGE}
_CONTEST = {"adversary_accuracy": "Adversary", "attacker": "Attacker", "delta": "Δ", "leakage": "Strongest"}
_CURVES = {"accuracy": "task", "adversary_accuracy": "adversary", "attacker_accuracy": "attacker"}
_TYPESET_EXAMPLES = 20


def findings(manifest: Manifest, measured: Measurements) -> Findings:
    writer = _Writer(manifest, measured)
    tables = {
        MAIN: writer.methods(),
        "direct": writer.direct(),
        "leakage": writer.leakage(),
        "curves": writer.curves(),
        "swap": writer.swap(),
        "unseen": writer.other_rows(),
        "consistency": writer.consistency(),
        "examples": writer.examples(),
        "claims": claims_table(elazar_claims(manifest, measured)),
    }
    lines = {name: writer.curve(metric) for metric, name in _CURVES.items()}
    caption = f"Mean ± standard deviation over seeds; budget: {manifest.budget}"
    figure = curves_figure(lines, measured.chance, caption)
    return Findings("Elazar and Goldberg (2018), reproduced", tables, {"curves": figure})


def has_published_figures(spec: StudySpec) -> bool:
    """The published figures that we hold are those for sentiment and race."""
    is_other_pair = spec.label == "mention" or spec.protected_columns[0] in PAN16_ATTRIBUTES
    return recognise(spec.data) in ("elazar2018", "twitteraae") and not is_other_pair


class _Writer:
    def __init__(self, manifest: Manifest, measured: Measurements) -> None:
        self._manifest, self._measured, self._study = manifest, measured, measured.balanced
        self._schema = self._study.dataset.schema
        self._published = published.ELAZAR if has_published_figures(self._study.spec) else {}
        self._reading = reading_note(manifest, self._study, "test", published=bool(self._published))
        self._reading += " They are for sentiment and race." * bool(self._published)

    def methods(self) -> ResultTable:
        measured, metrics = self._measured, {"accuracy": "Task", **_CONTEST}
        named = measured.methods | {f"skewed: {name}": runs for name, runs in measured.skewed_methods.items()}
        return ResultTable(
            "Adversaries' capacity, weight and number",
            {"method": "Method", **metrics},
            [
                {"method": name, **self._cells(name, runs, metrics), "budget": self._manifest.budget}
                for name, runs in named.items()
            ],
            [
                self._reading,
                "Adversary, Attacker and Strongest are balanced accuracies on the attribute, with chance at "
                f"{percent(measured.chance)}. Attacker is the paper's, fitted after training; Δ is Attacker "
                f"minus Adversary. {STRONGEST}",
                "In the control an adversary learns but the encoder ignores it.",
                self._skew_note(),
                *failure_notes([measured.balanced, measured.skewed]),
            ],
        )

    def direct(self) -> ResultTable:
        targets = [
            (self._schema.label, NO_ADVERSARY, self._measured.methods[NO_ADVERSARY]),
            (next(iter(self._schema.attributes)), "attribute", self._measured.attribute_runs),
        ]
        return ResultTable(
            "Upper bounds: training directly for one target",
            {"target": "Target", "accuracy": "Accuracy"},
            [{"target": name, **self._cells(row, runs, ["accuracy"])} for name, row, runs in targets],
            [self._reading, *failure_notes([self._measured.attribute])],
        )

    def leakage(self) -> ResultTable:
        measured = self._measured
        encoders = [
            ("LSTM, balanced", NO_ADVERSARY, measured.balanced, measured.methods[NO_ADVERSARY]),
            ("LSTM, skewed", "", measured.skewed, measured.skewed_methods[NO_ADVERSARY]),
        ]
        notes = [self._reading, self._skew_note(), STRONGEST]
        if measured.pretrained:
            name = f"{self._manifest.pretrained}, frozen"
            encoders.append((name, "", measured.pretrained, measured.pretrained_runs))
            notes += failure_notes([measured.pretrained])
        else:
            notes.append("No pretrained encoder was measured. To add one, run again with --encoder NAME.")
        return ResultTable(
            "Leakage with no adversary",
            {"encoder": "Encoder", "train_rows": "Train rows", **_TASK_AND_LEAKAGE},
            [
                {
                    "encoder": name,
                    "train_rows": study.rows["train"],
                    **self._cells(row, runs, _TASK_AND_LEAKAGE),
                }
                for name, row, study, runs in encoders
            ],
            notes,
        )

    def curve(self, metric: str) -> Line:
        curves = [trial.curves[f"dev_{metric}"] for trial in self._study.runs(SINGLE, CURVE_SEEDS)]
        epochs = range(max(map(len, curves), default=0))
        return {epoch + 1: [curve[epoch] for curve in curves if epoch < len(curve)] for epoch in epochs}

    def curves(self) -> ResultTable:
        lines = {metric: self.curve(metric) for metric in _CURVES}
        return ResultTable(
            "Training against a single adversary",
            {"epoch": "Epoch", **{metric: name.capitalize() for metric, name in _CURVES.items()}},
            [
                {"epoch": epoch, **{metric: Measured(line[epoch]) for metric, line in lines.items()}}
                for epoch in lines["accuracy"]
            ],
            [
                reading_note(replace(self._manifest, seeds=CURVE_SEEDS), self._study, "dev"),
                "The attacker is fitted afresh after each epoch.",
            ],
            in_summary=False,
        )

    def swap(self) -> ResultTable:
        runs = self._measured.methods | self._measured.swaps
        parts = {
            NO_ADVERSARY: ("leaky", "leaky"),
            "guarded embeddings": ("guarded", "leaky"),
            "guarded RNN": ("leaky", "guarded"),
            self._measured.guarded: ("guarded", "guarded"),
        }
        return ResultTable(
            "Embeddings against RNN",
            {"embeddings": "Embeddings", "rnn": "RNN", **_TASK_AND_LEAKAGE},
            [
                {"embeddings": embeddings, "rnn": rnn, **self._cells(row, runs[row], _TASK_AND_LEAKAGE)}
                for row, (embeddings, rnn) in parts.items()
            ],
            [
                self._reading,
                f"The leaky encoder had no adversary, and the guarded one {self._measured.guarded}. "
                "A mixed encoder gets a new classifier for the task; where that scores far below the others, "
                f"its parts do not fit together and its leakage says little about either. {STRONGEST}",
            ],
        )

    def other_rows(self) -> ResultTable:
        sizes = {"fitted_rows": self._study.rows["train"], "scored_rows": self._study.rows["test"]}
        usual = [run | sizes for run in self._measured.methods[SINGLE]]
        runs = {SINGLE: usual, **self._measured.other_rows}
        settings = {
            SINGLE: ("train", "test"),
            "unseen": ("unseen rows", "test"),
            "seen": ("as many train rows", "test"),
            "within-train": ("90% of train", "the other 10%"),
        }
        return ResultTable(
            "The attacker on unseen data, and the overfitting check",
            {"fitted_on": "Fitted on", "fitted_rows": "Rows", "scored_on": "Scored on", **_CONTEST},
            [
                {"fitted_on": fitted, "scored_on": scored}
                | {name: int(runs[row][0][name]) if runs[row] else None for name in sizes}
                | self._cells(row, runs[row], _CONTEST)
                for row, (fitted, scored) in settings.items()
            ],
            [
                self._reading,
                "The encoders are those with a single adversary. Unseen rows are those that the protocol "
                f"left over or, with too few of those, most of dev. {STRONGEST}",
            ],
        )

    def consistency(self) -> ResultTable:
        title, columns = "Examples that leak under many seeds", {"measure": "Measure", "value": "Value"}
        if (found := self._measured.consistency) is None:
            return ResultTable(title, columns, [], ["Not measured, since one of its ten trainings failed."])
        values: dict[str, Cell] = {
            "Test rows": len(found.test),
            "Right under at least 9 of 10 seeds": len(found.rows.right),
            "Wrong under at least 9 of 10 seeds": len(found.rows.wrong),
            "Right under 5 of 10 seeds (divided)": len(found.rows.divided),
        }
        notes = [
            "The paper's attacker on ten encoders with a single adversary. With no leakage, as many rows "
            "would be consistently wrong as right. Frequencies are counts in train. Shuffling deals the "
            "same examples into two sets of the same sizes, since unequal sizes alone can make the U test "
            "significant.",
            *([published.ELAZAR_CONSISTENT] if self._published else []),
        ]
        if words := found.words:
            values |= {
                "Words only in the right examples": words.consistent_words,
                "Words only in the divided examples": words.divided_words,
                "Chance that the former is the rarer": words.rarer,
                "The same after shuffling": words.rarer_when_shuffled,
                "p, one-tailed Mann-Whitney U": words.p_value,
                "p, against shuffling": words.p_shuffled,
            }
        else:
            notes.append("The word-frequency test needs words that only one of the two sets holds.")
        return ResultTable(title, columns, [{"measure": k, "value": v} for k, v in values.items()], notes)

    def examples(self) -> ResultTable:
        rows: list[dict[str, Cell]] = []
        if found := self._measured.consistency:
            rows = [
                {
                    "group": self._schema.groups[found.test.groups[row]],
                    "seeds_right": int(found.rows.votes[row]),
                    "text": found.texts[row],
                }
                for row in sorted(found.rows.right, key=lambda row: -found.rows.votes[row])
            ]
        return ResultTable(
            "Test rows whose group at least 9 of 10 attackers recover",
            {"group": "Group", "seeds_right": "Seeds", "text": "Text"},
            rows,
            in_summary=False,
            most_typeset=_TYPESET_EXAMPLES,
        )

    def _cells(self, row: str, runs: Runs, metrics: list[str] | dict[str, str]) -> dict[str, Cell]:
        return cells(runs, metrics, self._published.get(row))

    def _skew_note(self) -> str:
        skewed = self._measured.skewed
        return (
            f"Skewed models train on {skewed.rows['train']:,} rows with a skew of {skewed.spec.skew:g}. "
            "Their attackers are fitted on balanced rows, and their dev and test rows are the same "
            "balanced ones."
        )
