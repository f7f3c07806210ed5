"""The papers' formulas as plain loops over torch's own layers: what the fast path must equal."""

from functools import partial
from itertools import permutations

import torch
from torch import nn
from torch.nn import functional

ADVERSARY_ACTIVATIONS = {
    "leaky_relu": (nn.LeakyReLU, nn.LeakyReLU),
    "tanh": (nn.Tanh, nn.Tanh),
    "first_only": (nn.LeakyReLU, nn.Identity),
}


class ReverseGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, h, strength):
        ctx.strength = strength
        return h.clone()

    @staticmethod
    def backward(ctx, gradient):
        return -ctx.strength * gradient, None


def difference(hiddens, form):
    """Each of the hiddens is rows × units."""
    if form == "printed":
        return sum(torch.linalg.matrix_norm(a.T @ b) ** 2 for a, b in permutations(hiddens, 2))
    units = [hidden / (hidden.norm(dim=1, keepdim=True).detach() + 1e-6) for hidden in hiddens]
    return sum((a @ b.T).square().mean() for a, b in permutations(units, 2))


def linear(packed, copy=0):
    layer = nn.Linear(*reversed(packed.weight.shape[1:]))
    layer.load_state_dict({"weight": packed.weight[copy], "bias": packed.bias[copy].flatten()})
    return layer


def weighted_loss(logits, targets, weights):
    return (functional.cross_entropy(logits, targets, reduction="none") * weights).mean()


class PlainModel:
    """Starts from a network's weights. The encoder has two ReLU layers, each adversary two layers."""

    def __init__(self, network, settings):
        self.settings, self.classes = settings, network.architecture.outputs
        first, second = (linear(layer) for layer in network.encoder.layers)
        last = nn.ReLU()
        if settings.normalization == "batch":
            last = nn.BatchNorm1d(settings.width, affine=False, eps=1e-7)
        self.encoder = nn.Sequential(first, nn.ReLU(), second, last)
        if settings.head_hidden:
            a, b = (linear(network.head[i]) for i in (0, 2))
            self.head = nn.Sequential(a, nn.Tanh(), b)
        else:
            self.head = linear(network.head[0])
        self.adversaries = nn.ModuleList()
        for i in range(settings.k):
            a, b, c = (linear(layer, i) for layer in network.adversaries.layers)
            after_a, after_b = ADVERSARY_ACTIVATIONS[settings.adversary_activation]
            self.adversaries.append(nn.Sequential(a, after_a(), b, after_b(), c))
        self.task_parameters = [*self.encoder.parameters(), *self.head.parameters()]
        kind = (
            partial(torch.optim.SGD, momentum=0.9) if settings.optimizer == "momentum" else torch.optim.AdamW
        )
        self.task_optimizer = kind(self.task_parameters, settings.lr, weight_decay=settings.weight_decay)
        self.adversary_optimizer = kind(
            self.adversaries.parameters(), settings.lr * settings.adversary_lr_ratio, weight_decay=0.0
        )

    def packed(self, read):
        """`read` of every parameter, in the order and the layout of a network's."""
        same = zip(*(adversary.parameters() for adversary in self.adversaries), strict=True)
        every = [*([parameter] for parameter in self.task_parameters), *same]
        return [torch.stack([read(one).reshape(len(one), -1) for one in copies]) for copies in every]

    def adversary_input(self, h, batch):
        if not self.settings.adversary_sees_label:
            return h
        return torch.cat([h, functional.one_hot(batch.labels, self.classes)], 1)

    def adversary_loss(self, h, batch):
        logits = [adversary(self.adversary_input(h, batch)) for adversary in self.adversaries]
        return sum(weighted_loss(own, batch.groups, batch.adversary_weights) for own in logits) / len(logits)

    def adversary_losses(self, h, batch):
        """The losses, and what the adversaries descend. The difference loss sees no encoder."""
        settings = self.settings
        losses = {"adversary_loss": self.adversary_loss(h, batch)}
        goal = losses["adversary_loss"] * self.count
        if settings.k > 1:
            given = self.adversary_input(h.detach(), batch)
            hiddens = [adversary[:-1](given) for adversary in self.adversaries]
            losses["difference_loss"] = difference(hiddens, settings.difference_form)
            goal = goal + settings.lambda_diff * losses["difference_loss"]
        return losses, goal

    @property
    def count(self):
        return self.settings.k if self.settings.adversary_reduction == "sum" else 1

    def descend(self, loss, batch, *optimizers):
        parameters = [p for optimizer in optimizers for p in optimizer.param_groups[0]["params"]]
        summed = self.settings.optimizer == "momentum"
        for optimizer in optimizers:
            optimizer.zero_grad()
        (loss * len(batch.labels) if summed else loss).backward(inputs=parameters)
        if summed:
            nn.utils.clip_grad_norm_(parameters, 5.0)
        for optimizer in optimizers:
            optimizer.step()

    def step(self, batch):
        settings, losses = self.settings, {}
        for _ in range(settings.adversary_steps * (settings.schedule == "alternating")):
            losses, goal = self.adversary_losses(self.encoder(batch.features).detach(), batch)
            self.descend(goal, batch, self.adversary_optimizer)

        h = self.encoder(batch.features)
        task_loss = weighted_loss(self.head(h), batch.labels, batch.task_weights)
        reversed_h = ReverseGradient.apply(h, settings.lambda_adv)
        if settings.schedule == "joint":
            losses, goal = self.adversary_losses(reversed_h, batch)
            self.descend(task_loss + goal, batch, self.task_optimizer, self.adversary_optimizer)
        else:
            goal = self.adversary_loss(reversed_h, batch) * self.count
            self.descend(task_loss + goal, batch, self.task_optimizer)
        return losses | {"task_loss": task_loss}
