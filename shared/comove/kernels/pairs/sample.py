"""Counting a sample's pairs by strength, for the planner."""

import numpy as np

from comove.base.arrays import Floats, Singles
from comove.kernels.jit import kernel

LEVELS = 2048


@kernel
def shares_reaching(strengths: Singles) -> Floats:
    """At `i`, the share of the entries that reach `i / LEVELS`. NaN reaches none."""
    shares, flat = np.zeros(LEVELS + 1), strengths.reshape(-1)
    for index in range(len(flat)):
        shares[np.uint32(min(flat[index], 1) * LEVELS if flat[index] > 0 else 0)] += 1
    for level in range(LEVELS - 1, -1, -1):
        shares[level] += shares[level + 1]
    for level in range(LEVELS + 1):
        shares[level] /= max(1, len(flat))
    return shares
