"""Replays full trials, which recorded.py trains and keeps, under the pruning rule.

python benchmarks/pruning.py FOLDER [--cap 30] [--pool 30]

A replay keeps each study's suggestions as they were, so it leaves out what pruning would teach the sampler.
"""

import argparse
import random
from bisect import bisect
from dataclasses import replace
from itertools import accumulate, islice
from pathlib import Path
from statistics import fmean

from recorded import BASELINES, DATA, OPENINGS, SEEDS, SHORT, Lab

from fairfront.core.pareto import non_dominated
from fairfront.search import pruning

COLUMNS = (
    "Data",
    "Studies",
    "Pruned",
    "CPU saved",
    "Epochs saved",
    "Hypervolume kept (least)",
    "Kept by fewer trials",
    "Front points cut",
)
LONG = 60
# The rungs and the margin were chosen on the random trials of the first two seeds.
FRESH_SEEDS = SEEDS[2:]


def replay(lab: Lab, trials: list) -> dict[str, float]:
    complete, spent, epochs = {}, 0.0, 0
    for number, (entry, run) in enumerate(trials):
        chosen = [] if entry.plan.baseline else pruning.choose_reference_trials(complete, lab.goals, [])
        reference = pruning.reference_for(lab.goals, [complete[n].intermediate_metrics for n in chosen])
        recorded, rungs = {rung["epoch"]: rung for rung in run["rungs"]}, []
        trained, stopped = len(run["epoch_seconds"]), False
        for epoch in pruning.rung_epochs(SHORT["epochs"]):
            if epoch > trained:
                # Patience ended this training before the rung, and the model stays as it was audited.
                rungs += rungs[-1:]
                continue
            rungs.append(recorded[epoch]["metrics"])
            spent += recorded[epoch]["seconds"] + recorded[epoch]["build"]
            if stopped := pruning.should_prune(rungs, reference):
                trained = epoch
                break
        spent, epochs = spent + sum(run["epoch_seconds"][:trained]), epochs + trained
        if not stopped:
            spent += run["audit_seconds"]
            complete[number] = replace(entry.outcome, intermediate_metrics=rungs)
    outcomes = [entry.outcome for entry, _ in trials]
    usable = [n for n, o in enumerate(outcomes) if o.scores and not o.scores["dev"]["one_class"]]
    front = non_dominated([outcomes[n].scores["dev"]["metrics"] for n in usable], lab.goals)
    unpruned = list(accumulate(sum(run["epoch_seconds"]) + run["audit_seconds"] for _, run in trials))
    return {
        "seconds": spent / unpruned[-1],
        # The control: spend as little by simply running fewer trials.
        "shorter": lab.hypervolume(outcomes[: bisect(unpruned, spent)]) / lab.hypervolume(outcomes),
        "epochs": epochs / sum(len(run["epoch_seconds"]) for _, run in trials),
        "volume": lab.hypervolume(complete.values()) / lab.hypervolume(outcomes),
        "pruned": 1 - len(complete) / len(trials),
        "front": len(front),
        "cut": sum(usable[index] not in complete for index in front),
    }


def studies(lab: Lab, cap: int, pool: int) -> dict[str, list[list]]:
    def first(count: int, sampler: str, starts: bool, seed: int) -> list:
        return list(islice(lab.study(sampler, starts, seed), count))

    pooled = [t for seed in FRESH_SEEDS for t in first(BASELINES + pool, "random", False, seed)[BASELINES:]]
    return {
        f"{cap} trials, TPE": [first(cap, "tpe", True, seed) for seed in SEEDS],
        f"{LONG} trials, random": [
            first(OPENINGS, "random", True, seed) + random.Random(seed).sample(pooled, LONG - OPENINGS)
            for seed in FRESH_SEEDS
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cap", type=int, default=30)
    parser.add_argument("--pool", type=int, default=30)
    parser.add_argument("--out", type=Path, default=Path("runs/samplers"))
    arguments = parser.parse_args()
    print(f"| {' | '.join(COLUMNS)} |\n" + "|---" * len(COLUMNS) + "|")
    for name in DATA:
        lab = Lab(name, arguments.folder, arguments.out)
        for kind, group in studies(lab, arguments.cap, arguments.pool).items():
            replays = [replay(lab, trials) for trials in group]
            found = {key: [figures[key] for figures in replays] for key in replays[0]}
            mean = {key: fmean(values) for key, values in found.items()}
            cells = [
                name,
                kind,
                *(f"{share:.0%}" for share in (mean["pruned"], 1 - mean["seconds"], 1 - mean["epochs"])),
                f"{mean['volume']:.1%} ({min(found['volume']):.1%})",
                f"{mean['shorter']:.1%}",
                f"{sum(found['cut'])} of {sum(found['front'])}",
            ]
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
