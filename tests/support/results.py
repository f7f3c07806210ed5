"""Seeded, made-up study results with the shape of real ones."""

import math
import random
from dataclasses import replace

from fairfront.core.methods import FAIR_TREES, PLAIN_TREES
from fairfront.core.results import CONTROL, INCUMBENT, NO_ADVERSARY, ReferenceModel, Results, Trial
from fairfront.core.tasks import Task
from fairfront_train.scores import Scores
from tests.support.metrics import constraints_of

HOSTILE = {
    "name": '</script></title><img src=x onerror="hacked=1"> {{7*7}} $x^$ \\input{/x} [a](b) | \x1b[31m',
    "folder": "/tmp/my study; echo '$(id)' <b>",
    "label": '=HYPERLINK("x")<!--<script>',
    "protected": "<svg onload=window.hacked=1>_%&#",
    "classes": ["<=50K", "@SUM(1)<i>x</i>"],
    "groups": ["__proto__", '<a href="x">%{x}</a>\u2028\''],
    "failure": "=1+1 <script>window.hacked=1</script>\nsecond line",
}
PLAIN = {
    "name": "census",
    "folder": "/studies/census",
    "label": "income",
    "protected": "sex",
    "classes": ["low", "high"],
    "groups": ["female", "male"],
    "failure": "Training diverged in epoch 3: the loss is not finite.",
}
BASELINES = [
    (NO_ADVERSARY, {"k": 0}),
    ("single adversary", {"k": 1, "lambda_adv": 1.0, "capacity": 256}),
    ("diverse ensemble", {"k": 3, "lambda_adv": 0.8, "capacity": 256, "lambda_diff": 1.0}),
]
REFERENCES = {"leakage_chance": 0.5, "leakage_shuffled": 0.512, "leakage_label": 0.604, "leakage_input": 0.84}
LONG_METHOD = "trees + teacher + diverse ensemble + MMD + levels"
COLUMNS = {
    "sex": {"gap": 0.02, "leakage": 0.76, "leakage_chance": 0.5},
    "race": {"gap": 0.01, "leakage": 0.52, "leakage_chance": 0.5},
}


def synthetic_results(
    trials=24,
    *,
    seed=0,
    state="finished",
    hostile=False,
    objectives=("accuracy", "gap", "leakage"),
    constraints=(),
    epochs=12,
):
    """Trials 7, 30, ... fail and 11, 34, ... are pruned. Only a finished study has test scores."""
    names = HOSTILE if hostile else PLAIN
    rng = random.Random(seed)
    made = [_trial(number, rng, names, epochs) for number in range(trials)]
    if state != "finished" and made:
        made[-1] = replace(made[-1], state="running", dev_scores=None, failure=None)
    (low, high), (first, second) = names["classes"], names["groups"]
    results = Results(
        id=f"{rng.getrandbits(128):032x}",
        name=names["name"],
        folder=names["folder"],
        state=state,
        spec={
            "name": names["name"],
            "seed": seed,
            "trials": trials,
            "objectives": list(objectives),
            "confirm_seeds": 3,
        },
        objectives=list(objectives),
        constraints=constraints_of(constraints),
        trials_wanted=trials if state == "finished" else trials + 8,
        data={
            "rows": 20000,
            "features": {"age": "numeric", "occupation": "categorical"},
            "counts": {low: {first: 5900, second: 9300}, high: {first: 700, second: 4100}},
            "label": names["label"],
            "protected": [names["protected"]],
            "positive": high,
            "splits": {"train": 14000, "dev": 3000, "test": 3000},
            "dropped": {},
            "left_out": {},
            "warnings": [f"Few dev rows have the label {high} in the group {first}."],
        },
        fingerprint={"train": "a1" * 8, "dev": "b2" * 8, "test": "c3" * 8},
        versions={"fairfront": "0.1.0", "torch": "2.13.0"},
        trials=made,
        references={"dev": REFERENCES},
    )
    return _confirmed(results, rng, names) if state == "finished" else results


def _trial(number, rng, names, epochs):
    baseline, params = BASELINES[number] if number < len(BASELINES) else (None, _draw(rng))
    params = {"hidden": 128, "learning_rate": 0.001, "normalise": "none", **params}
    k = params["k"]
    method = [NO_ADVERSARY, "single adversary", "ensemble"][min(k, 2)]
    method = "diverse ensemble" if params.get("lambda_diff") else method
    trial = Trial(number, "complete", params, method, baseline, started=1.7e9 + 9 * number, seconds=8.5)
    if number % 23 == 7:
        return replace(trial, state="failed", failure=names["failure"])
    strength = params.get("lambda_adv", 0) / (1 + params.get("lambda_adv", 0))
    hiding = min(1, 1.3 * strength) * (1 - math.log2(params["hidden"]) / 8)
    metrics = {
        "accuracy": 0.855 - 0.022 * hiding - 0.008 * strength - abs(rng.gauss(0, 0.004)),
        "gap": 0.07 + 0.09 * hiding * rng.random() + 0.02 * rng.random(),
        "leakage": 0.83 - 0.34 * hiding + rng.gauss(0, 0.008),
    }
    if k:
        metrics["adversary_accuracy"] = min(metrics["leakage"], 0.66 - 0.14 * strength + rng.gauss(0, 0.01))
    curves = {
        "task_loss": [0.32 + 0.3 / (1 + epoch) + rng.gauss(0, 0.004) for epoch in range(epochs)],
        "dev_accuracy": [metrics["accuracy"] - 0.06 / (1 + epoch) ** 2 for epoch in range(epochs)],
    }
    state = "pruned" if number % 23 == 11 else "complete"
    scores = _scores(metrics, "quick", names) if state == "complete" else None
    return replace(trial, state=state, dev_scores=scores, curves=curves)


def _draw(rng):
    params = {
        "k": rng.choice([1, 2, 3, 5]),
        "lambda_adv": 10 ** rng.uniform(-1, 1),
        "capacity": rng.choice([32, 64, 128, 256, 512]),
        "hidden": rng.choice([2, 4, 8, 32, 128]),
        "learning_rate": 10 ** rng.uniform(-3.5, -2),
        "normalise": rng.choice(["none", "batch", "whiten"]),
    }
    if params["k"] > 1:
        params["lambda_diff"] = rng.choice([0.0, 10 ** rng.uniform(-3, 2), 10 ** rng.uniform(-3, 2)])
    return params


def _scores(measured, suite, names):
    accuracy, gap, leakage = measured["accuracy"], measured["gap"], measured["leakage"]
    metrics = {
        **measured,
        "balanced_accuracy": accuracy - 0.09,
        "worst_group_accuracy": accuracy - 0.04,
        "tpr_gap": 1.3 * gap,
        "leakage_output": min(leakage, 0.7) - 0.01,
    }
    if "adversary_accuracy" in measured:
        metrics["leakage_hidden"] = max(0.0, leakage - measured["adversary_accuracy"])
    widths = {name: 0.03 if "gap" in name else 0.009 for name in metrics if suite == "full"}
    low, high = names["classes"]
    by_group = {
        group: {
            "rows": rows,
            "accuracy": accuracy + shift,
            f"recall:{low}": 0.93 + shift / 2,
            f"recall:{high}": 0.6 - shift * gap * 10,
            f"rate:{low}": 0.8 + shift,
            f"rate:{high}": 0.2 - shift,
            f"rate_low:{high}": 0.18 - shift,
            f"rate_high:{high}": 0.22 - shift,
        }
        for group, rows, shift in zip(names["groups"], (1000, 2000), (0.08, -0.04), strict=True)
    }
    return Scores(
        suite,
        metrics,
        intervals={name: [max(0.0, metrics[name] - w), metrics[name] + w] for name, w in widths.items()},
        attackers={"linear": max(0.5, leakage - 0.06), "mlp_whitened": leakage},
        by_group=by_group,
    )


def _confirmed(results, rng, names):
    """Test scores for the front and the baseline, three retrainings of two finalists, and one doubt."""

    def again(trial, more_leakage=0.0):
        scores = {name: max(0.0, value + rng.gauss(0, 0.004)) for name, value in trial.dev.items()}
        return scores | {"leakage": scores["leakage"] + more_leakage}

    trials = list(results.trials)
    for trial in [*results.front, *filter(None, [results.baseline])]:
        finalist = trial is results.recommended or trial is results.baseline
        doubted = not finalist and trial is results.front[-1]
        trials[trial.number] = replace(
            trial,
            dev_scores=_scores(trial.dev, "full", names),
            test_scores=_scores(again(trial, 0.03 * doubted), "full", names),
            retrained=[again(trial) for _ in range(3 * finalist)],
        )
    return replace(results, trials=trials, references={"dev": REFERENCES, "test": REFERENCES})


def paired_scores(accuracy, gap, leakage, spread=0.0, **more):
    """Its draws share all their noise with other models', except for ± `spread`."""
    metrics = {"accuracy": accuracy, "balanced_accuracy": accuracy, "gap": gap, "leakage": leakage, **more}
    resampled = {name: value for name, value in metrics.items() if name != "leakage_bound"}
    return Scores(
        "full",
        metrics,
        intervals={name: [value - 0.02, value + 0.02] for name, value in resampled.items()},
        draws={name: [v - 0.01 - spread, v + 0.01 + spread] for name, v in resampled.items()},
        shuffled={"gap": 0.02},
    )


def compared_results(*, columns=False):
    """A baseline, a recommended trial with levels, and the three reference models."""
    plain = paired_scores(0.85, 0.1, 0.84)
    dev = replace(paired_scores(0.86, 0.03, 0.57, 0.005), by_attribute=COLUMNS if columns else {})
    test = replace(dev, metrics=dev.metrics | {"leakage_bound": 0.589})
    trials = [
        Trial(0, "complete", {"k": 0, "width": 128}, NO_ADVERSARY, NO_ADVERSARY, plain, plain),
        Trial(1, "complete", {"k": 3, "width": 1}, LONG_METHOD, None, dev, test, retrained=[dev.metrics]),
    ]
    others = [
        (PLAIN_TREES, None, paired_scores(0.877, 0.08, 0.72)),
        (FAIR_TREES, 1, paired_scores(0.875, 0.03, 0.7)),
        (CONTROL, 1, paired_scores(0.86, 0.08, 0.66, 0.01)),
    ]
    lines = REFERENCES | {"leakage_chance": 0.25} if columns else REFERENCES
    return replace(
        synthetic_results(2),
        trials=trials,
        references={"dev": lines, "test": lines},
        reference_models=[ReferenceModel(name, match, None, s, s) for name, match, s in others],
    )


def with_model(results=None, **changes):
    """`compared_results`, or these, with the recommended trial changed."""
    results = results or compared_results()
    return replace(results, trials=[results.trials[0], replace(results.trials[1], **changes)])


def beside_incumbent(selects):
    ours = replace(paired_scores(0.86, 0.03, 0.57, auc=0.7), selection_rate=0.3)
    theirs = replace(paired_scores(0.86, 0.1, 0.57, 0.01, auc=0.8), selection_rate=selects)
    results = with_model(test_scores=ours)
    incumbent = ReferenceModel(INCUMBENT, None, None, theirs, theirs)
    return replace(results, spec=results.spec | {"incumbent": "score"}, reference_models=[incumbent])


def with_failed_seed(results, trial, reason):
    """The reason then stands among the trial's doubts."""
    return replace(results, failed_checks={str(Task("retrain", trial.number)): reason})
