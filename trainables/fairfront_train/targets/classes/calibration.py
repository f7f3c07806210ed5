"""Turns scores into probabilities that match how often each class occurs. It changes no decision."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_KNOTS = 5
_ITERATIONS = 60
_FITTED_VALUES = 400_000
# The spreads of Gaussian priors, which keep a fit to few rows near a plain change of temperature.
_TEMPERATURE_SPREAD, _BEND_SPREAD, _BIAS_SPREAD = 2.0, 0.5, 3.0


class Calibrator(nn.Module):
    """For each class, a rising piecewise-linear map of its log-odds against the other classes.

    Removal bends a model's scores, so one temperature would not do. With two classes the ranking is kept.
    """

    knots: Tensor
    slopes: Tensor
    bias: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("knots", torch.zeros(classes, _KNOTS, dtype=torch.float64))
        self.register_buffer("slopes", torch.ones(classes, _KNOTS + 1, dtype=torch.float64))
        self.register_buffer("bias", torch.zeros(classes, dtype=torch.float64))

    @classmethod
    def fit(cls, logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Self:
        """Maximises the likelihood of these rows, which the model must not have been trained on."""
        stride, classes = -(-logits.numel() // _FITTED_VALUES), logits.shape[1]
        odds = _log_odds(logits[::stride].detach().cpu())
        calibrator = cls(classes)
        calibrator.knots.copy_(odds.quantile(torch.linspace(0, 1, _KNOTS + 2).double()[1:-1], dim=0).T)
        scale = 0.5 / odds.std(0, correction=0).mean().clamp_min(1e-3).item()
        slopes, bias = _most_probable(
            calibrator._pieces(odds).numpy() * scale,
            labels[::stride].cpu().numpy(),
            np.ones(len(odds)) if weights is None else weights[::stride].cpu().numpy(),
        )
        calibrator.slopes.copy_(torch.from_numpy(slopes * scale))
        calibrator.bias.copy_(torch.from_numpy(bias))
        return calibrator.to(logits.device)

    def forward(self, logits: Tensor) -> Tensor:
        """Logits whose softmax is calibrated."""
        return ((self._pieces(_log_odds(logits)) * self.slopes).sum(2) + self.bias).float()

    def _pieces(self, odds: Tensor) -> Tensor:
        """Rows × classes × pieces: how much of the way from the middle knot to a value lies in each piece."""
        low = functional.pad(self.knots, (1, 0), value=-torch.inf)
        high = functional.pad(self.knots, (0, 1), value=torch.inf)
        return odds[:, :, None].clamp(low, high) - self.knots[:, [_KNOTS // 2]].clamp(low, high)


@np.errstate(invalid="ignore")
def _most_probable(
    pieces: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The slopes and the bias. A slope's logarithm is a shared temperature plus a bend of its own."""
    # Only fitting needs SciPy, which an exported model's environment lacks.
    from scipy.optimize import minimize

    rows, classes, count = pieces.shape
    pieces, shares = np.ascontiguousarray(pieces.transpose(1, 2, 0)), weights / weights.sum()
    actual = (labels == np.arange(classes)[:, None]) * shares
    spreads = np.repeat([_TEMPERATURE_SPREAD, _BEND_SPREAD, _BIAS_SPREAD], [1, classes * count, classes])

    def parts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slopes = np.exp((values[0] + values[1:-classes]).clip(-20, 20))
        return slopes.reshape(classes, count), values[-classes:]

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, bias = parts(values)
        scores = (slopes[:, None] @ pieces)[:, 0] + bias[:, None]
        scores -= scores.max(0)
        odds = np.exp(scores)
        errors = odds * (shares / odds.sum(0)) - actual
        bends = (pieces @ errors[..., None])[..., 0] * slopes
        loss = (
            np.log(odds.sum(0)) @ shares
            - np.vdot(scores, actual)
            + np.square(values / spreads).sum() / (2 * rows)
        )
        return loss, np.r_[bends.sum(), bends.ravel(), errors.sum(1)] + values / spreads**2 / rows

    options = {"maxiter": _ITERATIONS, "gtol": 1e-6, "ftol": 1e-10}
    return parts(minimize(objective, np.zeros(len(spreads)), jac=True, method="L-BFGS-B", options=options).x)


def _log_odds(logits: Tensor) -> Tensor:
    """Each class against the rest. The likeliest class's rest is summed apart, or rounding would erase it."""
    logits = logits.double()
    top = logits.argmax(1, keepdim=True)
    shares = logits.log_softmax(1)
    rest = (-shares.exp()).log1p().scatter(1, top, shares.scatter(1, top, -torch.inf).logsumexp(1, True))
    return shares - rest
