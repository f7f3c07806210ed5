"""Tries a user's code on a few train rows, so that a mistake shows before a study starts."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fairfront_train.datasets.dataset import Dataset
from fairfront_train.errors import InputError
from fairfront_train.methods.base import Context
from fairfront_train.methods.user import UserPenalty
from fairfront_train.models.encoders.module import ModuleConfig
from fairfront_train.models.storage import load_network, network_bytes
from fairfront_train.nn.modes import seeded, training
from fairfront_train.settings import TrainSettings
from fairfront_train.targets import target_of
from fairfront_train.training.member import Member
from fairfront_train.user_code.metrics import UserMetric
from fairfront_train.user_code.source import Source, explained

_ROWS = 16
_ROWS_PER_CELL = 8
_CPU = torch.device("cpu")


def dry_run(dataset: Dataset, trials: Iterable[TrainSettings]) -> None:
    """Raises `InputError` with the user's own traceback. `trials` are settings that the study may try."""
    code = dataset.code
    seen: set[object] = set()
    for settings in trials:
        params = {"width": settings.width, **settings.module_params}
        key = str(params), bool(settings.rounding)
        with seeded(0, _CPU):
            if code.module and settings.layers and settings.model == "trained" and key not in seen:
                seen.add(key)
                given = ", ".join(f"{name}={value!r}" for name, value in params.items())
                with explained(f"{code.module} failed with {given}"):
                    _try_module(dataset, settings, code.module)
            if code.penalty and settings.method_values["lambda_penalty"] and settings.width not in seen:
                seen.add(settings.width)
                with explained(f"{code.penalty} failed as fn(h, logits, labels, groups)"):
                    _try_penalty(dataset, settings, code.penalty)
    for metric in code.metrics:
        with explained(f"{metric.source} failed as fn(labels, decisions, probabilities, groups, weights)"):
            _try_metric(dataset, metric)


def _try_module(dataset: Dataset, settings: TrainSettings, source: Source) -> None:
    network = Member(dataset, replace(settings, normalization="none"), seed=0, device="cpu").model
    assert isinstance(network.architecture.encoder, ModuleConfig)
    encoder, features = network.encoder, dataset.train.features
    rows = torch.tensor(features[:: max(len(features) // _ROWS, 1)][:_ROWS])
    with training(encoder, [0]):
        h = encoder(rows)
    if h.requires_grad:
        h.sum().backward()
    elif any(parameter.requires_grad for parameter in encoder.parameters()):
        raise InputError(f"No gradient reaches the weights of {source} from its output.")
    with torch.no_grad():
        h, half = encoder(rows), len(rows) // 2
        if not h.isfinite().all():
            raise InputError(f"{source} gives values that are not finite, before any training.")
        # Noise that stayed on would hide the attribute from the audit's attackers, and flatter the model.
        if not torch.equal(encoder(rows), h):
            raise InputError(
                f"{source} gives another h each time, even in eval() mode. Use nn.Dropout, or add noise only "
                "`if self.training`."
            )
        if not _close(encoder(rows[:half]), h[:half]):
            raise InputError(
                f"In eval() mode, a row's h from {source} depends on the other rows of its batch. Use "
                "running statistics, as nn.BatchNorm1d does."
            )
        # With `rounding`, this runs the module in float64.
        network.encode_rows(rows.numpy())
        if not _close(load_network(network_bytes(network), trust_code=True).encoder(rows), h):
            raise InputError(
                f"{source} has state that its state_dict() lacks, so a stored model would differ. Keep "
                "tensors with register_buffer, and layers in an nn.ModuleList."
            )


def _close(one: Tensor, other: Tensor) -> bool:
    return bool((one - other).abs().max() <= 1e-3 * other.abs().max())


def _cells(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The labels and groups of a few train rows from each cell."""
    train = dataset.train
    cells, counts = np.unique([train.labels, train.groups], axis=1, return_counts=True)
    labels, groups = cells.repeat(counts.clip(max=_ROWS_PER_CELL), axis=1)
    return labels, groups


def _try_penalty(dataset: Dataset, settings: TrainSettings, source: Source) -> None:
    labels, groups = (torch.tensor(column[: settings.batch_size]) for column in _shuffled(*_cells(dataset)))
    classes, rows = len(dataset.schema.classes), len(labels)
    h, logits = (
        torch.randn(rows, size, requires_grad=True)
        for size in (settings.width, target_of(dataset.schema).outputs(dataset.schema))
    )
    context = Context(torch.ones(rows), classes, len(dataset.schema.groups), False, source)
    value = UserPenalty().loss(h, logits, labels, groups, context)
    if not value.isfinite():
        raise InputError(f"{source} gives {value.item()} for a random batch that holds every group.")
    if value.requires_grad:
        value.backward()
    elif value:
        raise InputError(f"{source} has no gradient. Compute it from h or the logits, with torch alone.")


def _shuffled(*columns: np.ndarray) -> list[np.ndarray]:
    order = np.random.default_rng(0).permutation(len(columns[0]))
    return [column[order] for column in columns]


def _try_metric(dataset: Dataset, metric: UserMetric) -> None:
    rng, (labels, groups) = np.random.default_rng(0), _cells(dataset)
    for _ in range(_ROWS):
        probabilities = rng.dirichlet(np.ones(len(dataset.schema.classes)), len(labels))
        rows = labels, probabilities.argmax(1), probabilities, groups
        if (values := dataset.train.values) is not None:
            actual, expected = rng.choice(values, len(labels)), rng.choice(values, (len(labels), 8)).mean(1)
            rows = actual, expected, expected[:, None], groups
        plain, weighted = (
            metric.value(*rows, w) for w in (np.ones(len(labels)), rng.exponential(size=len(labels)))
        )
        if np.isfinite([plain, weighted]).all() and plain != weighted:
            return
    if not np.isfinite(plain):
        raise InputError(f"{metric.source} gives {plain} for random predictions, and must give a number.")
    raise InputError(
        f"{metric.source} ignores `weights`. Its interval comes from them, and so would have no width. Use "
        "np.average(..., weights=weights), or scikit-learn's sample_weight."
    )
