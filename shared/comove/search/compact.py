"""A copy of many series at a byte a value, for one search after another."""

import math

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.base.threads import run_ranges
from comove.kernels.search import compact as kernels

# Beyond this, a row's sum could overflow 32 bits.
LONGEST = 200_000
_QUERY_SCALE = 32_000


def _weights(unit: Floats) -> Array:
    return np.rint(unit * _QUERY_SCALE).astype(np.int16)


class CompactScan:
    """`values` is steps x series. `usable` is false for a series that has a hole or is constant."""

    def __init__(self, values: Floats) -> None:
        length, series = values.shape
        self._codes, self._grains = np.empty((series, length), np.int8), np.empty(series)
        run_ranges(lambda *span: kernels.encode(values, self._codes, self._grains, *span), series, values.size)
        self.usable: Flags = np.isfinite(self._grains)
        # Each value of a series, and of the query, is off by half a grain at most.
        rounding = 0.501 * math.sqrt(length)
        self._error = rounding * (_QUERY_SCALE * self._grains + 1 + rounding * self._grains)

    def strongest(self, unit: Floats, without: int) -> Ints:
        """A few series, of which one is sure to have the greatest |r| with a standardised query."""
        weights, ceilings = _weights(unit), np.empty(len(self._codes))
        floors = run_ranges(
            lambda *span: kernels.bound(self._codes, self._grains, self._error, weights, without, ceilings, *span),
            len(ceilings),
            self._codes.size / 8,
        )
        return np.flatnonzero(ceilings >= max(floors))
