"""Counting beside the full suite's trained attackers, on simulated levels whose best attacker is known.

OMP_NUM_THREADS=1 python benchmarks/counting.py

Each leak is about as faint as the counts' noise, where attackers differ most. In half of the populations it
is absent from the train rows, so that only cross-fitted attackers can find it. "Skill" is what the winning
attacker would score on the whole population, and "reported" is its score on dev, which includes its luck.
All figures are in points.
"""

from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd

from fairfront_train.audit import attack, suites
from fairfront_train.audit.leakage import balanced_accuracy
from fairfront_train.audit.levels import has_few_levels
from fairfront_train.audit.sampling import AttackRows

ROWS_PER_LEVEL = (8, 32, 128)
LEVELS_AND_WIDTHS = ((8, 1), (8, 6), (32, 1), (32, 12), (64, 1), (64, 12))
GROUP_SHARES = ([0.5, 0.5], [0.85, 0.15], [0.55, 0.2, 0.12, 0.08, 0.05])
SHAPES = (
    lambda z, _: z,
    lambda z, rng: np.sin(2 * z + rng.uniform(0, 7)),
    lambda z, rng: rng.normal(size=z.shape),
)
DEV_SHARE, MOST_ROWS = 0.21, 40_000


def drawn(rng: np.random.Generator, points: np.ndarray, chances: np.ndarray, sizes: np.ndarray) -> tuple:
    groups = np.repeat(np.arange(len(sizes)), sizes)
    level = np.concatenate(
        [rng.choice(len(points), size, p=own) for size, own in zip(sizes, chances, strict=True)]
    )
    return AttackRows.known(points[level], groups, 0 * groups, None, 0), level


def winner(rows: dict[str, AttackRows], level: np.ndarray, chances: np.ndarray, counted: bool) -> np.ndarray:
    """Its reported score and its skill."""
    with patch.object(attack, "has_few_levels", return_value=counted):
        own = attack.Attack(rows, group_count=len(chances), seed=0, device="cpu")
        guessed = np.vstack([g.scores.argmax(2) for g in own.run(suites.REPRESENTATION, "full")["dev"]])
    if len(chances) == 2:
        guessed = np.vstack([guessed, 1 - guessed])
    scores = balanced_accuracy(guessed, rows["dev"].groups, rows["dev"].weights[:, None])[:, 0]
    named = np.full(chances.shape, 1e-9)
    np.add.at(named, (guessed[scores.argmax()], level), 1)
    return 100 * np.array([scores.max(), (named / named.sum(0) * chances).sum() / len(chances)])


def main() -> None:
    found = []
    cases = product(ROWS_PER_LEVEL, LEVELS_AND_WIDTHS, GROUP_SHARES, SHAPES, (False, True))
    for seed, (per_level, (levels, width), shares, shape, hidden) in enumerate(cases):
        rng = np.random.default_rng(seed)
        sizes = np.multiply(shares, per_level * levels * np.mean(np.power(shares, -0.5)) ** 2).astype(int)
        if sizes.sum() > MOST_ROWS:
            continue
        points, base = rng.normal(size=(levels, width)).astype(np.float32), rng.dirichlet(np.full(levels, 5))
        leak = shape(rng.normal(size=(len(shares), width)) @ points.T / width**0.5, rng)
        noise = (per_level * (DEV_SHARE if hidden else 1)) ** -0.5
        strength = min(1.5, noise * np.exp(rng.uniform(np.log(0.5), np.log(5))))
        leak -= leak.mean(0)
        chances = base * np.exp(strength * leak / leak.std(1).mean())
        chances /= chances.sum(1, keepdims=True)
        train, _ = drawn(rng, points, np.tile(base, (len(shares), 1)) if hidden else chances, sizes)
        dev, level = drawn(rng, points, chances, np.ceil(sizes * DEV_SHARE).astype(int))
        counted, trained = (
            winner({"train": train, "dev": dev}, level, chances, way) for way in (True, False)
        )
        found.append(
            {
                "few": has_few_levels(train, dev, by_label=False),
                "levels": levels,
                "width": width,
                "rows per level": per_level,
                "hidden": hidden,
                "skill, less trained": counted[1] - trained[1],
                "reported, less trained": counted[0] - trained[0],
                "reported, less best": counted[0] - 100 * chances.max(0).sum() / len(shares),
            }
        )
    table = pd.DataFrame(found)
    figures = list(table.columns[-3:])
    for keys in (["rows per level", "levels", "width"], ["few", "hidden"], ["few"]):
        print(table.groupby(keys)[figures].agg(["mean", "sem"]).round(2).to_string(), end="\n\n")
    print(table.few.value_counts())


if __name__ == "__main__":
    main()
