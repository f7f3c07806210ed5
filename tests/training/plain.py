"""The papers' formulas as plain loops over torch's own layers: what the fast path must equal."""

from itertools import permutations

import torch
from torch import nn
from torch.nn import functional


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


def linear(weight, bias):
    layer = nn.Linear(*reversed(weight.shape))
    layer.load_state_dict({"weight": weight, "bias": bias.flatten()})
    return layer


def weighted_loss(logits, targets, weights):
    return (functional.cross_entropy(logits, targets, reduction="none") * weights).mean()


class PlainModel:
    """Starts from a network's weights. The encoder has two ReLU layers, and so has each adversary."""

    def __init__(self, network, settings):
        self.settings, self.classes = settings, network.architecture.classes
        first, second = (linear(layer.weight, layer.bias) for layer in network.encoder.layers)
        last = nn.ReLU()
        if settings.normalization == "batch":
            last = nn.BatchNorm1d(settings.width, affine=False, eps=1e-7)
        self.encoder = nn.Sequential(first, nn.ReLU(), second, last)
        self.head = linear(network.head.weight, network.head.bias)
        self.adversaries = nn.ModuleList()
        stack = list(zip(network.adversaries.weights, network.adversaries.biases, strict=True))
        for i in range(settings.k):
            a, b, c = (linear(weight[i], bias[i]) for weight, bias in stack)
            self.adversaries.append(nn.Sequential(a, nn.LeakyReLU(), b, nn.LeakyReLU(), c))
        self.task_parameters = [*self.encoder.parameters(), *self.head.parameters()]
        self.task_optimizer = torch.optim.AdamW(
            self.task_parameters, settings.lr, weight_decay=settings.weight_decay
        )
        self.adversary_optimizer = torch.optim.Adam(
            self.adversaries.parameters(), settings.lr * settings.adversary_lr_ratio
        )

    def stacked(self, read):
        """`read` of every parameter, in the order and the layout of a network's."""
        layers = [[adversary[i] for adversary in self.adversaries] for i in (0, 2, 4)]
        weights = [torch.stack([read(layer.weight) for layer in same]) for same in layers]
        biases = [torch.stack([read(layer.bias)[:, None] for layer in same]) for same in layers]
        return [*map(read, self.task_parameters), *weights, *biases]

    def adversary_input(self, h, batch):
        if not self.settings.adversary_sees_label:
            return h
        return torch.cat([h, functional.one_hot(batch.labels, self.classes)], 1)

    def adversary_loss(self, h, batch):
        logits = [adversary(self.adversary_input(h, batch)) for adversary in self.adversaries]
        return sum(weighted_loss(own, batch.groups, batch.adversary_weights) for own in logits) / len(logits)

    def step(self, batch):
        settings, losses = self.settings, {}
        for _ in range(settings.adversary_steps):
            h = self.encoder(batch.features).detach()
            loss = losses["adversary_loss"] = self.adversary_loss(h, batch)
            if settings.k > 1:
                hiddens = [adversary[:-1](self.adversary_input(h, batch)) for adversary in self.adversaries]
                losses["difference_loss"] = difference(hiddens, settings.difference_form)
                loss = loss + settings.lambda_diff * losses["difference_loss"]
            self.adversary_optimizer.zero_grad()
            loss.backward()
            self.adversary_optimizer.step()

        h = self.encoder(batch.features)
        losses["task_loss"] = weighted_loss(self.head(h), batch.labels, batch.task_weights)
        loss = losses["task_loss"] + self.adversary_loss(ReverseGradient.apply(h, settings.lambda_adv), batch)
        self.task_optimizer.zero_grad()
        loss.backward(inputs=self.task_parameters)
        self.task_optimizer.step()
        return losses
