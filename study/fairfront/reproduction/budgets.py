"""The papers' settings and sweeps, and smaller ones for data of a few thousand rows."""

from dataclasses import dataclass, field

from fairfront.reproduction.manifest import BudgetName, Manifest, Paper
from fairfront.spec.space import build_space
from fairfront_spaces.space import Params

SKEW = 0.8
"""Both papers' skewed train split is 40/10/10/40."""
PAPER_ROWS = 100_000
"""With fewer train rows than this, the default budget is `small`."""


@dataclass(frozen=True, kw_only=True)
class Budget:
    settings: Params = field(default_factory=dict)
    """What replaces the preset's values, in every method."""
    lambdas: tuple[float, ...]
    lambda_diffs: tuple[float, ...] = ()
    inlp_iterations: tuple[int, ...] = ()
    capacities: tuple[int, ...] = ()
    ensembles: tuple[int, ...]
    sweeps_skewed: bool = True
    """Whether the skewed protocol gets every capacity, λ and ensemble, or only the largest ensemble."""


_PUBLISHED_LAMBDA_DIFF = round(10**3.7)

BUDGETS: dict[tuple[Paper, BudgetName], Budget] = {
    ("han2021", "paper"): Budget(
        lambdas=(0.01, 0.03, 0.1, 0.3, 0.8, 3, 10, 30, 100),
        lambda_diffs=(1e-4, 1e-3, 0.01, 0.1, 1, 10, 100, 1000, _PUBLISHED_LAMBDA_DIFF, 10_000),
        inlp_iterations=(10, 30, 100, 200, 280),
        ensembles=(3, 5, 8),
    ),
    ("han2021", "small"): Budget(
        settings={
            "hidden": 64,
            "width": 64,
            "capacity": 32,
            "lr": 3e-4,
            "adversary_lr_ratio": 10.0,
            "batch_size": 512,
            "min_epoch_steps": 10,
            "epochs": 20,
            "adversary_epochs": 4,
            "adversary_patience": 2,
        },
        lambdas=(0.01, 0.1, 0.8, 3, 10, 100),
        lambda_diffs=(1e-4, 0.01, 1, 100, _PUBLISHED_LAMBDA_DIFF),
        inlp_iterations=(2, 8, 24, 48),
        ensembles=(3, 5, 8),
    ),
    ("elazar2018", "paper"): Budget(
        capacities=(500, 1000, 2000, 5000, 8000), lambdas=(0.5, 1.5, 2, 3, 5), ensembles=(2, 3, 5)
    ),
    ("elazar2018", "small"): Budget(
        settings={
            "embedding": 32,
            "width": 32,
            "head_hidden": 32,
            "capacity": 32,
            # In so few steps of the paper's SGD, even an unopposed adversary stays at chance.
            "optimizer": "adamw",
            "lr": 2e-3,
            "batch_size": 128,
            "epochs": 8,
        },
        capacities=(128, 1024),
        lambdas=(0.5, 2, 5),
        ensembles=(2, 5),
        sweeps_skewed=False,
    ),
}


def budget_of(manifest: Manifest) -> Budget:
    return BUDGETS[manifest.paper, manifest.budget]


def baselines_of(manifest: Manifest) -> dict[str, Params]:
    """Every setting of each of the preset's baselines, under the budget."""
    settings = budget_of(manifest).settings
    return {name: params | settings for name, params in build_space(manifest.paper).initial_trials() if name}


def budget_note(manifest: Manifest) -> str:
    changes = ", ".join(f"{name} {value}" for name, value in budget_of(manifest).settings.items())
    return f"Budget: {manifest.budget}" + (f" (the paper's settings, but {changes})." if changes else ".")
