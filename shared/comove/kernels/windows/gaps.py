"""Telling a gap of the whole feed from its usual spacing."""

import numpy as np

from comove.base.arrays import Flags, Floats, Ints
from comove.kernels.jit import kernel

FAR_LONGER = 10
# Exchanges close for up to 11 days at the lunar new year.
_LONGEST_HOLIDAY = 14
_WEEK = 7


@kernel
def measure(times: Ints, opens: Flags, step: float, daily: bool, recent: Floats, out: Floats) -> None:
    """`out[i]` is for `times[i + 1]`. `recent` has the latest spacings in steps, newest first, or 0, and is kept up."""
    for index in range(len(out)):
        spacing = (times[index + 1] - times[index]) / step
        out[index] = np.inf if opens[index] else 1.0
        if opens[index] or spacing <= 0:
            continue
        known = comparable = days = 0
        for place in range(len(recent)):
            known += recent[place] > 0
            comparable += FAR_LONGER * recent[place] >= spacing
            days += place < _WEEK and 0 < recent[place] < 1.5
        if not (daily and days < _WEEK and spacing <= _LONGEST_HOLIDAY):
            out[index] = np.inf if 4 * comparable < known else spacing
        for place in range(len(recent) - 1, 0, -1):
            recent[place] = recent[place - 1]
        recent[0] = spacing
