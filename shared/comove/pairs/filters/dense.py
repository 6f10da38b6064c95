"""The `dense` filter: every correlation in float64. When many pairs qualify, that beats checking them one by one."""

from collections.abc import Callable

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.kernels.pairs import dense as kernels
from comove.kernels.pairs.verify import Verified
from comove.pairs.filters.exact import ProductFilter, signed_change
from comove.pairs.filters.proposal import Proposal, Request
from comove.pairs.filters.settings import PairSettings
from comove.windows.keys import NO_KEYS, joined, to_keys
from comove.windows.products import correlations_of, for_each_band
from comove.windows.settings import SIGNS
from comove.windows.view import View

_HEIGHT, _WIDTH = 128, 256
# Far more than a float64 sum can be off by.
_MARGIN = 1e-8

# Gives the correlations of a range of rows with the columns from a first one on.
_Source = Callable[[slice, int], Floats]


class DenseFilter(ProductFilter):
    """Settles the pairs whose strength reaches `level`."""

    def __init__(self, settings: PairSettings, left: View, right: View, level: float) -> None:
        super().__init__(settings, left, right)
        self._level = level
        # The share of the last evaluation's pairs that qualified.
        self._share = 0.0

    def propose(self, request: Request) -> Proposal:
        left, right = self._left, self._right
        update, keep, rows, columns = self._plan(request)
        if not len(rows) or not len(columns):
            return Proposal(NO_KEYS)
        source = self._updating() if update else self._afresh(rows, columns, keep)

        def search(band: slice) -> tuple[Ints, Floats, tuple[float, int]]:
            first = band.start if left is right else 0
            return self._search(source(band, first), rows[band], columns[first:])

        bands = for_each_band(search, len(rows), 8 * len(rows) * len(columns), _HEIGHT)
        keys, correlations, bests = zip(*bands, strict=True)
        settled, (size, closest) = Verified(joined(keys), joined(correlations)), max(bests)
        self._share = len(settled.keys) * (1 + (left is right)) / (len(rows) * len(columns))
        return Proposal(settled.keys, np.array([closest] if size > 0 else [], np.int64), settled)

    def _search(self, band: Floats, rows: Ints, columns: Ints) -> tuple[Ints, Floats, tuple[float, int]]:
        settings, within = self._settings, self._left is self._right
        search = within, SIGNS[settings.sign], max(self._level - _MARGIN, _MARGIN**2)
        for room in (int(band.size * min(1, 2 * self._share)) + len(columns), band.size):
            out = Verified(np.empty(room, np.int64), np.empty(room))
            if (count := kernels.collect(band, rows, columns, *search, out)) >= 0:
                break
        best = 0.0, 0
        if not count and not self._share:
            sizes = np.triu(settings.strength(band), 1) if within else settings.strength(band)
            row, column = divmod(np.argmax(sizes, keepdims=True)[0], len(columns))
            best = float(sizes.max()), int(to_keys(rows[row], columns[column])[0])
        return out.keys[:count], out.correlations[:count], best

    def _afresh(self, rows: Ints, columns: Ints, keep: bool) -> _Source:
        ours = self._left.standardised_in_parallel(rows, np.float64)
        theirs = ours if self._left is self._right else self._right.standardised_in_parallel(columns, np.float64)
        self._sums = [np.empty(0)] * len(range(0, len(rows), _HEIGHT)) if keep else []

        def multiply(band: slice, first: int) -> Floats:
            sums: Floats = ours[band] @ theirs[first:].T
            if keep:
                self._sums[band.start // _HEIGHT] = sums
            return sums

        return multiply

    def _updating(self) -> _Source:
        left, right = self._left, self._right
        signed = signed_change(right, np.float64)
        row_decay, column_decay = np.ascontiguousarray(left.decay), np.ascontiguousarray(right.decay)
        rows, columns = left.fresh(), right.fresh()
        of_rows = correlations_of(left, rows, right, np.float64)
        of_columns = of_rows if left is right else correlations_of(right, columns, left, np.float64)

        def update(band: slice, first: int) -> Floats:
            sums: Floats = self._sums[band.start // _HEIGHT]
            for start in range(first, len(right), _WIDTH):
                gain = left.change[band] @ signed[start : start + _WIDTH].T
                kernels.accumulate(sums, start - first, gain, row_decay[band], column_decay[start:])
            if len(rows) or len(columns):
                here, later = (rows >= band.start) & (rows < band.stop), columns >= first
                sums[rows[here] - band.start] = of_rows[first:, here].T
                sums[:, columns[later] - first] = of_columns[band, later]
            return sums

        return update
