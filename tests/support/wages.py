"""A small table of pay."""

import numpy as np

from tests.support import small

PAY = {"label": "pay", "protected": "sex", "split": "part"}


def wages(rows=900, seed=0):
    rng, table = np.random.default_rng(seed + 1), small.table(rows, seed).drop(columns="hired")
    years = rng.uniform(0.25, 2, rows).round(2)
    rate = 30_000 * np.exp(0.3 * table.skill + 0.3 * (table.sex == "Male"))
    return table.assign(
        pay=(rate * rng.gamma(30, 1 / 30, rows)).round(2), years=years, earned=lambda t: t.pay * years
    )
