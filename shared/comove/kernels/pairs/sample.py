"""Counting a sample's pairs by strength, for the planner."""

import numpy as np

from comove.base.arrays import Floats, Singles
from comove.kernels.jit import kernel

LEVELS = 1024


@kernel
def shares_reaching(products: Singles, means: Singles, scales: Singles, slack: Singles, sign: int) -> Floats:
    """At `i`, the share of the pairs that reach `i / LEVELS`. Their series are the even ones by the odd ones.

    A pair's r is `(product - mean * mean) * scale * scale`, and its strength gets both series' `slack`.
    """
    rows, columns = products.shape
    shares, levels, odd = np.zeros(LEVELS + 1), np.empty(columns, np.uint32), np.empty((3, columns), np.float32)
    for column in range(columns):
        odd[0, column], odd[1, column], odd[2, column] = (
            means[2 * column + 1],
            scales[2 * column + 1],
            slack[2 * column + 1],
        )
    for row in range(rows):
        mean, scale, own = means[2 * row], scales[2 * row], slack[2 * row]
        for column in range(columns):
            r = (products[row, column] - mean * odd[0, column]) * scale * odd[1, column]
            size = (r * np.float32(sign) if sign else abs(r)) + own + odd[2, column]
            levels[column] = np.int32(min(size, np.float32(1)) * np.float32(LEVELS) if size > 0 else np.float32(0))
        for column in range(columns):
            shares[levels[column]] += 1
    for level in range(LEVELS - 1, -1, -1):
        shares[level] += shares[level + 1]
    for level in range(LEVELS + 1):
        shares[level] /= max(1, products.size)
    return shares
