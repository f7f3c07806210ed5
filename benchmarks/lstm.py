"""An LSTM epoch beside padded, dense-embedding loops. The last line is JSON: their CPU time over ours.

All train the same model (embeddings, LSTM, head, one adversary) on the same rows, in float32 on one
thread, and take turns. The `usual` loop pads all texts to the longest and takes torch's optimisers as they
come. The `tuned` one pads each batch to its own longest, and uses the fused optimisers. Both get torch's
oneDNN LSTM. The first epoch is not counted, and ours includes its score on a few dev rows.

The texts are drawn with the lengths and the token frequencies of tweets, or are those of a CSV file.
"""

import argparse
import json
import statistics
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.nn import functional

from fairfront_train.datasets.dataset import Dataset, Schema, Split, Tokens
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.datasets.text.features import Texts, Words
from fairfront_train.settings import TrainSettings
from fairfront_train.training.member import Member
from fairfront_train.training.pack import Pack

ROWS, DEV_ROWS, TIMED_EPOCHS = 1024, 16, 3
VOCABULARY, MAX_TOKENS = 16_000, 128
COMMON = TrainSettings(
    layers=0,
    schedule="joint",
    adversary_layers=1,
    adversary_activation="tanh",
    min_epoch_steps=1,
    dropout=0.0,
)
PAPER = replace(COMMON, embedding=300, width=300, capacity=300)
CASES = {
    "paper": replace(PAPER, batch_size=32, optimizer="momentum", lr=0.01, weight_decay=0.0),
    "paper's sizes, batch 512": PAPER,
    "default sizes": COMMON,
}


class Plain(nn.Module):
    def __init__(self, vocabulary: int, settings: TrainSettings, *, tuned: bool) -> None:
        super().__init__()
        self.settings, width, capacity = settings, settings.width, settings.capacity
        self.tuned = tuned
        self.embedding = nn.Embedding(vocabulary + 1, settings.embedding, padding_idx=0)
        self.rnn = nn.LSTM(settings.embedding, width, batch_first=True)
        self.head = nn.Linear(width, 2)
        self.adversary = nn.Sequential(nn.Linear(width, capacity), nn.Tanh(), nn.Linear(capacity, 2))
        if settings.optimizer == "momentum":
            self.optimizer = torch.optim.SGD(self.parameters(), settings.lr, momentum=0.9, fused=tuned)
        else:
            self.optimizer = torch.optim.AdamW(self.parameters(), settings.lr, fused=tuned)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        lengths = (ids > 0).sum(1)
        states, _ = self.rnn(self.embedding(ids[:, : lengths.max()] if self.tuned else ids))
        return states[torch.arange(len(ids)), lengths - 1]

    def run_epoch(self, ids: torch.Tensor, labels: torch.Tensor, groups: torch.Tensor) -> None:
        ids = ids[:, : (ids > 0).sum(1).max()]
        summed = self.settings.optimizer == "momentum"
        for rows in torch.randperm(len(ids)).split(self.settings.batch_size):
            h = self(ids[rows])
            reversed_h = 2 * h.detach() - h
            loss = functional.cross_entropy(self.head(h), labels[rows])
            loss = loss + functional.cross_entropy(self.adversary(reversed_h), groups[rows])
            self.optimizer.zero_grad()
            (loss * len(rows) if summed else loss).backward()
            if summed:
                nn.utils.clip_grad_norm_(self.parameters(), 5.0)
            self.optimizer.step()


def drawn_ids(rng: np.random.Generator, count: int) -> tuple[np.ndarray, int]:
    lengths = np.clip(rng.gamma(5.0, 2.8, count).round(), 1, 40)
    odds = 1 / np.arange(1, VOCABULARY + 1)
    ids = rng.choice(VOCABULARY, (count, MAX_TOKENS), p=odds / odds.sum()) + 1
    return ids * (np.arange(MAX_TOKENS) < lengths[:, None]), VOCABULARY


def read_ids(path: str, column: str, rng: np.random.Generator, count: int) -> tuple[np.ndarray, int]:
    """Some of the texts, with the vocabulary of them all."""
    texts = Texts.read(pd.read_csv(path)[column], [])
    words = Words.fit(
        [column], texts, np.arange(len(texts.codes)), DataSpec(data=path, label="", protected="")
    )
    chosen = rng.choice(np.array([text for text in texts.texts if text], object), count)
    return words.token_ids(chosen.tolist())[0], len(words.vocabulary) + 1


def make_dataset(ids: np.ndarray, vocabulary: int, rng: np.random.Generator) -> Dataset:
    def split(part: np.ndarray) -> Split:
        labels, groups = rng.integers(2, size=(2, len(part)))
        return Split(part.astype(np.float32), labels, groups, groups[:, None], None, np.arange(len(part)))

    schema = Schema("label", ["0", "1"], 1, {"group": ["a", "b"]}, ["a", "b"])
    return Dataset(schema, split(ids[:ROWS]), split(ids[ROWS:]), None, text=Tokens(MAX_TOKENS, vocabulary))


def check_same_model(member: Member, plain: Plain, ids: torch.Tensor) -> None:
    """Give the plain loop our weights, and see that it computes our h."""
    network = member.network()
    plain.embedding.weight.data[1:] = network.encoder.embedding.weight
    plain.rnn.load_state_dict(network.encoder.rnn.state_dict())
    torch.testing.assert_close(network.represent(ids.float()), plain(ids), atol=1e-5, rtol=1e-4)


def cpu_seconds(work, *arguments) -> float:
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="a CSV file of texts")
    parser.add_argument("--text", default="text", help="its column")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    rng, count = np.random.default_rng(0), ROWS + DEV_ROWS
    ids, vocabulary = (
        read_ids(arguments.data, arguments.text, rng, count) if arguments.data else drawn_ids(rng, count)
    )
    dataset, lengths = make_dataset(ids, vocabulary, rng), (ids > 0).sum(1)
    train = dataset.train
    rows = [torch.from_numpy(part).long() for part in (train.features, train.labels, train.groups)]
    print(
        f"{ROWS:,} texts of {lengths.mean():.1f} tokens (at most {lengths.max()}), vocabulary {vocabulary:,}"
    )

    ratios = {}
    for name, settings in CASES.items():
        member = Member(dataset, settings, seed=0, device="cpu")
        plains = [Plain(vocabulary, settings, tuned=tuned) for tuned in (False, True)]
        for plain in plains:
            check_same_model(member, plain, rows[0][:64])
        turns = [
            [
                *(cpu_seconds(plain.run_epoch, *rows) for plain in plains),
                cpu_seconds(Pack([member]).run_epoch),
            ]
            for _ in range(TIMED_EPOCHS + 1)
        ]
        usual, tuned, ours = map(statistics.median, zip(*turns[1:], strict=True))
        ratios[name] = {"usual": round(usual / ours, 2), "tuned": round(tuned / ours, 2)}
        print(f"{name:<26} usual {usual:5.2f} s   tuned {tuned:5.2f} s   ours {ours:5.2f} s", flush=True)
    print(json.dumps(ratios))


if __name__ == "__main__":
    main()
