"""Many ticks in a step become one value."""

from comove.arrays import Array, Floats, Ints
from comove.kernels.jit import kernel

LAST, MEAN, SUM = range(3)


@kernel
def reduce(
    cells: Ints,
    times: Ints,
    ranks: Array,
    values: Floats,
    weights: Array,
    how: int,
    out: Floats,
    latest: Ints,
    totals: Array,
) -> None:
    """Fold each tick into its cell. `latest` gets the index of a cell's last tick, `totals` its weight."""
    for tick in range(len(cells)):
        cell, value = cells[tick], values[tick]
        first = totals[cell] == 0
        totals[cell] += weights[tick]
        rival = latest[cell]
        if first or times[tick] > times[rival] or (times[tick] == times[rival] and ranks[tick] >= ranks[rival]):
            latest[cell] = tick
            if first or how == LAST:
                out[cell] = value
        if not first and how == SUM:
            out[cell] += value
        elif not first and how == MEAN:
            # As a correction, so that the mean of equal values is exactly that value.
            out[cell] += (value - out[cell]) * weights[tick] / totals[cell]
