"""Rounds of adversaries: each round trains them further, and moves every row to where they cannot tell."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from fairfront_train.methods.base import Context, Eraser, Progress, register
from fairfront_train.methods.fields import borrowed, number
from fairfront_train.methods.transport import GaussianTransport, fit_map_back, folds_of, persons_of

if TYPE_CHECKING:
    from torch import Tensor, nn

    from fairfront_train.nn.adversaries import Adversaries
    from fairfront_train.nn.erasure import Round
    from fairfront_train.nn.fitted import Fitted

_STEPS, _BATCH, _LR, _DECAY = 100, 256, 1e-2, 0.1
_NOISE, _NOISE_ROWS = 0.3, 2048
"""Noise of this share of each component's spread keeps the adversaries smooth."""
_DAMPING = 0.05
"""ε, as a share of the median of gᵀΣg."""
_TAUGHT = 0.8
"""The share of an adversary's target that is the transport's estimate, which is less noisy than the group."""
_HELD, _FAINT = 0.125, 0.035
_LONGEST_STEP = 1.5
_SAMPLE_ROWS = 2048


@register
class Rounds(Eraser):
    """Gaussian transport, and then the rounds. The stored adversaries are the eraser."""

    name, title = "rounds", "rounds of adversaries"

    rounds: int = number(16, 0, 1000)
    """The number of rounds."""
    rounds_power: float = number(0.8, 0, 3)
    """The power of h's covariance that shapes a step. The higher, the more is hidden and the less is kept."""
    rounds_floor: float = number(0.0, 0, 1)
    """The share of its step that a round takes even if its adversaries fail on held-out rows."""
    rounds_drop: int = number(1, 0, 1024)
    """How many of the directions that the rounds bent most are then left out."""
    capacity: int = borrowed(64)
    k: int = borrowed(1)
    lambda_adv: float = borrowed(1.0)
    lambda_diff: float = borrowed(0.0)
    rank: int = borrowed(0)
    transports: int = borrowed(GaussianTransport.transports)
    transport_shrinkage: float = borrowed(GaussianTransport.transport_shrinkage)

    @classmethod
    def module(cls) -> type[Fitted]:
        return GaussianTransport.module()

    @property
    def epochs(self) -> int:
        return max(self.rounds, 1)

    def fit(self, h: Tensor, labels: Tensor, groups: Tensor, context: Context) -> Fitted:
        return deque(self.fit_by_epoch(h, labels, groups, context), 1)[0].module

    def fit_by_epoch(
        self, h: Tensor, labels: Tensor, groups: Tensor, context: Context, begun: Fitted | None = None
    ) -> Iterator[Progress]:
        import torch

        from fairfront_train.nn.erasure import Erasure, Transport

        if isinstance(begun, Erasure):
            erasure, z = begun, begun.components(h, folds_of(context))
        else:
            erasure, z = GaussianTransport.from_values(asdict(self)).begin(h, groups, context)
        if not self.rounds:
            yield Progress(fit_map_back(erasure, z, h, self.rounds_drop), {})
        targets = torch.nn.functional.one_hot(groups.clamp_min(0), context.group_count).float()
        if erasure.stages and isinstance(first := erasure.stages[0], Transport):
            logits = first.logits(erasure.components(h, stages=slice(0)), folds_of(context))
            targets = targets.lerp(logits.softmax(1), _TAUGHT)
        sample = slice(None, None, len(h) // _SAMPLE_ROWS + 1)
        # No round trains on these persons, so they show whether its adversaries learnt anything.
        share = _HELD if self.rounds_floor < 1 else 0
        draws = torch.rand(len(z), generator=torch.Generator().manual_seed(0))
        held = (draws[persons_of(context)] < share).to(z.device)
        held &= (context.weights > 0) & bool(context.weights[~held].any())
        for done in range(len(erasure.stages) - self.transports, self.rounds):
            adversaries = self._adversaries(z, context.group_count, erasure.stages[-1] if done else None)
            losses = self._train(adversaries, z, targets, context.weights * ~held)
            erasure.append(stage := self._joined(adversaries, z, sample))
            trust = _trust(stage.read(z[held])[0], targets[held], context.weights[held])
            stage.directions *= max(trust, self.rounds_floor)
            z = stage(z)
            if done + 1 == self.rounds:
                fit_map_back(erasure, z, h, self.rounds_drop)
            elif not done:
                # Until the last round, the way back only serves the curves.
                fit_map_back(erasure, z[sample], h[sample])
            yield Progress(erasure, losses)

    def _adversaries(self, z: Tensor, groups: int, before: nn.Module | None) -> Adversaries:
        """They go on from the round `before`. Fresh ones would spend their steps on what is already gone."""
        from fairfront_train.nn.adversaries import Adversaries, AdversaryConfig
        from fairfront_train.nn.erasure import Round

        k = max(self.k, 1)
        config = AdversaryConfig(
            k=k, hidden=[self.capacity], activation="silu", groups=groups, label_inputs=0
        )
        adversaries = Adversaries(z.shape[1], config).to(z.device)
        if isinstance(before, Round):
            first, first_bias, last, last_bias = (own.detach() for own in adversaries.parameters())
            first.copy_(before.weight.T.unflatten(0, (k, -1)))
            first_bias.copy_(before.bias.view_as(first_bias))
            last.copy_(before.readout.unflatten(0, (k, -1)).mT * k)
            last_bias.copy_(before.readout_bias[:, None])
        return adversaries

    def _train(
        self, adversaries: Adversaries, z: Tensor, targets: Tensor, weights: Tensor
    ) -> dict[str, float]:
        """Rows are drawn by their weights, on the host, so that every device draws the same."""
        import torch

        from fairfront_train.nn.regression import descend, noisy_batches

        k, device = max(self.k, 1), z.device
        everyone = torch.arange(k, device=device)
        batches = torch.multinomial(weights.cpu(), _STEPS * _BATCH, True).view(_STEPS, -1).to(device)
        seen = noisy_batches(z, batches, _NOISE * z[batches[:8].flatten()].std(0), _NOISE_ROWS)
        wanted = targets[batches].mT
        last: dict[str, Tensor] = {}

        def loss(step: int) -> Tensor:
            logits, hidden = adversaries(seen(step).T[None], None)
            last["adversary_loss"] = torch.nn.functional.cross_entropy(logits, wanted[step].expand(k, -1, -1))
            if k == 1 or not self.lambda_diff:
                return last["adversary_loss"]
            last["difference_loss"] = adversaries.difference_loss(hidden, "normalized", everyone)[0]
            return last["adversary_loss"] + self.lambda_diff * last["difference_loss"]

        descend(adversaries.parameters(), loss, steps=_STEPS, lr=_LR, decay=_DECAY)
        return {name: value.item() for name, value in last.items()}

    def _joined(self, adversaries: Adversaries, z: Tensor, sample: slice) -> Round:
        import torch

        from fairfront_train.nn.erasure import Round

        first, first_bias, last, last_bias = (own.detach() for own in adversaries.parameters())
        k, groups, units = last.shape
        stage = Round(z.shape[1], groups, k * units).to(z.device)
        stage.weight, stage.bias = first.flatten(0, 1).T.contiguous(), first_bias.flatten()
        stage.readout = (last - last.mean(1, keepdim=True)).mT.flatten(0, 1).contiguous() / k
        stage.readout_bias = last_bias.mean((0, 2)) - last_bias.mean()
        variances, directions = torch.linalg.eigh(z[sample].T.cov(correction=0).reshape(z.shape[1], -1))
        shaped = (stage.weight.T @ directions * variances.clamp_min(0) ** self.rounds_power) @ directions.T
        stage.directions, stage.gram = shaped * min(self.lambda_adv, _LONGEST_STEP), shaped @ stage.weight
        stage.damping = _DAMPING * stage.newton(z[sample])[2].median() + 1e-20
        return stage


def _trust(logits: Tensor, targets: Tensor, weights: Tensor) -> float:
    """From 0 to 1, by how the logits of held-out rows vary with their groups.

    Newton's step is as long for adversaries that learnt only noise. It would flatten a direction in vain.
    """
    shares = (weights / weights.sum().clamp_min(1e-30))[:, None]
    logits = logits - (shares * logits).sum(0)
    found = float((shares * logits * targets).sum() / ((shares * logits.square()).sum().sqrt() + 1e-12))
    signal = max(found, 0) ** 2 * targets.shape[1]
    return signal / (signal + _FAINT**2)
