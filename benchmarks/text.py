"""The default text study beside tf-idf with logistic regression, and a frozen encoder beside LoRA."""

import argparse
import time
from itertools import product
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import fairfront
from fairfront.core.results import Results
from fairfront.reporting.formats import percent
from fairfront.store.record import load

FEW_ROWS, ENCODER = 2000, "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = {
    "ISEAR": ("isear.csv.gz", "emotion", "sex"),
    "HappyDB": ("happydb.csv", "label", "country"),
    "Biographies": ("bios_surgeon_nurse.csv.gz", "profession", "gender"),
}
TWEETS = {"train": 3000, "dev": 600, "test": 2000}


def study(name: str, frame: pd.DataFrame, **keys) -> tuple[Results, float]:
    started = time.monotonic()
    fairfront.run(frame, text="text", out=ARGUMENTS.out / name, quiet=True, confirm_seeds=0, **keys)
    return load(ARGUMENTS.out / name), time.monotonic() - started


def tfidf(train: pd.DataFrame, dev: pd.DataFrame, test: pd.DataFrame, label: str) -> float:
    """Its accuracy on the study's own rows, with the n-grams and the penalty chosen on dev."""
    scores = []
    for longest, penalty in product((1, 2), (1, 3, 10)):
        steps = TfidfVectorizer(ngram_range=(1, longest), sublinear_tf=True), LogisticRegression(C=penalty)
        model = make_pipeline(*steps).fit(train["text"], train[label])
        scores.append([model.score(rows["text"], rows[label]) for rows in (dev, test)])
    return max(scores, key=lambda own: own[0])[1]


def ngrams() -> None:
    """A small study has too few test rows to tell points apart, so all rows that it never saw are scored."""
    print("Data | Rows | tf-idf | Best plain | Recommended | Seconds")
    for name, (file, label, protected) in TEXTS.items():
        whole = pd.read_csv(ARGUMENTS.data / file)[["text", label, protected]].fillna({"text": ""})
        for frame in (whole.sample(FEW_ROWS, random_state=0), whole):
            keys = {"label": label, "protected": protected, "trials": ARGUMENTS.trials}
            results, seconds = study(f"{name}-{len(frame)}", frame.reset_index(drop=True), **keys)
            splits = fairfront.splits(results.folder)
            train, dev = (frame.iloc[splits["row"][splits["split"] == own]] for own in ("train", "dev"))
            test, model = whole.drop([*train.index, *dev.index]), ARGUMENTS.out / "model"
            figures = [tfidf(train, dev, test, label)]
            for trial in (results.plain, results.recommended):
                fairfront.export(results.folder, trial=trial.number, out=model)
                figures.append((fairfront.load_model(model).predict(test) == test[label]).mean())
            print(name, len(frame), *map(percent, figures), round(seconds), sep=" | ", flush=True)


def lora() -> None:
    """Each trains the model with no adversary, and the default space's first start."""
    whole = pd.read_csv(ARGUMENTS.data / "emoji_skewed.csv")[["text", "label", "dialect", "split"]]
    frame = pd.concat(
        whole[whole["split"] == name].sample(rows, random_state=0) for name, rows in TWEETS.items()
    )
    space = {"extends": "default", "baselines": {"no adversary": {"k": 0}}}
    keys = {"label": "label", "protected": "dialect", "split": "split", "encoder": ENCODER, "space": space}
    print("Encoder | Model | Accuracy | Gap | Leakage | Seconds of the trial | Of the study")
    for fine_tune in (False, "lora"):
        results, seconds = study(
            f"tweets-{fine_tune}", frame, **keys, fine_tune=fine_tune, trials=2, audit="all"
        )
        for trial in results.trials:
            figures = (percent(trial.test[name]) for name in ("accuracy", "gap", "leakage"))
            print(
                fine_tune or "frozen",
                trial.method,
                *figures,
                round(trial.seconds),
                round(seconds),
                sep=" | ",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", default=["ngrams", "lora"], choices=["ngrams", "lora"])
    parser.add_argument("--trials", type=int, default=8, help="8 are the simple methods and the starts")
    parser.add_argument("--out", type=Path, default=Path("runs/bench-text"))
    ARGUMENTS = parser.parse_args()
    for part in ARGUMENTS.parts:
        {"ngrams": ngrams, "lora": lora}[part]()
