"""Turns scores into probabilities that match how often each class occurs. It changes no decision."""

from typing import Self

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
    def fit(cls, logits: Tensor, labels: Tensor) -> Self:
        """Maximises the likelihood of these rows, which the model must not have been trained on."""
        stride, classes = -(-logits.numel() // _FITTED_VALUES), logits.shape[1]
        odds, labels = _log_odds(logits[::stride].detach().cpu()), labels[::stride].cpu()
        calibrator = cls(classes)
        calibrator.knots.copy_(odds.quantile(torch.linspace(0, 1, _KNOTS + 2).double()[1:-1], dim=0).T)
        pieces, scale = calibrator._pieces(odds), 0.5 / odds.std(0, correction=0).mean().clamp_min(1e-3)
        parts = [torch.zeros((), dtype=torch.float64), calibrator.slopes * 0, calibrator.bias * 0]
        temperature, bends, bias = (part.requires_grad_() for part in parts)
        optimizer = torch.optim.LBFGS(parts, max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

        def slopes() -> Tensor:
            return scale * (temperature + bends).clamp(-20, 20).exp()

        def loss() -> Tensor:
            optimizer.zero_grad()
            spreads = (_TEMPERATURE_SPREAD, _BEND_SPREAD, _BIAS_SPREAD)
            prior = sum(
                (part / spread).square().sum() / 2 for part, spread in zip(parts, spreads, strict=True)
            )
            value = functional.cross_entropy((pieces * slopes()).sum(2) + bias, labels) + prior / len(labels)
            value.backward()
            return value

        optimizer.step(loss)
        calibrator.slopes.copy_(slopes().detach())
        calibrator.bias.copy_(bias.detach())
        return calibrator.to(logits.device)

    def forward(self, logits: Tensor) -> Tensor:
        """Logits whose softmax is calibrated."""
        return ((self._pieces(_log_odds(logits)) * self.slopes).sum(2) + self.bias).float()

    def _pieces(self, odds: Tensor) -> Tensor:
        """Rows × classes × pieces: how much of the way from the middle knot to a value lies in each piece."""
        low = functional.pad(self.knots, (1, 0), value=-torch.inf)
        high = functional.pad(self.knots, (0, 1), value=torch.inf)
        return odds[:, :, None].clamp(low, high) - self.knots[:, [_KNOTS // 2]].clamp(low, high)


def _log_odds(logits: Tensor) -> Tensor:
    """Each class against the rest. The likeliest class's rest is summed apart, or rounding would erase it."""
    logits = logits.double()
    top = logits.argmax(1, keepdim=True)
    shares = logits.log_softmax(1)
    rest = (-shares.exp()).log1p().scatter(1, top, shares.scatter(1, top, -torch.inf).logsumexp(1, True))
    return shares - rest
