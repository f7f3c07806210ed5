"""Times the hand-written mathematics of the audit beside a library's.

The two take turns, on one thread, and the least CPU time of each counts.

OMP_NUM_THREADS=1 python benchmarks/mathematics.py [NAME ...]

Times as fast, in CPU time on one thread of an EPYC, with 10,000 rows for the attackers:

- scikit-learn: SVM 14, logistic regression 2.8, kernel ridge 3.7, whitening 1.3, leave-one-out ridge 1.6,
  bootstrap 16, folds 260, shallow tree 9.9.
- NumPy: quantile bins 6.4.
- torch: networks with AdamW 2.8, with Muon 3.1.
- SciPy: neighbours 4.8 on two columns and 5.1 on eight.
"""

import sys
import time
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from scipy.spatial import KDTree
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from fairfront_train.audit import sampling
from fairfront_train.audit.attackers import linear, nearby, nearest, shallow
from fairfront_train.audit.attackers.networks import Backpropagation, Networks, Optimizer, drawn
from fairfront_train.audit.problem import AttackProblem
from fairfront_train.audit.ranks import Ranks
from fairfront_train.audit.views import Views
from fairfront_train.datasets.dataset import Schema, Split
from fairfront_train.targets import TARGETS
from fairfront_train.training.intermediate import left_out_predictions

ROWS, WIDTH, STEPS, TURNS = 10_000, 32, 30, 3
Pair = tuple[Callable[[], object], Callable[[], object]]

rng = np.random.default_rng(0)
groups = rng.integers(2, size=ROWS)
# Like a hidden layer, h has correlated columns that mostly come from a few factors.
factors = rng.normal(size=(ROWS, 8)) + groups[:, None] / 3
h = np.maximum(factors @ rng.normal(size=(8, WIDTH)) + 1, 0).astype(np.float32)
raw, white = (Views(h)(view, h) for view in ("raw", "whitened"))
weights = 0.5 / np.bincount(groups)[groups]
NEW = slice(ROWS // 4)


def attack(fitter: Callable, x: np.ndarray, **options: int) -> Callable[[], object]:
    problem = AttackProblem(x, groups, weights[None], np.arange(ROWS), 2, rng, "cpu")
    return lambda: fitter(problem, **options)(0, x[NEW])


def fitted(model, x: np.ndarray) -> Callable[[], object]:
    return lambda: model.fit(x, groups, sample_weight=weights * ROWS).predict(x[NEW])


def kernel_ridge() -> object:
    bumps = Nystroem(gamma=1 / (2 * WIDTH), n_components=320, random_state=0)
    model = Ridge().fit(bumps.fit_transform(raw), groups, sample_weight=weights * ROWS)
    return model.predict(bumps.transform(raw[NEW]))


def neighbours(width: int) -> Pair:
    """The exact search alone. The vote is ours anyway, since scikit-learn's takes no row weights."""
    x = np.ascontiguousarray(white[:, :width])
    return lambda: nearest.search_among(x, False)(x[NEW]), lambda: KDTree(x, 32).query(x[NEW], 32)


def networks(hidden: list[int], batch: int, orthogonal: bool) -> Pair:
    widths, x, answers = [WIDTH, *hidden, 2], torch.tensor(white[:batch]), torch.tensor(groups[:batch])

    @torch.inference_mode()
    def ours() -> None:
        own = Networks.of(drawn(widths, 1, rng), "cpu")
        optimizer, targets = Optimizer(own, orthogonal), torch.eye(2)[answers].T[None].contiguous()
        backpropagate = Backpropagation(own, optimizer.gradients, batch)
        for step in range(1, STEPS + 1):
            backpropagate(x[None], targets)
            optimizer.step(step, STEPS)

    def theirs() -> None:
        layers = [torch.nn.Linear(*sizes) for sizes in pairwise(widths)]
        model = torch.nn.Sequential(*[part for layer in layers for part in (layer, torch.nn.ReLU(True))][:-1])
        matrices = [layer.weight for layer in layers[:-1]] if orthogonal else []
        rest = [p for p in model.parameters() if all(p is not matrix for matrix in matrices)]
        optimizers = [torch.optim.AdamW(rest, fused=True)]
        optimizers += [torch.optim.Muon(matrices, ns_steps=4)] if orthogonal else []
        for _ in range(STEPS):
            model.zero_grad()
            torch.nn.functional.cross_entropy(model(x), answers).backward()
            for optimizer in optimizers:
                optimizer.step()

    return ours, theirs


def bootstrap() -> Pair:
    draws, logits = rng.exponential(size=(ROWS, 20)).astype(np.float32), white[:, :2]

    def theirs() -> None:
        for draw in draws.T:
            confusion_matrix(groups, logits.argmax(1), sample_weight=draw)
            roc_auc_score(groups, logits[:, 1] - logits[:, 0], sample_weight=draw)

    schema = Schema("y", ["0", "1"], None, {"s": ["0", "1"]}, ["0", "1"])
    rows = (
        Split(logits, groups, groups, groups[:, None], None, np.arange(len(groups))),
        logits,
        logits.argmax(1),
    )
    return lambda: TARGETS["classes"].evidence(schema, *rows, draws).estimates(), theirs


def leave_one_out() -> Pair:
    x, codes = rng.normal(size=(4096, 160)).astype(np.float32), groups[:4096]
    arguments = torch.tensor(x), torch.tensor(codes), torch.tensor(np.bincount(codes))
    model = RidgeCV([1.0], fit_intercept=False, store_cv_results=True)
    return lambda: left_out_predictions(*arguments), lambda: model.fit(x, codes, weights[:4096])


persons = np.arange(ROWS) // 10
PAIRS: dict[str, Pair] = {
    "linear SVM": (attack(linear.linear_svc, h), fitted(LinearSVC(), h)),
    "logistic regression": (attack(linear.logistic, white), fitted(LogisticRegression(max_iter=60), white)),
    "kernel ridge": (attack(nearby.rbf, raw), kernel_ridge),
    "neighbours, 2 columns": neighbours(2),
    "neighbours, 8 columns": neighbours(8),
    "quantile bins": (
        lambda: Ranks(h).bins(h),
        lambda: [np.searchsorted(np.quantile(own[:4096], np.arange(1, 256) / 256), own) for own in h.T],
    ),
    "networks with AdamW": networks([32, 16], 256, False),
    "networks with Muon": networks([48] * 4, 512, True),
    "whitening": (
        lambda: Views(h)("whitened", h),
        lambda: PCA(whiten=True).fit_transform(StandardScaler().fit_transform(h.astype(float))),
    ),
    "bootstrap of metrics": bootstrap(),
    "leave-one-out ridge": leave_one_out(),
    "folds": (
        lambda: sampling.stratified_group_folds(groups, persons, 3, rng),
        lambda: list(StratifiedGroupKFold(3).split(h, groups, persons)),
    ),
    "shallow tree": (attack(shallow.shallow_tree, raw), fitted(DecisionTreeClassifier(max_depth=3), raw)),
}


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> None:
    print("| Piece | Ours, ms | Library, ms | Times as fast |\n|---|---:|---:|---:|")
    for name, pair in PAIRS.items():
        if not sys.argv[1:] or any(part in name for part in sys.argv[1:]):
            ours, theirs = np.min([[seconds(work) for work in pair] for _ in range(TURNS)], axis=0)
            print(f"| {name} | {1000 * ours:.1f} | {1000 * theirs:.1f} | {theirs / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
