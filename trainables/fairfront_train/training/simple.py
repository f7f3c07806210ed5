"""Fits the simple methods. They take no steps, but are finished, audited and exported as any network is."""

import warnings
from typing import Any

import numpy as np
import torch

from fairfront_train.baselines.fair_rule import Rule
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.errors import InputError
from fairfront_train.metrics import Floats
from fairfront_train.models.network import Network
from fairfront_train.nn.fitted import Affine
from fairfront_train.nn.layers import Linear
from fairfront_train.nn.tensors import shared_tensor
from fairfront_train.settings import TrainSettings
from fairfront_train.training.batches import eraser_rows, supervision_of

_PRIOR_VARIANCES = np.logspace(-4, 2, 13)
_ITERATIONS = 200


def fit_trees(network: Network, settings: TrainSettings, dataset: Dataset, match: int | None = None) -> None:
    """The dataset's features are the trees' estimates.

    A fair rule is fitted on the train rows, since one tuned on dev would look fairer there than its rivals.
    With a seed to `match`, it is no rival but a reference, and meets its bounds on dev exactly.
    """
    tuned_on = dataset.train if match is None else dataset.dev
    schema = dataset.schema
    if schema.response:
        _assign(network, np.array([[0.0], [1.0]]), np.zeros(2))
        return
    classes, groups = len(schema.classes), len(schema.groups)
    rule = Rule.plain(dataset.train, (classes, groups), balanced=settings.reweight in ("classes", "balance"))
    if not settings.has_rule:
        _assign(network, np.eye(classes), np.log(rule.class_weights))
        return
    rate = None
    if (decision := dataset.decision) is not None:
        rate = decision.select_rate
        if decision.threshold is not None:
            selected = tuned_on.features[:, schema.positive] >= decision.threshold
            rate = float(np.average(selected, weights=tuned_on.weights))
        assert rate is not None
        rate = rate if schema.positive else 1 - rate
    bounds: dict[str, Any] = {"gap": settings.rule_gap, "dp_gap": settings.rule_dp_gap, "rate": rate}
    if match is None:
        rule = rule.made_fair(tuned_on, **bounds)
    else:
        rule = rule.matched(tuned_on, **bounds, rng=np.random.default_rng(match))
    _assign(network, rule.matrix(), np.zeros(classes))


def fit_logistic(network: Network, settings: TrainSettings, dataset: Dataset) -> None:
    """scikit-learn's logistic regression, after any eraser, with the penalty whose loss on dev is least."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss

    train, dev, classes = dataset.train, dataset.dev, len(dataset.schema.classes)
    x, held, erasure = train.features, dev.features, _erasure(settings, dataset)
    if erasure is not None:
        x, held = (erasure(torch.tensor(rows)).numpy() for rows in (x, held))
    weights, held_weights = (supervision_of(split, settings.reweight).task_weights for split in (train, dev))
    model, least = LogisticRegression(max_iter=_ITERATIONS, warm_start=True), np.inf
    for variance in _PRIOR_VARIANCES:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.set_params(C=variance).fit(x, train.labels, sample_weight=weights)
        known = np.isin(dev.labels, model.classes_)
        chances = model.predict_proba(held[known].astype(np.float64))
        loss = log_loss(dev.labels[known], chances, sample_weight=held_weights[known], labels=model.classes_)
        if loss >= least:
            break
        # A class that the train rows lack is never predicted, and the first of two has a score of 0.
        least, matrix, bias = loss, np.zeros((classes, x.shape[1])), np.full(classes, -30.0)
        bias[model.classes_], scored = 0, model.classes_[-len(model.coef_) :]
        matrix[scored], bias[scored] = model.coef_, model.intercept_
    _assign(network, matrix, bias, erasure)


def fit_linear(network: Network, settings: TrainSettings, dataset: Dataset) -> None:
    """scikit-learn's generalised linear model, likewise. The absolute loss gets least squares."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import TweedieRegressor

    response, erasure, parts = dataset.schema.response, _erasure(settings, dataset), []
    assert response is not None
    for split in (dataset.train, dataset.dev):
        rates, mass = np.transpose(network.target.targets(split))  # type: ignore[arg-type]
        x = split.features if erasure is None else erasure(torch.tensor(split.features)).numpy()
        parts.append((x, rates, mass * supervision_of(split, settings.reweight).task_weights))
    train, (held, held_rates, held_weights) = parts
    model, least = TweedieRegressor(power=response.power, max_iter=_ITERATIONS, warm_start=True), np.inf
    for variance in _PRIOR_VARIANCES:
        with (
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
            np.errstate(over="ignore"),
        ):
            model.set_params(alpha=1 / (variance * len(train[0]))).fit(*train)
            loss = np.average(response.unit_deviance(held_rates, model.predict(held)), weights=held_weights)
        if loss >= least:
            break
        least, matrix, bias = loss, np.array([0 * model.coef_, model.coef_]), np.array([0, model.intercept_])
    _assign(network, matrix, bias, erasure)


def _erasure(settings: TrainSettings, dataset: Dataset) -> Affine | None:
    if (eraser := settings.chosen_eraser) is None:
        return None
    cpu = torch.device("cpu")
    found = eraser.fit(shared_tensor(dataset.train.features, cpu), *eraser_rows(dataset, settings, cpu))
    if not isinstance(found, Affine):
        raise InputError(
            f"`model: {settings.model}` takes only a linear eraser, which {eraser.name!r} is not."
        )
    return found


@torch.no_grad()
def _assign(network: Network, matrix: Floats, bias: Floats, erasure: Affine | None = None) -> None:
    """From a row of each for every class, which read the erased inputs. A number's row follows a row of 0."""
    if erasure is not None:
        matrix, bias = matrix @ erasure.matrix.numpy().T, bias + matrix @ erasure.offset.numpy()
    layer = network.encoder.get_submodule("layers.0")
    assert isinstance(layer, Linear)
    layer.weight.copy_(torch.from_numpy(matrix[1:] - matrix[0]))
    layer.bias.copy_(torch.from_numpy(bias[1:, None] - bias[0]))
