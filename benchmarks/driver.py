"""Measures what one more trial costs the driver: recording an outcome, a suggestion, and reading results.

python benchmarks/driver.py [--database postgresql://USER@HOST/NAME]

The history is filled with random settings and scores, so nothing trains. Ray's own work is not counted.
"""

import argparse
import json
import random
import time
import uuid
from dataclasses import asdict
from importlib import resources
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from fairfront import definition
from fairfront.homes import home_for
from fairfront.record import Plan, Record
from fairfront.schedule import Schedule
from fairfront.search_space import build_space
from fairfront.searcher import Searcher
from fairfront.spec import build_spec
from fairfront.tasks import Outcome
from fairfront_spaces.parameters import Choice
from fairfront_train.scores import METRICS, Scores

SIZES = (100, 1000)
TIMED = 10
rng = random.Random(0)


def outcome() -> Outcome:
    scores = Scores("quick", {name: rng.random() for name in METRICS})
    curves = {f"curve_{index}": [rng.random() for _ in range(12)] for index in range(6)}
    return Outcome(scores={"dev": asdict(scores)}, curves=curves)


def choose(_, domain):
    if isinstance(domain, Choice):
        return rng.choice(domain.choices)
    return domain.nearest(rng.uniform(domain.low, domain.high))


def measure(record: Record, size: int) -> float:
    space = build_space("default")
    searcher = Searcher(space, record.header.spec["objectives"], [], seed=0, classes=2)
    for number in range(len(record.entries()), size - TIMED):
        params = space.sample(choose)
        record.begin(Plan(number, params), searcher.distributions(params))
        record.finish(number, outcome())
    schedule, seconds = Schedule(record), []
    for _ in range(TIMED):
        started = time.perf_counter()
        schedule.finish(schedule.start_next().key, outcome())
        assert record.results().front
        seconds.append(time.perf_counter() - started)
    return round(median(seconds), 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database")
    database = parser.parse_args().database
    adult = resources.files("fairfront") / "demo_data" / "adult.csv.gz"
    with TemporaryDirectory() as folder:
        keys = {"label": "income", "protected": "sex", "trials": SIZES[-1], "storage": folder}
        spec = build_spec(str(adult), keys)
        home = home_for(Path(folder), database, f"benchmark-{uuid.uuid4().hex}")
        with home.lock():
            record = Record.create(home, definition.new_header(spec, definition.load_study_data(spec), home))
            print(json.dumps({f"seconds_at_trial_{size}": measure(record, size) for size in SIZES}))


if __name__ == "__main__":
    main()
