"""Passes over ticks: folding those of a step into one value, and vetting their times."""

import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove.kernels.jit import kernel

LAST, MEAN, SUM = range(3)
ACCEPTED, REFUSED = range(2)
NEVER = -(2**63)
_VOTES = 64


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
def judge_jumps(times: Ints, reached: int, max_jump: int, now: int, final: bool) -> tuple[Array, int]:
    """Verdicts up to the first tick that must wait for more votes, and the time reached by then.

    A tick far ahead is believed if it is now, or if most of the next ones agree. With `final`, the votes at
    hand decide, if there are any.
    """
    verdicts = np.empty(len(times), np.int8)
    for tick in range(len(times)):
        time = times[tick]
        verdicts[tick] = ACCEPTED
        if time - max_jump > reached and not now - max_jump <= time <= now + max_jump:
            votes = times[tick + 1 : tick + 1 + _VOTES]
            agreeing = 0
            for vote in votes:
                agreeing += vote >= time - max_jump
            decided = 2 * agreeing > _VOTES or 2 * (len(votes) - agreeing) >= _VOTES
            if not (decided or (final and len(votes) > 0)):
                return verdicts[:tick], reached
            if 2 * agreeing <= len(votes):
                verdicts[tick] = REFUSED
                continue
        reached = max(reached, time)
    return verdicts, reached
