"""Our optimisers, gradients and kernels beside torch's own. The last line is JSON: its CPU time over ours.

Hand-written mathematics is worth keeping only while it is 1.5 times as fast as the library's. The sizes are
those of the presets. All forms run in float32 on one thread and take turns. Each ratio is the median over
the turns for the fastest library form.
"""

import json
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import resources
from itertools import cycle
from unittest.mock import patch

import numpy as np
import torch
from fairfront_train.training.kinds import Kinds, kinds_for

from fairfront_train.audit.attackers.batched import BatchedFits
from fairfront_train.audit.attackers.compiled import CompiledFits
from fairfront_train.audit.attackers.mlp import mlp
from fairfront_train.audit.problem import AttackProblem
from fairfront_train.datasets.dataset import Dataset, Tokens
from fairfront_train.datasets.load import load_data
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.models.layers import keep_freed_memory
from fairfront_train.models.network import Architecture, Network
from fairfront_train.models.normalization import normalize_stack
from fairfront_train.settings import TrainSettings
from fairfront_train.training.losses import difference_loss
from fairfront_train.training.member import Member
from fairfront_train.training.optimizers import AdamW, Momentum
from fairfront_train.training.pack import Pack
from fairfront_train.training.stacked import StackedNetwork
from fairfront_train.training.step import Stepper

TURNS, TURN_SECONDS = 9, 0.03
VOCABULARY, MAX_TOKENS = 16_000, 40
TOKENS = Tokens(MAX_TOKENS, VOCABULARY)
DEFAULT = TrainSettings(hidden=64, width=8, capacity=32, k=2, dropout=0.0)
HAN = TrainSettings(hidden=300, width=300, capacity=256, k=3)
ELAZAR = TrainSettings(layers=0, embedding=300, width=300, dropout=0.0, batch_size=32)

Forms = dict[str, Callable[[], object]]


def network_of(settings: TrainSettings, inputs: int, text: Tokens | None = None) -> Network:
    architecture = Architecture.from_settings(settings, inputs=inputs, classes=2, groups=2, text=text)
    return Network(architecture, torch.Generator().manual_seed(0))


def tweets(rows: int) -> torch.Tensor:
    """Token ids with the lengths and the frequencies of tweets."""
    rng, odds = np.random.default_rng(0), 1 / np.arange(1, VOCABULARY + 1)
    lengths = np.clip(rng.gamma(5.0, 2.8, rows).round(), 1, MAX_TOKENS)
    ids = rng.choice(VOCABULARY, (rows, MAX_TOKENS), p=odds / odds.sum()) + 1
    return torch.from_numpy(ids * (np.arange(MAX_TOKENS) < lengths[:, None]))


def library_step(optimizer: torch.optim.Optimizer, gradients: list[torch.Tensor]) -> None:
    (group,) = optimizer.param_groups
    group["lr"] = 1e-6
    for parameter, gradient in zip(group["params"], gradients, strict=True):
        parameter.grad = gradient
    optimizer.step()


def adamw(settings: TrainSettings, inputs: int, part: str) -> Forms:
    """One update of dense weights."""
    parameters = list(getattr(network_of(settings, inputs), part).parameters())
    gradients = [torch.randn_like(parameter) for parameter in parameters]
    forms: Forms = {"ours": partial(AdamW(parameters, weight_decay=0.01).update, gradients, 1e-6)}
    for kernel in ("fused", "foreach"):
        forms[kernel] = partial(library_step, torch.optim.AdamW(parameters, **{kernel: True}), gradients)
    return forms


def momentum() -> Forms:
    """One update of an LSTM. Its embeddings' gradient is sparse, and has other rows in each batch."""
    encoder = network_of(ELAZAR, MAX_TOKENS, TOKENS).encoder
    parameters = list(encoder.parameters())
    batches = tweets(40 * ELAZAR.batch_size).split(ELAZAR.batch_size)
    gradients = [list(torch.autograd.grad(encoder(ids).sum(), parameters)) for ids in batches]
    dense, upcoming = [gradient.to_dense() for gradient in gradients[0]], cycle(gradients)
    ours = Momentum(parameters, weight_decay=0.0)
    fused, sparse = (torch.optim.SGD(parameters, momentum=0.9, fused=flag) for flag in (True, False))
    # torch's sparse momentum keeps a row for each token that it has seen, so it is timed after many batches.
    for batch in gradients:
        library_step(sparse, batch)
    return {
        "ours": lambda: ours.update(next(upcoming), 1e-6),
        "fused": partial(library_step, fused, dense),
        "sparse": lambda: library_step(sparse, next(upcoming)),
    }


def gram(k: int, units: int, rows: int) -> Forms:
    """The difference loss and its gradient."""
    hidden = torch.randn(k, units, rows, requires_grad=True)

    def plain() -> torch.Tensor:
        scales = hidden.detach().square().sum(1, keepdim=True).sqrt_().add_(1e-6).reciprocal_()
        unit = hidden * scales
        grams = torch.bmm(unit, unit.mT)
        return torch.dot(grams.flatten(), (grams.sum(0) - grams).flatten()) / rows**2

    owners = torch.zeros(len(hidden), dtype=torch.int64)
    forms = {"ours": lambda: difference_loss(hidden, "normalized", owners, 1)[0], "autograd": plain}
    return {name: lambda f=f: torch.autograd.grad(f(), hidden) for name, f in forms.items()}


def whitening(trials: int, width: int) -> Forms:
    """Whitening a batch, and its gradient."""
    h, mixing = torch.randn(trials, width, 512, requires_grad=True), torch.ones(trials, width, width).double()
    forms = {"ours": lambda: normalize_stack(h, mixing), "autograd": lambda: normalize_stack(h, mixing, h)}
    return {name: lambda f=f: torch.autograd.grad(f(), h, h) for name, f in forms.items()}


def compiled_whitening(*widths: int) -> Forms:
    """The same by kernels, which skip a member's padding."""
    dataset, settings = adult(), (replace(DEFAULT, width=width, normalization="whiten") for width in widths)
    network = Stepper([Member(dataset, own, seed=0, device="cpu") for own in settings]).network
    h = torch.randn(len(widths), network.width, 512, requires_grad=True)
    forms = {"ours": network.normalize, "torch": partial(StackedNetwork.normalize, network)}
    return {name: lambda f=f: torch.autograd.grad(f(h), h, h) for name, f in forms.items()}


def adult() -> Dataset:
    file = resources.files("fairfront") / "demo_data" / "adult.csv.gz"
    return load_data(DataSpec(data=str(file), label="income", protected="sex"), seed=0).dataset


def epoch(*widths: int) -> Forms:
    """An epoch on Adult of a pack with trials of these widths, as the preset `wide` has them."""
    dataset = adult()
    wide = {"normalization": "whiten", "lambda_mmd": 10.0, "lambda_diff": 0.1, "input_dropout": 0.4}
    forms: Forms = {}
    for name, kinds in (("ours", kinds_for), ("torch", lambda *_: Kinds())):
        settings = (replace(DEFAULT, width=width, epochs=1000, **wide) for width in widths)
        with patch("fairfront_train.training.step.kinds_for", kinds):
            forms[name] = Pack([Member(dataset, own, seed=0, device="cpu") for own in settings]).run_epoch
    return forms


def attacker(hidden: tuple[int, ...], batch: int, orthogonal: bool) -> Forms:
    """Fifty steps of one network attacker on eight columns."""
    rng, rows = np.random.default_rng(0), 30_000
    x, weights = rng.normal(size=(rows, 8)).astype(np.float32), np.full((1, rows), 1 / rows)
    task = AttackProblem(x, rng.integers(2, size=rows), weights, np.arange(rows), 2, rng, "cpu")
    fitting = mlp(task, hidden=hidden, steps=600, batch=batch, orthogonal=orthogonal).fitting
    trainers = {"ours": CompiledFits(fitting), "torch": BatchedFits([fitting])}
    return {name: torch.inference_mode()(partial(own.train, 0, 50)) for name, own in trainers.items()}


CASES: dict[str, Callable[[], Forms]] = {
    "AdamW, default encoder": partial(adamw, DEFAULT, 100, "encoder"),
    "AdamW, default adversaries": partial(adamw, DEFAULT, 100, "adversaries"),
    "AdamW, han2021 encoder": partial(adamw, HAN, 2304, "encoder"),
    "Momentum, elazar2018": momentum,
    "Difference loss, default": partial(gram, 2, 32, 512),
    "Difference loss, core": partial(gram, 3, 64, 512),
    "Difference loss, han2021, k = 3": partial(gram, 3, 256, 1024),
    "Difference loss, han2021, k = 8": partial(gram, 8, 256, 1024),
    "Whitening, 8 trials of width 8": partial(whitening, 8, 8),
    "Whitening, 8 trials of width 32": partial(whitening, 8, 32),
    "Kernels, whitening up to 8": partial(compiled_whitening, 2, 3, 4, 4, 5, 6, 7, 8),
    "Kernels, whitening up to 32": partial(compiled_whitening, 9, 11, 13, 16, 19, 23, 27, 32),
    "Kernels, an epoch of one trial": partial(epoch, 8),
    "Kernels, an epoch of eight": partial(epoch, 2, 3, 4, 4, 5, 6, 7, 8),
    "Kernels, the smallest attacker": partial(attacker, (32, 16), 256, False),
    "Kernels, the largest attacker": partial(attacker, (64,) * 4, 512, True),
}


def seconds_per_call(work: Callable[[], object]) -> float:
    started, calls = time.process_time(), 0
    while (spent := time.process_time() - started) < TURN_SECONDS:
        work()
        calls += 1
    return spent / calls


def main() -> None:
    torch.set_num_threads(1)
    keep_freed_memory()
    ratios = {}
    for case, build in CASES.items():
        forms = build()
        turns = [{name: seconds_per_call(work) for name, work in forms.items()} for _ in range(TURNS + 1)][1:]
        library = [name for name in forms if name != "ours"]
        ratio = min(statistics.median(turn[name] / turn["ours"] for turn in turns) for name in library)
        ratios[case] = round(ratio, 2)
        times = (f"{name} {1e3 * statistics.median(turn[name] for turn in turns):.3g} ms" for name in forms)
        print(f"{case:<32} {ratio:4.2f}   {', '.join(times)}", flush=True)
    print(json.dumps(ratios))


if __name__ == "__main__":
    main()
