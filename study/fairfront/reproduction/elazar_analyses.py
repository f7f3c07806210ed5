"""What Elazar and Goldberg measure on trained models. Each measurement is cached in its study's folder."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fairfront.core.results import Trial
from fairfront.reproduction.experiments import Experiment
from fairfront.reproduction.findings import Runs
from fairfront_train.analyses.attackers import MlpAttacker, recovered
from fairfront_train.analyses.consistency import Agreement, FrequencyTest, agreement, frequency_test
from fairfront_train.analyses.rows import attacked_splits, unseen_and_seen, within_train
from fairfront_train.analyses.swap import with_embeddings_of
from fairfront_train.datasets.cells.values import missing_in
from fairfront_train.datasets.dataset import Dataset, Split
from fairfront_train.datasets.labels.annotations import read_with_roles
from fairfront_train.datasets.text.features import Texts
from fairfront_train.datasets.text.tokens import SPLITTERS

CONSISTENCY_SEEDS = 10

_OTHER_ROWS: dict[str, Callable[[Dataset, int], Dataset]] = {
    "unseen": lambda dataset, seed: unseen_and_seen(dataset, seed)[0],
    "seen": lambda dataset, seed: unseen_and_seen(dataset, seed)[1],
    "within-train": within_train,
}


@dataclass(frozen=True)
class Consistency:
    attackers: int
    test: Split
    texts: list[str]
    """The text of each test row."""
    rows: Agreement
    words: FrequencyTest | None


def attacked(study: Experiment, method: str) -> Runs:
    """The test metrics under each seed, with the paper's attacker among them."""
    groups = attacked_splits(study.dataset)[2].groups
    return [
        _completed(trial.test | {"attacker": recovered(groups, _guesses(study, trial))})
        for trial in study.runs(method)
    ]


def swaps(study: Experiment, leaky: str, guarded: str) -> dict[str, Runs]:
    """One encoder's embeddings under the other's RNN, both ways round."""

    def measure(rnn: Trial, embeddings: Trial) -> dict[str, float]:
        network = with_embeddings_of(study.network(rnn), study.network(embeddings))
        attacker = _attacker(study, rnn)
        # The RNN's own head was trained on other embeddings, so a new one is fitted.
        accuracy = attacker.task_accuracy(network, study.dataset)
        return attacker.beside_audit(network, study.dataset) | {"accuracy": accuracy}

    def swapped(rnn: str, embeddings: str) -> Runs:
        pairs = zip(study.runs(rnn), study.runs(embeddings), strict=False)
        return [_completed(study.cached("swap", pair, partial(measure, *pair))) for pair in pairs]

    return {"guarded embeddings": swapped(leaky, guarded), "guarded RNN": swapped(guarded, leaky)}


def from_other_rows(study: Experiment, method: str) -> dict[str, Runs]:
    """Attacks from rows that the encoder never saw, from as many that it did, and within the train rows."""

    def measure(trial: Trial, variant: str) -> dict[str, float]:
        dataset = _OTHER_ROWS[variant](study.dataset, study.seed_of(trial))
        fitted, _, scored = attacked_splits(dataset)
        metrics = _attacker(study, trial).beside_audit(study.network(trial), dataset)
        return metrics | {"fitted_rows": len(fitted), "scored_rows": len(scored)}

    return {
        variant: [
            _completed(study.cached(variant, [trial], partial(measure, trial, variant)))
            for trial in study.runs(method)
        ]
        for variant in _OTHER_ROWS
    }


def consistency(study: Experiment, method: str) -> Consistency | None:
    """The rows that leak under most seeds, or None if a run failed: the paper's measure needs all ten."""
    if len(trials := study.runs(method, CONSISTENCY_SEEDS)) < CONSISTENCY_SEEDS:
        return None
    spec, train, test = study.spec, study.dataset.train, attacked_splits(study.dataset)[2]
    rows = agreement(np.array([_guesses(study, trial) for trial in trials]), test.groups)

    table, _ = read_with_roles(spec.data, spec)
    cells = table.columns[table.find_role(str(spec.text), "text")]
    read = Texts.read(cells, missing_in(spec, str(spec.text)), np.concatenate([train.rows, test.rows]))
    train_texts, texts = ([read.texts[code] for code in read.codes[split.rows]] for split in (train, test))

    def tokens(text: str) -> list[str]:
        return SPLITTERS[spec.tokenizer](text, spec.max_tokens)

    words = frequency_test(
        [tokens(texts[row]) for row in rows.right],
        [tokens(texts[row]) for row in rows.divided],
        Counter(word for text in train_texts for word in tokens(text)),
        seed=spec.seed,
    )
    return Consistency(len(trials), test, texts, rows, words)


def _attacker(study: Experiment, trial: Trial) -> MlpAttacker:
    return MlpAttacker(study.seed_of(trial), study.device)


def _guesses(study: Experiment, trial: Trial) -> np.ndarray:
    def measure() -> list[int]:
        return _attacker(study, trial).guesses(study.network(trial), study.dataset).tolist()

    return np.array(study.cached("attacker", [trial], measure))


def _completed(metrics: dict[str, float]) -> dict[str, float]:
    metrics = metrics | {"leakage": max(metrics["leakage"], metrics["attacker"])}
    if "adversary_accuracy" in metrics:
        metrics["delta"] = metrics["attacker"] - metrics["adversary_accuracy"]
    return metrics
