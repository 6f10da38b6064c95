"""A copy of a window's series at a byte a value, for many searches in a row."""

import math

import numpy as np

from comove.arrays import Floats, Ints
from comove.kernels import search as kernels
from comove.pairs.window import Window
from comove.threads import run_ranges, run_tasks

# Beyond this, a row's sum could overflow 32 bits.
LONGEST = 200_000
_QUERY_SCALE = 32_000
_TILE_VALUES = 1 << 16


class CompactScan:
    def __init__(self, window: Window) -> None:
        self._rows = rows = window.active()
        length = window.settings.window
        self._codes, self._grains = np.empty((len(rows), length), np.int8), np.empty(len(rows))
        height = max(1, _TILE_VALUES // length)

        def encode(top: int) -> None:
            tile = slice(top, top + height)
            kernels.to_bytes(window.standardised(rows[tile]), self._codes[tile], self._grains[tile])

        run_tasks(encode, range(0, len(rows), height), self._codes.size)
        # Each value of a row, and of the query, is off by half a grain at most.
        row_error, query_error = 0.501 * math.sqrt(length) * self._grains, 0.501 * math.sqrt(length) / _QUERY_SCALE
        self._error = _QUERY_SCALE * (row_error + query_error * (1 + row_error))

    def strongest(self, unit: Floats, without: int | None) -> Ints:
        """A few rows, of which one is sure to have the greatest |r| with a standardised query in ring order."""
        weights, scores = np.rint(unit * _QUERY_SCALE).astype(np.int16), np.empty(len(self._rows))
        run_ranges(
            lambda start, stop: kernels.byte_scores(
                self._codes[start:stop], self._grains[start:stop], weights, scores[start:stop]
            ),
            len(scores),
            self._codes.size / 8,
        )
        if without is not None:
            scores[self._rows == without] = -np.inf
        best = scores.argmax()
        return self._rows[np.flatnonzero(scores + self._error > scores[best] - self._error[best])]
