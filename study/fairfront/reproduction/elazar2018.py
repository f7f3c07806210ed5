"""Elazar and Goldberg (2018): a study for each variant of the data, then their attacker on every model."""

from typing import Any

from fairfront.core.results import NO_ADVERSARY
from fairfront.reproduction import elazar_analyses, elazar_tables
from fairfront.reproduction.budgets import SKEW, baselines_of, budget_of
from fairfront.reproduction.elazar_analyses import CONSISTENCY_SEEDS, attacked
from fairfront.reproduction.elazar_measurements import (
    CURVE_SEEDS,
    SINGLE,
    UNOPPOSED,
    Measurements,
    ensemble_name,
)
from fairfront.reproduction.experiments import Laboratory, over_seeds
from fairfront.reproduction.findings import Findings
from fairfront_spaces.space import Params

BALANCED = 0.5


def run(lab: Laboratory) -> Findings:
    manifest, budget, baselines = lab.manifest, budget_of(lab.manifest), baselines_of(lab.manifest)
    seeds, standard, single = manifest.seeds, baselines[NO_ADVERSARY], baselines[SINGLE]
    guarded = ensemble_name(max(budget.ensembles))
    methods: dict[str, Params] = {
        NO_ADVERSARY: standard,
        # Not in the paper. It shows how much of an adversary's low score is the encoder's doing.
        UNOPPOSED: single | {"lambda_adv": 0.0, "keep": "last"},
        SINGLE: single,
        **{f"capacity {size}": single | {"capacity": size} for size in budget.capacities},
        **{f"λ {weight:g}": single | {"lambda_adv": float(weight)} for weight in budget.lambdas},
        **{ensemble_name(k): single | {"k": k} for k in budget.ensembles},
    }
    skewed_methods = {
        name: params
        for name, params in methods.items()
        if budget.sweeps_skewed or name in (NO_ADVERSARY, SINGLE, guarded)
    }

    tracked = over_seeds({SINGLE: single | {"track_attacker": True}}, CURVE_SEEDS)
    balanced = lab.run(over_seeds(methods, seeds) | over_seeds({SINGLE: single}, CONSISTENCY_SEEDS) | tracked)
    skewed = lab.run(over_seeds(skewed_methods, seeds), "skewed", **skewed_keys(manifest.skew))
    # The attribute takes the label's place.
    roles = {"label": lab.spec.protected_columns[0], "protected": lab.spec.label, "positive": None}
    attribute = lab.run(over_seeds({NO_ADVERSARY: standard}, seeds), "attribute", **roles)
    pretrained = None
    if manifest.pretrained:
        pretrained = lab.run(
            over_seeds({NO_ADVERSARY: standard}, seeds), "pretrained", encoder=manifest.pretrained
        )

    return elazar_tables.findings(
        manifest,
        Measurements(
            balanced=balanced,
            guarded=guarded,
            skewed=skewed,
            attribute=attribute,
            pretrained=pretrained,
            methods={name: attacked(balanced, name) for name in methods},
            skewed_methods={name: attacked(skewed, name) for name in skewed_methods},
            pretrained_runs=attacked(pretrained, NO_ADVERSARY) if pretrained else [],
            swaps=elazar_analyses.swaps(balanced, NO_ADVERSARY, guarded),
            other_rows=elazar_analyses.from_other_rows(balanced, SINGLE),
            consistency=elazar_analyses.consistency(balanced, SINGLE),
        ),
    )


def skewed_keys(skew: float | None) -> dict[str, Any]:
    return {"skew": SKEW if skew is None else skew, "balanced_attacker": True}
