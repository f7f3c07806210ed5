"""The trials that each sampler needs to match the median hypervolume of 90 random trials.

python benchmarks/samplers.py FOLDER [--cap 30] [--pool 30] [--rival-seeds 5] [--no-starts]

FOLDER holds adult.csv and law_school.csv. Trials are kept in --out, so a second run goes on from the first.
"""

import argparse
import math
import random
from itertools import islice
from pathlib import Path
from statistics import fmean, median

from recorded import BASELINES, DATA, OPENINGS, SEEDS, Lab

RANDOM_TRIALS, DRAWS = 90, 1000
RIVALS = ("gp", "nsga2")
SAMPLERS = ("random", "tpe", *RIVALS)


def reference(lab: Lab, pool: int) -> float:
    """Random trials are independent, so 90 drawn from all seeds' stand for a study. Baselines come free."""
    runs = [[e.outcome for e, _ in islice(lab.study("random", False, s), BASELINES + pool)] for s in SEEDS]
    pooled = [outcome for run in runs for outcome in run[BASELINES:]]
    rng = random.Random(0)
    return median(
        lab.hypervolume(rng.choice(runs)[:BASELINES] + rng.sample(pooled, RANDOM_TRIALS))
        for _ in range(DRAWS)
    )


def row(lab: Lab, sampler: str, starts: bool, cap: int, target: float, seeds: range) -> str:
    volumes, needed, seconds = [], [], []
    for seed in seeds:
        trials = list(islice(lab.study(sampler, starts, seed), cap))
        outcomes = [entry.outcome for entry, _ in trials]
        volumes.append(lab.hypervolume(outcomes))
        enough = (count for count in range(1, cap + 1) if lab.hypervolume(outcomes[:count]) >= target)
        needed.append(next(enough, math.inf))
        seconds += [run["suggestion_seconds"] for _, run in trials[OPENINGS:]]
    counts = [f">{cap}" if count == math.inf else str(count) for count in [median(needed), *needed]]
    shares = [100 * volume / target for volume in volumes]
    cells = [
        lab.name,
        sampler if cap > OPENINGS else "none",
        "yes" if starts else "no",
        f"{counts[0]} ({', '.join(counts[1:])})",
        f"{fmean(shares):.1f} ({min(shares):.1f} to {max(shares):.1f})",
        f"{median(seconds):.2f}" if seconds else "",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cap", type=int, default=30, help="trials in each study, baselines included")
    parser.add_argument("--pool", type=int, default=30, help="random trials for each seed; at least 18")
    parser.add_argument("--rival-seeds", type=int, default=len(SEEDS), help="seeds for GP and NSGA-II")
    parser.add_argument("--no-starts", action="store_true", help="take the starts from the samplers too")
    parser.add_argument("--out", type=Path, default=Path("runs/samplers"))
    arguments = parser.parse_args()
    starts, cap = not arguments.no_starts, arguments.cap
    print(
        "| Data | Sampler | Starts | Trials needed (by seed) | % of the target at the cap | s a suggestion |"
    )
    print("|---" * 6 + "|")
    for name in DATA:
        lab = Lab(name, arguments.folder, arguments.out)
        target = reference(lab, arguments.pool)
        print(f"| {name} | the target: {target:.4f} | no | {RANDOM_TRIALS} | 100 | |")
        rows = [("random", False, cap), ("random", True, OPENINGS)] if starts else []
        for sampler, with_starts, trials in [*rows, *((sampler, starts, cap) for sampler in SAMPLERS)]:
            seeds = SEEDS[: arguments.rival_seeds] if sampler in RIVALS else SEEDS
            print(row(lab, sampler, with_starts, trials, target, seeds), flush=True)


if __name__ == "__main__":
    main()
