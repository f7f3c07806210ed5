"""Sets the default study's front beside the simple methods that people try first, on five tables.

python benchmarks/peers.py FOLDER [--only adult ...]

FOLDER holds the files that TABLES names. The studies go to runs/peers, and resume when repeated. Every model
and rule is chosen on dev rows, and reported on test rows.
"""

import argparse
import json
from pathlib import Path
from statistics import median

import lightgbm
import numpy as np
from fairlearn.reductions import DemographicParity, EqualizedOdds, ExponentiatedGradient

import fairfront
from fairfront.core.methods import PLAIN_TREES
from fairfront.spec.schema import validate
from fairfront.store import definition
from fairfront.store.record import StudyRecord
from fairfront_train.baselines.crossfit import CrossFitted
from fairfront_train.datasets.estimates import FOLDS, split_estimates
from fairfront_train.evidence.bootstrap import no_resampling
from fairfront_train.targets import TARGETS

TABLES = {
    "adult": ("adult.csv", "income", "sex"),
    "credit": ("credit_default.csv.gz", "default payment", "SEX"),
    "acs": ("acs_income.csv.gz", "PINCP", "SEX"),
    "dutch": ("dutch.csv.gz", "occupation", "sex"),
    "law": ("law_school.csv", "pass_bar", "race"),
}
# Fine near 0, where a rare cell's multiplier lies.
MULTIPLIERS = np.sinh(np.linspace(-4.5, 4.5, 45)) / np.sinh(4.5)
THRESHOLDS = np.linspace(-0.6, 0.6, 49)
FIGURES = ("accuracy", "gap", "dp_gap")


def grid_figures(split, shares: np.ndarray) -> np.ndarray:
    """Rules × FIGURES, for predicting 1 where 2 P(y=1|x) − 1 > a D₀(x) + b D₁(x) + t.

    This is written apart from the study's own fair rule, so that a fault there cannot flatter the front.
    """
    label, group = split_estimates(split.features.astype(np.float64), 2)
    ratios = label[:, :, None] * group / shares
    disparities = ratios[:, :, 1] - ratios[:, :, 0]
    cells = [(split.labels == y) & (split.groups == s) for y in (0, 1) for s in (0, 1)]
    sizes = np.array([cell.sum() for cell in cells]).reshape(2, 2, 1)
    negatives = []
    for a in MULTIPLIERS:
        for b in MULTIPLIERS:
            score = 2 * label[:, 1] - 1 - disparities @ [a, b]
            negatives.append([np.sort(score[cell]).searchsorted(THRESHOLDS, "right") for cell in cells])
    negative = np.hstack(negatives).reshape(2, 2, -1)
    right = np.stack([negative[0], sizes[1] - negative[1]])
    gap = np.sqrt((np.ptp(right / sizes, axis=1) ** 2).mean(0))
    return np.column_stack(
        [right.sum((0, 1)) / sizes.sum(), gap, np.ptp(negative.sum(0) / sizes.sum(0), axis=0)]
    )


def exponentiated_gradient(dataset) -> dict[str, list[float]]:
    train, test, found = dataset.train, dataset.test, {}
    for name, moment in (("equalised odds", EqualizedOdds), ("parity", DemographicParity)):
        trees = lightgbm.LGBMClassifier(n_estimators=100, verbosity=-1, random_state=0)
        model = ExponentiatedGradient(trees, moment(difference_bound=0.01))
        model.fit(train.features, train.labels, sensitive_features=train.groups)
        logits = np.eye(2)[model.predict(test.features, random_state=0).astype(int)]
        scores = (
            TARGETS["classes"]
            .evidence(dataset.schema, test, logits, logits.argmax(1), no_resampling(len(test)))
            .estimates()
        )
        found[name] = [scores[figure].value for figure in FIGURES]
    return found


def compare(folder: Path) -> tuple[str, str]:
    record = StudyRecord.open(folder)
    results = record.results()
    dataset = definition.load_same_data(record, validate(definition.stored_spec(record))).dataset
    trees = CrossFitted.from_folds([record.storage.load_estimates(f) for f in range(FOLDS)]).as_inputs(
        dataset
    )
    shares = np.bincount(2 * dataset.train.labels + dataset.train.groups).reshape(2, 2) / len(dataset.train)
    dev, test = grid_figures(trees.dev, shares), grid_figures(trees.test, shares)
    leads = []
    for trial in results.front:
        as_fair = (dev[:, 1] <= trial.dev["gap"] + 1e-9) & (dev[:, 2] <= trial.dev["dp_gap"] + 1e-9)
        if as_fair.any():
            leads.append(100 * (trial.test["accuracy"] - test[as_fair][dev[as_fair, 0].argmax(), 0]))
    if not (cached := folder / "exponentiated-gradient.json").exists():
        cached.write_text(json.dumps(exponentiated_gradient(dataset)))

    def figures(*values: float) -> str:
        return " / ".join(f"{100 * value:.1f}" for value in values)

    def of(model, *names: str) -> str:
        return figures(*(model.test[name] for name in (*FIGURES, *names) if name in model.test))

    plain, fair = results.reference_models[:2]
    assert plain.name == PLAIN_TREES
    spread = f"{min(leads):+.2f} to {max(leads):+.2f}"
    lead = f"{len(leads)} of {len(results.front)} | {median(leads):+.2f} | {spread}"
    models = [of(plain, "leakage"), of(fair, "leakage"), of(results.recommended, "leakage", "leakage_bound")]
    return lead, " | ".join([*(figures(*row) for row in json.loads(cached.read_text()).values()), *models])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--out", type=Path, default=Path("runs/peers"))
    arguments = parser.parse_args()
    leads = ["| Table | Front points with a peer | Median lead | Range |", "|---" * 4 + "|"]
    models = [
        "| Table | EG, equalised odds | EG, parity | Trees | Fair trees | Recommended |",
        "|---" * 6 + "|",
    ]
    for name in arguments.only:
        file, label, protected = TABLES[name]
        folder = arguments.out / name
        fairfront.run(
            arguments.folder / file, label=label, protected=protected, trials=24, confirm_seeds=0, out=folder
        )
        for table, row in zip((leads, models), compare(folder), strict=True):
            table.append(f"| {name} | {row} |")
    print("\n".join([*leads, "", "Accuracy / gap / parity gap / leakage / its bound", "", *models]))


if __name__ == "__main__":
    main()
