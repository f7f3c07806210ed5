"""A study's record filled with random settings and scores of the usual size, so that nothing trains."""

import random
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory

from fairfront.core.tasks import Outcome
from fairfront.search.searcher import Searcher
from fairfront.spec.data import load_study_data
from fairfront.spec.schema import build_spec
from fairfront.spec.space import build_space
from fairfront.store import definition
from fairfront.store.backends import backend_for
from fairfront.store.record import StudyRecord
from fairfront.store.schema import TrialPlan
from fairfront_spaces.parameters import Choice
from fairfront_train.scores import Scores
from fairfront_train.targets.classes.metrics import METRICS

rng = random.Random(0)


@contextmanager
def empty_study(trials: int, database: str | None = None, **keys: str) -> Iterator[StudyRecord]:
    """Of the demo's data and the `wide` space, with its lock held."""
    adult = resources.files("fairfront") / "demo_data" / "adult.csv.gz"
    with TemporaryDirectory() as folder:
        keys |= {"label": "income", "protected": "sex", "trials": trials, "storage": folder, "space": "wide"}
        spec = build_spec(str(adult), keys)
        backend = backend_for(Path(folder), database, f"benchmark-{uuid.uuid4().hex}")
        with backend.lock():
            yield StudyRecord.create(backend, definition.new_metadata(spec, load_study_data(spec), backend))


def outcome() -> Outcome:
    def figures(prefix: str, count: int) -> dict[str, float]:
        return {f"{prefix}_{index}": rng.random() for index in range(count)}

    metrics = {name: rng.random() for name in METRICS}
    groups = {group: figures("figure", 6) for group in ("Female", "Male")}
    scores = Scores("quick", metrics, attackers=figures("attacker", 4), by_group=groups)
    curves = {f"curve_{index}": [rng.random() for _ in range(12)] for index in range(8)}
    return Outcome(scores={"dev": asdict(scores)}, curves=curves)


def fill(record: StudyRecord, total: int) -> None:
    space = build_space("wide")
    searcher = Searcher(space, record.results().goals, [], 0, record.results().skill)
    for number in range(len(record.trial_records()), total):
        params = space.sample(_choose)
        record.begin(TrialPlan(number, params), searcher.distributions(params))
        record.finish(number, outcome())


def _choose(_, domain):
    if isinstance(domain, Choice):
        return rng.choice(domain.choices)
    return domain.nearest(rng.uniform(domain.low, domain.high))
