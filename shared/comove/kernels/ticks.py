"""Passes over ticks: folding those of a step into one value, and following their times."""

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.kernels.jit import kernel

LAST, MEAN, SUM = range(3)
NEVER = -(2**63)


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


@kernel
def follow_streams(streams: Array, times: Ints, partition: int, latest: Ints, origin: Array, heard: Flags) -> None:
    """Keep each stream's latest time, and the partition that it came from.

    Only the partition that gave a time can take it back, since another may simply have been read later.
    """
    for tick in range(len(times)):
        stream, time = np.uint32(streams[tick]), times[tick]
        if time >= latest[stream] or origin[stream] == partition:
            latest[stream], origin[stream] = time, partition
        heard[stream] = True


@kernel
def disorder(times: Ints, newest: int, now: int, most: int) -> tuple[int, int]:
    """The newest time after these, and the most that one lay behind the newest before it, or behind `now`.

    Where two are over `most` apart, one of them is wrong, so it starts again from the later arrival.
    """
    worst = 0
    for time in times:
        if time >= newest or newest - most > time:
            newest = time
        else:
            worst = max(worst, min(newest, now) - time)
    return newest, worst
