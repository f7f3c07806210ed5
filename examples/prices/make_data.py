"""Writes policies.csv and quotes.csv: made-up motor policies, whose cars give away the driver's sex."""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS = 12_000

rng = np.random.default_rng(0)
is_man, age, town = rng.random(ROWS) < 0.5, rng.integers(18, 80, ROWS), rng.choice(["city", "country"], ROWS)
power, years = rng.normal(80 + 25 * is_man, 20).clip(40).round(), rng.uniform(0.2, 1, ROWS).round(2)
claims = rng.poisson(years * np.exp(0.012 * (power - 90) - 0.03 * (age - 45) + 0.6 * (town == "city")))
policies = pd.DataFrame(
    {"age": age, "power": power, "town": town, "sex": np.where(is_man, "man", "woman"), "years": years}
).assign(cost=rng.gamma(4 * claims, 100).round(2))
policies.to_csv(Path(__file__).with_name("policies.csv"), index=False)
policies[["age", "power", "town"]].head(5).assign(years=1).to_csv(
    Path(__file__).with_name("quotes.csv"), index=False
)
