"""The `dense` filter: every correlation in float64. When many pairs qualify, that beats checking them one by one."""

from collections.abc import Callable

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.base.threads import run_tasks, serial_blas
from comove.kernels.pairs import dense as kernels
from comove.kernels.pairs.verify import Verified
from comove.pairs.filters.exact import correlations_of, few_are_fresh, signed_change, sums_pay
from comove.pairs.filters.proposal import Proposal
from comove.pairs.filters.settings import PairSettings
from comove.windows.keys import NO_KEYS, joined, to_keys
from comove.windows.settings import SIGNS
from comove.windows.view import Continuity, View

_HEIGHT, _WIDTH = 128, 256
# Far more than a float64 sum can be off by.
_MARGIN = 1e-8

# Gives the correlations of a range of rows with the columns from a first one on.
_Source = Callable[[slice, int], Floats]


class DenseFilter:
    """All pairs between two views, or within one, whose strength reaches `level`."""

    def __init__(self, settings: PairSettings, left: View, right: View, level: float) -> None:
        self._settings = settings
        self._level = level
        self._left, self._right = left, right
        self._continuity = Continuity(left, right)
        self._sums: dict[int, Floats] = {}
        # The share of the last evaluation's pairs that qualified.
        self._share = 0.0

    def propose(self, room: bool = True) -> Proposal:
        """With `room` for all the sums, they are kept and updated."""
        left, right = self._left, self._right
        continuous = self._continuity.advance() and bool(self._sums)
        keep_sums = room and sums_pay(left, right)
        rows, columns = (np.arange(len(view)) if keep_sums else view.active() for view in (left, right))
        if keep_sums and continuous and few_are_fresh(left, right):
            source = self._updating()
        else:
            self._sums = {}
            source = self._afresh(rows, columns, keep_sums)

        def search(top: int) -> tuple[Ints, Floats, tuple[float, int]]:
            band, first = slice(top, top + _HEIGHT), top if left is right else 0
            return self._search(source(band, first), rows[band], columns[first:])

        if not len(rows) or not len(columns):
            return Proposal(NO_KEYS)
        with serial_blas():
            bands = run_tasks(search, range(0, len(rows), _HEIGHT), work=8 * len(rows) * len(columns))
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

    def _afresh(self, rows: Ints, columns: Ints, keep_sums: bool) -> _Source:
        ours = self._left.standardised_in_parallel(rows, np.float64)
        theirs = ours if self._left is self._right else self._right.standardised_in_parallel(columns, np.float64)

        def multiply(band: slice, first: int) -> Floats:
            sums: Floats = ours[band] @ theirs[first:].T
            if keep_sums:
                self._sums[band.start] = sums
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
            sums = self._sums[band.start]
            for start in range(first, len(right), _WIDTH):
                gain = left.change[band] @ signed[start : start + _WIDTH].T
                kernels.accumulate(sums, start - first, gain, row_decay[band], column_decay[start:])
            if len(rows) or len(columns):
                here, later = (rows >= band.start) & (rows < band.stop), columns >= first
                sums[rows[here] - band.start] = of_rows[first:, here].T
                sums[:, columns[later] - first] = of_columns[band, later]
            return sums

        return update
