"""Training steps of one network attacker, as `audit.attackers.networks` takes them in torch.

On a narrow h most of an attacker's ReLUs are zero for every row of a batch. Such units add nothing to the
next layer or to any gradient, so each pass goes on with a smaller network of those that are alive.
"""

import numpy as np

from fairfront_train.audit.kernels.compiling import (
    Indexes,
    IndexMatrix,
    Matrices,
    Matrix,
    Places,
    Rows,
    Slots,
    Table,
    Vector,
    kernel,
)
from fairfront_train.audit.kernels.lanes import LANES, filled, load, prefetch, store, total
from fairfront_train.audit.kernels.optimizers import adam, muon
from fairfront_train.audit.kernels.perceptron import (
    BIASES,
    INPUT_STRIDE,
    INPUTS,
    OUTPUT_STRIDE,
    OUTPUTS,
    WEIGHTS,
    backward,
    cross_entropy,
    forward,
    weights_of,
)

STATE_ROWS = 7
VALUES, _GRADIENTS, _, _, AVERAGE, _ALIVE_VALUES, _ALIVE_GRADIENTS = range(STATE_ROWS)
"""After the gradients come their two moments. The last two rows belong to the smaller network."""
_ROWS_AHEAD = 12


@kernel
def _gather(x: Table, rows: Indexes, groups: Indexes, slots: Slots, inputs: Matrix, targets: Matrix) -> int:
    """Fills in a batch, and returns its size in whole lanes. A row that is drawn again only counts again."""
    for group in range(len(targets)):
        for place in range(0, len(rows), LANES):
            store(targets, group, place, filled(0))
    size = 0
    for draw, row in enumerate(rows):
        for column in range(0, x.shape[1], LANES):
            prefetch(x, rows[min(draw + _ROWS_AHEAD, len(rows) - 1)], column)
        if not slots[row]:
            for column in range(x.shape[1]):
                inputs[column, size] = x[row, column]
            slots[row] = size = size + 1
        targets[groups[draw], slots[row] - 1] += 1
    for row in rows:
        slots[row] = 0
    return -(-size // LANES) * LANES


@kernel
def _forward(
    values: Vector,
    layers: IndexMatrix,
    units: Matrices,
    kept: Vector,
    smaller: Places,
    alive: Places,
) -> None:
    """Leaves the smaller network in `kept` and `smaller`, and each layer's living inputs in `alive`."""
    count = layers[0, INPUTS]
    for unit in range(count):
        alive[0, unit] = unit
    for depth in range(len(layers)):
        layer, own = layers[depth], smaller[depth]
        own[OUTPUTS], own[WEIGHTS], own[BIASES] = layer[OUTPUTS], layer[WEIGHTS], layer[BIASES]
        own[INPUTS], own[OUTPUT_STRIDE], own[INPUT_STRIDE] = count, count, 1
        whole, weights, biases = weights_of(values, layer), weights_of(kept, own), kept[layer[BIASES] :]
        for unit in range(len(weights)):
            biases[unit] = values[layer[BIASES] + unit]
            for place in range(count):
                weights[unit, place] = whole[unit, np.uint64(alive[depth, place])]
        outputs, count, hidden = units[depth], 0, depth < len(layers) - 1
        forward(kept, own, units[depth - 1 if depth else -2], outputs, hidden)
        for unit in range(len(weights)):
            sums = filled(0)
            for row in range(0, outputs.shape[1], LANES):
                sums = sums + load(outputs, unit, row)
            if total(sums) == 0 and hidden:
                continue
            if count < unit:
                for row in range(0, outputs.shape[1], LANES):
                    store(outputs, count, row, load(outputs, unit, row))
                for place in range(weights.shape[1]):
                    weights[count, place] = weights[unit, place]
            alive[depth + 1, count], count = unit, count + 1
        own[OUTPUTS] = count


@kernel
def _spread_gradients(state: Rows, layers: IndexMatrix, smaller: IndexMatrix, alive: IndexMatrix) -> None:
    """From the smaller network to the whole one."""
    gradients, found = state[_GRADIENTS], state[_ALIVE_GRADIENTS]
    for place in range(len(gradients)):
        gradients[place] = 0
    for depth in range(len(layers)):
        whole, weights = weights_of(gradients, layers[depth]), weights_of(found, smaller[depth])
        for place in range(len(weights)):
            unit = np.uint64(alive[depth + 1, place])
            gradients[layers[depth, BIASES] + alive[depth + 1, place]] = found[layers[depth, BIASES] + place]
            for column in range(weights.shape[1]):
                whole[unit, np.uint64(alive[depth, column])] = weights[place, column]


@kernel
def train(
    state: Rows,
    layers: IndexMatrix,
    units: Matrices,
    smaller: Places,
    alive: Places,
    x: Table,
    rows: IndexMatrix,
    groups: IndexMatrix,
    slots: Slots,
    done: int,
    rates: Vector,
    decay: float,
    orthogonal: bool,
    spare: Matrices,
) -> None:
    """A step for each rate, on that line of `rows` and `groups`. `slots` holds a zero for each row of `x`.

    `units` has two layers more than the network: the inputs and the targets.
    """
    targets, kept = units[-1, : layers[-1, OUTPUTS]], state[_ALIVE_VALUES]
    for place, rate in enumerate(rates):
        step, size = done + place + 1, _gather(x, rows[place], groups[place], slots, units[-2], targets)
        batch = units[:, :, :size]
        _forward(state[VALUES], layers, batch, kept, smaller, alive)
        cross_entropy(batch[-3], targets)
        backward(kept, smaller, batch[-2], batch, state[_ALIVE_GRADIENTS])
        _spread_gradients(state, layers, smaller, alive)
        for depth in range(len(layers)):
            layer = layers[depth]
            if orthogonal and depth < len(layers) - 1:
                muon(state, layer, rate, decay, spare, alive)
            else:
                adam(state, layer[WEIGHTS], layer[OUTPUTS] * layer[INPUTS], step, rate, decay)
            adam(state, layer[BIASES], layer[OUTPUTS], step, rate, decay)
        values, average, share = state[VALUES], state[AVERAGE], np.float32(min(1, 10 / step))
        for index in range(len(values)):
            average[index] += share * (values[index] - average[index])


def predict(
    state: Rows,
    layers: IndexMatrix,
    units: Matrices,
    smaller: Places,
    alive: Places,
    x: Matrix,
    logits: Matrix,
) -> None:
    """Fills in the running average's logits for these rows, as groups × rows."""
    for first in range(0, len(x), units.shape[2]):
        rows = x[first : first + units.shape[2]]
        units[-2, : x.shape[1], : len(rows)] = rows.T
        batch = units[:, :, : -(-len(rows) // LANES) * LANES]
        _forward(state[AVERAGE], layers, batch, state[_ALIVE_VALUES], smaller, alive)
        logits[:, first : first + len(rows)] = units[-3, : len(logits), : len(rows)]
