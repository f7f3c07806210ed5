"""Default studies of five numeric labels, beside quantile repair and fairlearn's adversarial regressor.

All three use the study's rows, and fairlearn gets its preprocessed inputs. Finished studies are kept.
"""

import argparse
from pathlib import Path

from fairlearn.adversarial import AdversarialFairnessRegressor
from scipy.stats import ks_2samp
from sklearn.metrics import r2_score

import fairfront
from fairfront.core.methods import PLAIN_TREES, REPAIR
from fairfront.reporting.tables.writer import Column, Row, Table
from fairfront.spec.schema import validate
from fairfront.store import definition
from fairfront.store.record import StudyRecord

_NOT_WHITE = ["Amerindian", "Asian", "Black", "Hispanic", "Mexican", "Other", "Puertorican"]
JOBS = {
    "GSS pay": ("gss_wages.csv.gz", "realrinc", "gender", {}),
    "CPS earnings": ("cps_earnings.csv.gz", "earnings", "gender", {}),
    "Law grades": ("law_gpa.csv.gz", "ZFYA", "race", {"merge": {"race": {"Not white": _NOT_WHITE}}}),
    "Crime": (
        "communities_crime.csv.gz",
        "ViolentCrimesPerPop",
        "racepctblack",
        {"cut": {"racepctblack": "median"}},
    ),
    "Medical cost": ("rand_medical_cost.csv.gz", "med", "sex", {}),
}
ALPHAS, UPDATES = (0.3, 1.0, 3.0), 2000
HEADINGS = ["Job", "Plain trees", "Recommended", "Fairest", "Quantile repair", "fairlearn", "Ours, as fair"]


def fairlearn_figures(dataset, alpha: float) -> dict[str, float]:
    """It has the sizes of our own networks, and its `alpha` weighs the adversary."""
    train, test = dataset.train, dataset.test
    mean, spread, batches = train.values.mean(), train.values.std(), -(-len(train) // 256)
    model = AdversarialFairnessRegressor(
        backend="torch",
        predictor_model=[64, "relu"],
        adversary_model=[32, "leaky_relu"],
        alpha=alpha,
        batch_size=256,
        epochs=min(UPDATES // batches, 50),
        shuffle=True,
        random_state=0,
    )
    model.fit(train.features.copy(), (train.values - mean) / spread, sensitive_features=train.groups)
    found = mean + spread * model.predict(test.features.copy()).ravel()
    gap = ks_2samp(found[test.groups == 0], found[test.groups == 1]).statistic
    return {"r2": r2_score(test.values, found), "ks_gap": gap}


def cell(figures: dict[str, float] | None) -> str:
    return "none" if figures is None else f"{figures['r2']:.3f} / {figures['ks_gap']:.3f}"


def row(job: str) -> Row:
    file, label, protected, keys = JOBS[job]
    folder = ARGUMENTS.out / job
    fairfront.run(
        ARGUMENTS.data / file, label=label, protected=protected, trials=24, out=folder, quiet=True, **keys
    )
    record = StudyRecord.open(folder)
    results, dataset = (
        record.results(),
        definition.load_same_data(record, validate(definition.stored_spec(record))).dataset,
    )
    print(job, "front:", *(cell(trial.test) for trial in results.front), sep="\n  ", flush=True)

    def within(gap: float) -> dict[str, float] | None:
        """The front is in the order of its R² on dev rows."""
        return next((trial.test for trial in results.front if trial.test["ks_gap"] <= gap), None)

    trees = next(trial for trial in results.simple if trial.method == PLAIN_TREES)
    fairest = min(results.front, key=lambda trial: trial.dev["ks_gap"])
    own = [
        job,
        *(
            cell(model.test)
            for model in (trees, results.recommended, fairest, results.reference_model(REPAIR))
        ),
    ]
    print(f"  At a KS gap of 0.06 or less: {cell(within(0.06))}", flush=True)
    peers = [fairlearn_figures(dataset, alpha) for alpha in ALPHAS]
    return Row(
        [*own, *(", ".join(map(cell, column)) for column in (peers, [within(p["ks_gap"]) for p in peers]))]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--jobs", nargs="+", default=list(JOBS), choices=JOBS)
    parser.add_argument("--out", type=Path, default=Path("runs/bench-regression"))
    ARGUMENTS = parser.parse_args()
    print(Table(list(map(Column, HEADINGS)), list(map(row, ARGUMENTS.jobs))).markdown())
