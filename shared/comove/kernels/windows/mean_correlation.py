"""The mean r of all pairs, from one pass over the windows: the squared length of their sum holds every r twice."""

import numpy as np

from comove.base.arrays import Floats
from comove.kernels.jit import kernel
from comove.kernels.windows.moments import FRESH, Side, standardise_one


@kernel
def mean_correlation(side: Side) -> float:
    """Among the series that take part in a view with no lag. NaN if they are fewer than two."""
    length, count = side.ring.values.shape[1], 0
    unit: Floats = np.empty(length)
    total: Floats = np.zeros(length)
    for row in range(len(side.status)):
        if side.status[row] <= FRESH:
            standardise_one(side.ring.values[row], side.moments[row], side.factor, unit)
            count += 1
            for index in range(length):
                total[index] += unit[index]
    squares = 0.0
    for index in range(length):
        squares += total[index] * total[index]
    return min(1.0, (squares - count) / (count * (count - 1))) if count > 1 else np.nan
