"""Han, Baldwin and Cohn (2021): tune each method on dev, then Table 1 from fresh trainings, on test."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import cast

from fairfront.core.results import NO_ADVERSARY, Trial
from fairfront.errors import StudyError
from fairfront.reporting.formats import counted
from fairfront.reproduction import claims, published
from fairfront.reproduction.budgets import baselines_of, budget_of
from fairfront.reproduction.claims import LITTLE, Claim, above, below, difference, excess
from fairfront.reproduction.experiments import Experiment, Laboratory, over_seeds
from fairfront.reproduction.figures import Panel, sensitivity_figure
from fairfront.reproduction.findings import (
    MAIN,
    STRONGEST,
    Findings,
    Runs,
    cells,
    column,
    failure_notes,
    reading_note,
)
from fairfront.reproduction.tables import ResultTable
from fairfront_spaces.space import Params
from fairfront_train.analyses.attackers import linear_output_leakage
from fairfront_train.datasets.corpora.layouts import recognise

Sweep = dict[float, Runs]
Grid = dict[int, dict[float, Params]]
"""Settings by k, and by the value of the one that is swept."""

_UNTUNED = {"Random": "random", "Fixed Encoder": "fixed encoder", "Standard": NO_ADVERSARY}
_SINGLE, _ENSEMBLE, _DIVERSE = "Adv Single Discriminator", "Adv Ensemble", "Differentiated Adv Ensemble"
_TUNED = ("lambda_adv", "lambda_diff", "inlp_iterations")
_GAPS = {"tpr_gap": "TPR gap", "tnr_gap": "TNR gap"}
_METRICS = {
    "accuracy": "Accuracy",
    **_GAPS,
    "leakage_linear": "Leakage@h",
    "leakage": "Strongest@h",
    "leakage_output_linear": "Leakage@ŷ",
    "leakage_output": "Strongest@ŷ",
}


def run(lab: Laboratory) -> Findings:
    manifest, budget, baselines = lab.manifest, budget_of(lab.manifest), baselines_of(lab.manifest)
    single, ensemble = baselines["single adversary"], baselines["ensemble"]
    # These come first so that the folder holds a study, and with it the spec, from the start.
    lab.run(over_seeds({name: baselines[name] for name in _UNTUNED.values()}, manifest.seeds))

    _, (by_lambda,) = _swept(lab, _grid([single], "lambda_adv", map(float, budget.lambdas)))
    lambda_adv = selected(by_lambda[1])
    ensembles = [ensemble | {"k": k, "lambda_adv": lambda_adv} for k in budget.ensembles]
    sweeps, (by_lambda_diff, by_iterations) = _swept(
        lab,
        _grid(ensembles, "lambda_diff", map(float, budget.lambda_diffs)),
        _grid([baselines["INLP"]], "inlp_iterations", budget.inlp_iterations),
    )
    lambda_diff, iterations = selected(by_lambda_diff[cast(int, ensemble["k"])]), selected(by_iterations[0])

    tuned = {
        "INLP": baselines["INLP"] | {"inlp_iterations": iterations},
        _SINGLE: single | {"lambda_adv": lambda_adv},
        _ENSEMBLE: ensemble | {"lambda_adv": lambda_adv},
        _DIVERSE: ensemble | {"lambda_adv": lambda_adv, "lambda_diff": lambda_diff},
    }
    main = lab.run(over_seeds({_name(params): params for params in tuned.values()}, manifest.seeds))
    names = _UNTUNED | {method: _name(params) for method, params in tuned.items()}
    methods = {method: [_tested(main, trial) for trial in main.runs(name)] for method, name in names.items()}

    is_theirs = recognise(lab.spec.data) == "han2021"
    figures = published.HAN if is_theirs else {}
    table = ResultTable(
        "Table 1: accuracy, gaps and leakage",
        {"method": "Method", **_METRICS},
        [
            {"method": method, **cells(runs, _METRICS, figures.get(method)), "budget": manifest.budget}
            | {name: tuned.get(method, {}).get(name) for name in _TUNED}
            for method, runs in methods.items()
        ],
        [
            reading_note(manifest, main, "test", published=is_theirs),
            f"The best balanced accuracy on dev came from λ {lambda_adv:g}, λ_diff {lambda_diff:g} and "
            f"{counted(int(iterations), 'iteration')} of INLP.",
            f"Leakage is the balanced accuracy of the paper's linear SVM. {STRONGEST}",
            *failure_notes([main]),
        ],
    )
    groups = list(next(iter(main.results.data["counts"].values())))
    notes = [reading_note(manifest, sweeps, "dev"), *failure_notes([sweeps])]
    caption = f"Mean ± standard deviation over seeds; budget: {manifest.budget}"
    found = [
        *_table_claims(methods, 1 / len(groups), main.rows["test"]),
        *_sweep_claims(by_lambda[1], cast(float, single["lambda_adv"]), by_lambda_diff),
    ]
    return Findings(
        "Han, Baldwin and Cohn (2021), reproduced",
        {
            MAIN: table,
            "lambda": _sweep_table("λ", "lambda_adv", by_lambda, groups, notes),
            "lambda_diff": _sweep_table("λ_diff", "lambda_diff", by_lambda_diff, groups, notes),
            "inlp": _sweep_table("INLP iterations", "inlp_iterations", by_iterations, groups, notes),
            "claims": claims.claims_table(found),
        },
        {
            "lambda": sensitivity_figure(_panels(by_lambda, groups), "λ", caption),
            "lambda_diff": sensitivity_figure(_panels(by_lambda_diff, groups), "λ_diff", caption),
        },
    )


def selected(sweep: Sweep) -> float:
    """The value with the best mean on dev, among those that the most seeds trained to the end."""
    if not any(sweep.values()):
        raise StudyError(
            "Every trial of a sweep failed. The report in the subfolder `sweeps` says why, and "
            "`fairfront resume DIR --retry-failed` runs them again."
        )
    finished = (value for value, runs in sweep.items() if runs)
    return max(finished, key=lambda v: (len(sweep[v]), fmean(column(sweep[v], "balanced_accuracy"))))


def _name(params: Params) -> str:
    if "inlp_iterations" in params:
        return f"INLP × {params['inlp_iterations']}"
    name = f"k {params['k']}, λ {params['lambda_adv']:g}"
    return name + (f", λ_diff {params['lambda_diff']:g}" if params.get("lambda_diff") else "")


def _grid(starts: list[Params], setting: str, values: Iterable[float]) -> Grid:
    values = list(values)
    return {cast(int, start["k"]): {value: start | {setting: value} for value in values} for start in starts}


def _swept(lab: Laboratory, *grids: Grid) -> tuple[Experiment, list[dict[int, Sweep]]]:
    """Each grid's dev metrics."""
    baselines: dict[str, Params] = {}
    for grid in grids:
        methods = {_name(params): params for points in grid.values() for params in points.values()}
        baselines |= over_seeds(methods, lab.manifest.seeds)
    study = lab.run(baselines, "sweeps", audit="front", objectives=["balanced_accuracy"])

    def sweep(points: dict[float, Params]) -> Sweep:
        return {value: list(map(_on_dev, study.runs(_name(params)))) for value, params in points.items()}

    return study, [{k: sweep(points) for k, points in grid.items()} for grid in grids]


def _on_dev(trial: Trial) -> dict[str, float]:
    groups = trial.dev_scores.by_group if trial.dev_scores else {}
    return trial.dev | {f"accuracy:{group}": figures["accuracy"] for group, figures in groups.items()}


def _tested(study: Experiment, trial: Trial) -> dict[str, float]:
    linear = study.cached(
        "linear-output",
        [trial],
        lambda: linear_output_leakage(study.network(trial), study.dataset, seed=study.seed_of(trial)),
    )
    # The logits are a function of h, so what is read from them is read from h too.
    strongest = {name: max(trial.test[name], linear) for name in ("leakage", "leakage_output")}
    return trial.test | strongest | {"leakage_output_linear": linear}


def _sweep_table(
    symbol: str, setting: str, sweeps: Mapping[int, Sweep], groups: list[str], notes: list[str]
) -> ResultTable:
    metrics = {"accuracy": "Accuracy", **{f"accuracy:{g}": f"Accuracy, {g}" for g in groups}, **_GAPS}
    columns = {"k": "k", setting: symbol} if len(sweeps) > 1 else {setting: symbol}
    metrics |= {"leakage_linear": "Leakage@h", "leakage": "Strongest quick@h"}
    rows = [
        {"k": k, setting: value, **cells(runs, metrics)}
        for k, sweep in sweeps.items()
        for value, runs in sweep.items()
    ]
    return ResultTable(f"Sensitivity to {symbol}", columns | metrics, rows, notes)


def _panels(sweeps: Mapping[int, Sweep], groups: list[str]) -> dict[str, tuple[Panel, Panel]]:
    def lines(sweep: Sweep, names: Mapping[str, str]) -> Panel:
        return {
            name: {x: column(runs, metric) for x, runs in sweep.items()} for metric, name in names.items()
        }

    accuracies = {f"accuracy:{group}": group for group in groups}
    return {f"k = {k}": (lines(sweep, accuracies), lines(sweep, _GAPS)) for k, sweep in sweeps.items()}


def _table_claims(methods: Mapping[str, Runs], chance: float, rows: int) -> list[Claim]:
    def change(metric: str, method: str, against: str = "Standard") -> claims.Interval | None:
        return difference(column(methods[method], metric), column(methods[against], metric))

    def leak(method: str) -> claims.Interval | None:
        return excess(column(methods[method], "leakage_linear"), chance, rows)

    return [
        above("Even the fixed encoder leaks", leak("Fixed Encoder")),
        below("INLP lowers the gap", change("gap", "INLP")),
        below("INLP costs accuracy", change("accuracy", "INLP")),
        below("INLP lowers Leakage@h", change("leakage_linear", "INLP")),
        above("INLP still leaks at h", leak("INLP")),
        above("A single adversary raises accuracy", change("accuracy", _SINGLE)),
        below("A single adversary lowers the gap", change("gap", _SINGLE)),
        above("An ensemble raises accuracy", change("accuracy", _ENSEMBLE)),
        below("An ensemble lowers the gap", change("gap", _ENSEMBLE)),
        below("The difference loss lowers the ensemble's gap", change("gap", _DIVERSE, _ENSEMBLE)),
        above("The difference loss raises the ensemble's accuracy", change("accuracy", _DIVERSE, _ENSEMBLE)),
        claims.steadier(
            "The difference loss lowers the deviation of the ensemble's gap",
            column(methods[_DIVERSE], "gap"),
            column(methods[_ENSEMBLE], "gap"),
        ),
        above(
            "Diverse adversaries lower Leakage@h by little (under 5 points)",
            change("leakage_linear", _DIVERSE),
            -LITTLE,
        ),
        below("Diverse adversaries lower Leakage@ŷ", change("leakage_output_linear", _DIVERSE)),
    ]


def _sweep_claims(by_lambda: Sweep, usual: float, by_lambda_diff: Mapping[int, Sweep]) -> list[Claim]:
    """These compare values that were fixed beforehand, since a selected value reads too well on dev."""

    def change(first: Runs, second: Runs) -> claims.Interval | None:
        return difference(column(first, "gap"), column(second, "gap"))

    least, most = min(by_lambda), max(by_lambda)
    few, many = min(by_lambda_diff), max(by_lambda_diff)
    small, large = by_lambda_diff[few], by_lambda_diff[many]
    weak, strong = min(small), max(small)
    return [
        below(f"The dev gap falls from λ {least:g} to {usual:g}", change(by_lambda[usual], by_lambda[least])),
        above(f"The dev gap rises again at λ {most:g}", change(by_lambda[most], by_lambda[usual])),
        above(
            f"{many} adversaries lower the dev gap of {few} by little (under 5 points)",
            change(large[weak], small[weak]),
            -LITTLE,
        ),
        above(
            f"Too large a λ_diff ({strong:g} against {weak:g}, k {many}) widens the dev gap",
            change(large[strong], large[weak]),
        ),
    ]
