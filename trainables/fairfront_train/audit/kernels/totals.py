"""Running totals of rows' weights in every draw, with no copy of the rows that count."""

from fairfront_train.audit.kernels.compiling import Doubles, Indexes, Table, kernel


@kernel
def running_totals(
    kinds: Indexes, steps: Indexes, kept: Indexes, weights: Table, span: int, out: Doubles
) -> None:
    """`out` holds zeros. It has `span` lines for each kind, which get the `kept` rows up to each step."""
    for row in kept:
        own, line = weights[row], out[kinds[row] * span + steps[row]]
        for draw in range(len(line)):
            line[draw] += own[draw]
    for place in range(len(out)):
        before, line = out[place - 1], out[place]
        for draw in range(len(line) * (place % span > 0)):
            line[draw] += before[draw]
