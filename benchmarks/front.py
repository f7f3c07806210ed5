"""Runs the studies behind the table of fronts in docs/benchmarks.md, and prints it.

python benchmarks/front.py FOLDER [--only adult/default ...]

FOLDER holds emoji_skewed.csv. The studies go to runs/front and resume when repeated.
"""

import argparse
from importlib import resources
from pathlib import Path

import fairfront
from fairfront.store.record import load

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
STUDIES = [f"{data}/{space}" for data in ("adult", "emoji") for space in ("default", "core")]
COLUMNS = ("accuracy", "gap", "leakage")


def data_keys(name: str, folder: Path) -> dict:
    if name == "adult":
        adult = resources.files("fairfront") / "demo_data" / "adult.csv.gz"
        return {"data": str(adult), "label": "income", "protected": "sex"}
    columns = {"label": "label", "protected": "dialect", "split": "split", "text": "text"}
    return {"data": folder / "emoji_skewed.csv", "encoder": ENCODER, **columns}


def is_useful(name: str, point: dict, baseline: dict) -> bool:
    """The bar for accuracy, and on the tweets for the gap, that a point must clear."""
    if name == "emoji":
        return point["accuracy"] >= baseline["accuracy"] and point["gap"] <= baseline["gap"] / 3
    return point["accuracy"] >= 0.83


def row(name: str, space: str, trial, note: str) -> str:
    low, high = trial.test_scores.intervals["leakage"]
    figures = " | ".join(f"{100 * trial.test[metric]:.1f}" for metric in COLUMNS)
    bound = f"{100 * trial.test['leakage_bound']:.1f}" if "leakage_bound" in trial.test else ""
    return f"| {name} | {space} | {figures} ({100 * low:.1f} to {100 * high:.1f}) | {bound} | {note} |"


def rows(name: str, space: str, folder: Path) -> list[str]:
    results = load(folder)
    front = [trial for trial in results.front if not results.skill.near_chance(trial.dev)]
    baseline, target = results.baseline, 0.56 if name == "emoji" else 0.55
    useful = [trial for trial in front if is_useful(name, trial.dev, baseline.dev)]
    accurate = [trial for trial in front if trial.dev["accuracy"] >= baseline.dev["accuracy"]]
    # Chosen on dev. With no point over the bar, the gap is waived.
    chosen = min(useful or accurate or front, key=lambda trial: trial.dev["leakage"])
    hits = [t for t in front if is_useful(name, t.test, baseline.test) and t.test["leakage"] <= target]
    note = f"{len(hits)} of {len(results.front)}"
    first = [row(name, "no adversary", baseline, "")] if space == "default" else []
    return [*first, row(name, f"`{space}`, trial {chosen.number}", chosen, note)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=STUDIES)
    parser.add_argument("--out", type=Path, default=Path("runs/front"))
    arguments = parser.parse_args()
    table = [
        "| Data | Space | Accuracy | Gap | Leakage | Bound | Front points on target |",
        "|---" * 7 + "|",
    ]
    for study in arguments.only:
        name, space = study.split("/")
        folder = arguments.out / f"{name}-{space}"
        keys = data_keys(name, arguments.folder)
        fairfront.run(**keys, space=space, trials=24, confirm_seeds=0, reference_models=False, out=folder)
        table += rows(name, space, folder)
    print("\n".join(table))


if __name__ == "__main__":
    main()
