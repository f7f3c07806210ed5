"""Runs each job with no option but its columns, and holds the recommendation against the simple methods.

The search is held against random trials in the same space. Finished studies are kept, so a rerun resumes.
"""

import argparse
import json
from pathlib import Path
from statistics import median

import numpy as np
from jobs import JOBS, keys_of

import fairfront
from fairfront.core.pareto import hypervolume, non_dominated
from fairfront.core.results import Results
from fairfront.findings.worth import Beaten, Shortfall, shortfalls
from fairfront.reporting.formats import percent
from fairfront.reporting.tables.writer import Column, Row, Table
from fairfront.store.record import StudyRecord

TRIALS, RANDOM_TRIALS, ORDERS = 24, 96, 200
HEADINGS = ["Job", "Recommended", "Its figures", "Best plain model", "Skill kept", "Beaten", "Random trials"]


def study(job: str, seed: int, folder: Path, **keys) -> Results:
    fairfront.run(**keys_of(job, ARGUMENTS.data), seed=seed, out=folder, quiet=True, **keys)
    return StudyRecord.open(folder).results()


def volume(results: Results, trials: list, split: str) -> float:
    """The front is chosen on dev rows. As in `compare`, a model near chance counts for nothing."""
    eligible = [trial for trial in trials if trial.dev and not trial.one_class]
    front = [eligible[i] for i in non_dominated([trial.steering for trial in eligible], results.goals)]
    useful = [trial for trial in front if not results.skill.near_chance(trial.dev)]
    return hypervolume([t.steering if split == "dev" else t.test for t in useful], results.goals)


def random_trials_to_match(ours: Results, random: Results, split: str) -> float:
    """The fewest whose median hypervolume, over many orders, is ours. Both searches have the baselines."""
    baselines = [trial for trial in random.trials if trial.baseline]
    drawn, rng = random.trials[len(baselines) :], np.random.default_rng(0)
    orders = [baselines + [drawn[i] for i in rng.permutation(len(drawn))] for _ in range(ORDERS)]
    wanted = volume(ours, ours.trials, split)
    counts = range(len(baselines), RANDOM_TRIALS + 1, 4)
    matching = (n for n in counts if median(volume(random, own[:n], split) for own in orders) >= wanted)
    return next(matching, np.inf)


def against_random(ours: Results, job: str, seed: int, folder: Path) -> list[float]:
    unchecked = {"confirm_seeds": 0, "reference_models": False, "audit": "all"}
    space = {"extends": "default", "starts": []}
    random = study(job, seed, folder, trials=RANDOM_TRIALS, sampler="random", space=space, **unchecked)
    return [random_trials_to_match(ours, random, split) for split in ("dev", "test")]


def measure(job: str, seed: int) -> dict:
    folder, sampler = ARGUMENTS.out / f"{job}-{seed}", ARGUMENTS.sampler
    ours = study(job, seed, folder / (sampler or "default"), trials=TRIALS, sampler=sampler)
    chosen, found = ours.recommended, list(shortfalls(ours, ours.recommended))
    best = max(ours.simple, key=lambda trial: ours.paid_in.of(trial.test))
    has_skill = not {Shortfall.NO_SKILL, Shortfall.NO_MODEL_HAS_SKILL} & {*shortfalls(ours, best)}
    return {
        "job": job,
        "objectives": ours.objectives,
        "method": chosen.method,
        "ours": [chosen.test[name] for name in ours.objectives],
        "plain": [ours.plain.test[name] for name in ours.objectives],
        "kept": ours.paid_in.of(chosen.test) / ours.paid_in.of(best.test) if has_skill else None,
        "beaten": any(isinstance(each, Beaten) for each in found),
        "suggested": sum(trial.origin == "sampler" for trial in ours.trials),
        "random": against_random(ours, job, seed, folder / "random")
        if seed in ARGUMENTS.random_seeds
        else [],
    }


def row(found: dict) -> Row:
    figures = [" / ".join(map(percent, found[model])) for model in ("ours", "plain")]
    kept = "no clear skill" if found["kept"] is None else f"{found['kept']:.0%}"
    beaten = "yes" if found["beaten"] else "no"
    return Row([found["job"], found["method"], *figures, kept, beaten, counts_text(found["random"])])


def counts_text(counts: list[float]) -> str:
    return " / ".join(f"{count:g}" if count <= RANDOM_TRIALS else f"over {RANDOM_TRIALS}" for count in counts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--jobs", nargs="+", default=list(JOBS), choices=JOBS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--random-seeds", nargs="*", type=int, default=[0])
    parser.add_argument("--sampler")
    parser.add_argument("--out", type=Path, default=Path("runs/bench-defaults"))
    ARGUMENTS = parser.parse_args()
    rows = []
    for name in ARGUMENTS.jobs:
        for number in ARGUMENTS.seeds:
            rows.append(measure(name, number))
            print(json.dumps(rows[-1]), flush=True)
    print(Table(list(map(Column, HEADINGS)), list(map(row, rows))).markdown())
    print(
        "The median job:", counts_text(np.median([each["random"] for each in rows if each["random"]], axis=0))
    )
