"""Small real studies in one process, whose trials are kept on disk and shared between benchmarks."""

import hashlib
import json
import time
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

import pandas as pd
import torch

from fairfront.core.pareto import hypervolume
from fairfront.core.recommendation import Skill
from fairfront.core.tasks import Outcome
from fairfront.search.pruning import rung_epochs
from fairfront.search.searcher import Searcher, derived_seed
from fairfront.spec.schema import build_spec
from fairfront.spec.space import build_space
from fairfront.store.schema import TrialPlan, TrialRecord
from fairfront_spaces.space import expand
from fairfront_train import trial
from fairfront_train.datasets.load import load_data
from fairfront_train.errors import Diverged
from fairfront_train.settings import TrainSettings
from fairfront_train.targets import metric_table
from fairfront_train.training.intermediate import intermediate_metrics
from fairfront_train.training.member import Member
from fairfront_train.training.pack import Pack

# Label, attribute, and the first objective: 89% of law students pass, so there it is the balanced accuracy.
DATA = {"adult": ("income", "sex", "accuracy"), "law_school": ("pass_bar", "race", "balanced_accuracy")}
ROWS = {"train": 1280, "dev": 2000, "test": 500}
SHORT = {"epochs": 10, "min_epoch_steps": 10, "batch_size": 128}
SEEDS = range(5)
TABLE = metric_table("classes")
BASELINES, OPENINGS = 4, 12
"""The `wide` space's first trials: its baselines, and these with its starts."""


class Lab:
    """One sample of one data set. A seed changes the suggestions and the training, but not the rows."""

    def __init__(self, name: str, folder: Path, out: Path) -> None:
        self.name, self._folder, self._out = name, folder, out / name
        self.objectives = [DATA[name][2], "gap", "leakage"]
        self.goals = [TABLE[objective] for objective in self.objectives]
        self._out.mkdir(parents=True, exist_ok=True)
        torch.set_num_threads(1)

    def study(self, sampler: str, starts: bool, seed: int):
        """Yields without end each trial's entry and what was recorded of it."""
        space = build_space(expand("wide") | SHORT | ({} if starts else {"starts": []}))
        searcher = Searcher(space, self.goals, [], seed, Skill(TABLE["balanced_accuracy"], 0.5), sampler)
        history = []
        while True:
            past = [(entry.plan.params, entry.outcome.scores) for entry in history]
            suggestion = self._kept("plan", [sampler, starts, seed, past], _suggest, searcher, history)
            plan = TrialPlan(**suggestion["plan"])
            run = self.run(plan, seed) | {"suggestion_seconds": suggestion["seconds"]}
            history.append(TrialRecord(plan, Outcome(**run["outcome"])))
            yield history[-1], run

    def run(self, plan: TrialPlan, seed: int) -> dict:
        seed = derived_seed(seed, "train", plan.number)
        return self._kept("trial", [plan.params, seed], self._train_and_audit, plan.params, seed)

    def hypervolume(self, outcomes) -> float:
        """As a study reports it: on dev, without the models that predict one class."""
        scores = [outcome.scores["dev"] for outcome in outcomes if "dev" in outcome.scores]
        return hypervolume([dev["metrics"] for dev in scores if not dev["one_class"]], self.goals)

    @cached_property
    def _dataset(self):
        rows = pd.read_csv(self._folder / f"{self.name}.csv").sample(sum(ROWS.values()), random_state=0)
        rows["part"] = [part for part, count in ROWS.items() for _ in range(count)]
        rows.to_csv(self._out / "rows.csv", index=False)
        label, protected, _ = DATA[self.name]
        spec = build_spec(self._out / "rows.csv", {"label": label, "protected": protected, "split": "part"})
        return load_data(spec, seed=0).dataset.without_test()

    def _train_and_audit(self, params: dict, seed: int) -> dict:
        dataset, epochs, rungs = self._dataset, [], []
        started = time.process_time()
        try:
            member = Member(dataset, TrainSettings(**params), seed=seed, device="cpu")
            while not member.finished:
                Pack([member]).run_epoch()
                epochs.append(time.process_time() - started)
                if member.epoch in rung_epochs(SHORT["epochs"]):
                    started = time.process_time()
                    network = member.network()
                    built = time.process_time()
                    rungs.append({"epoch": member.epoch, "metrics": intermediate_metrics(network, dataset)})
                    rungs[-1] |= {"build": built - started, "seconds": time.process_time() - built}
                started = time.process_time()
            scores = trial.score(member.network(), dataset, "quick", seed=seed, device="cpu")
            outcome = {"scores": {"dev": asdict(scores["dev"])}, "curves": member.curves}
        except Diverged as error:
            outcome = {"failure": str(error)}
        audit = time.process_time() - started
        return {"outcome": outcome, "epoch_seconds": epochs, "audit_seconds": audit, "rungs": rungs}

    def _kept(self, kind: str, key: list, compute, *arguments) -> dict:
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:20]
        path = self._out / f"{kind}-{digest}.json"
        if not path.exists():
            path.with_suffix(".part").write_text(json.dumps(compute(*arguments)))
            path.with_suffix(".part").replace(path)
        return json.loads(path.read_text())


def _suggest(searcher: Searcher, history: list[TrialRecord]) -> dict:
    started = time.process_time()
    plan = searcher.plan(history)
    return {"plan": asdict(plan), "seconds": time.process_time() - started}
