"""The `exact` filter: every correlation in float32, with a margin for its rounding error."""

import numpy as np

from comove.base.arrays import Array, Ints, Singles
from comove.base.errors import memory_limit
from comove.base.threads import run_tasks, serial_blas
from comove.kernels.tiles import BAND, Operand
from comove.pairs.filters.proposal import Proposal
from comove.pairs.filters.scan import NOTHING, ROUNDING, Scan, new_sums
from comove.pairs.filters.settings import Method, PairSettings
from comove.windows.keys import NO_KEYS
from comove.windows.settings import SIGNS
from comove.windows.view import Continuity, View

TILE = BAND
_CACHED_VALUES = 1 << 16


def sums_fit(pairs: float, method: Method = "exact") -> bool:
    """Whether there is room to keep a running sum for each of `pairs`."""
    return (8 if method == "dense" else 4) * pairs < memory_limit() / 3


def sums_pay(left: View, right: View) -> bool:
    """Sums are also kept for series that sit out, which does not pay if nearly all do."""
    afresh = len(left.active()) * len(right.active()) * left.settings.window
    return left.settings.slides and afresh > len(left) * len(right) * 2 * left.settings.every


def few_are_fresh(left: View, right: View) -> bool:
    """Whether recomputing the sums of those series alone is clearly less work than recomputing all."""
    return 4 * (len(left.fresh()) + len(right.fresh())) < len(left) + len(right)


def signed_change(view: View, kind: type) -> Array:
    """Times another view's `change`, this gives what their sums gain."""
    signed: Array = view.change.astype(kind)
    signed *= np.repeat([1, -1], signed.shape[1] // 2).astype(kind)
    return signed


def correlations_of(window: View, rows: Ints, other: View, kind: type = np.float32) -> Array:
    """The r of every series of `other` with `rows` of `window`. It is 0 for one that sits out."""
    correlations: Array = np.empty((len(other), len(rows)), kind)
    if not len(rows):
        return correlations
    standardised = window.standardised_in_parallel(rows, kind)
    height = max(32, len(rows) // 4, _CACHED_VALUES // other.settings.window)

    def fill(start: int) -> None:
        some = other.standardised(np.arange(start, min(start + height, len(other))), kind)
        np.matmul(some, standardised.T, out=correlations[start : start + height])

    with serial_blas():
        run_tasks(fill, range(0, len(other), height), len(other) * other.settings.window * (1 + len(rows) / 8))
    return correlations


class ExactFilter:
    """All pairs between two views, or within one."""

    def __init__(self, settings: PairSettings, left: View, right: View) -> None:
        self._settings = settings
        self._left, self._right = left, right
        self._continuity = Continuity(left, right)
        self._sums: list[Singles] = []

    def propose(self, room: bool = True) -> Proposal:
        """With `room` for all the sums, they are kept and updated."""
        left, right, settings = self._left, self._right, self._settings
        continuous = self._continuity.advance() and bool(self._sums)
        rows, columns = left.active(), right.active()
        keep_sums = room and sums_pay(left, right)
        if keep_sums and continuous and few_are_fresh(left, right):
            scan, roundings = self._update(), settings.window + max(left.error, right.error)
        else:
            self._sums = []
            if not len(rows) or not len(columns):
                return Proposal(NO_KEYS)
            if keep_sums:
                rows, columns = np.arange(len(left)), np.arange(len(right))
                self._sums = new_sums(len(left), len(right), left is right)
            first = Operand(left.standardised_in_parallel(rows), NOTHING, NOTHING)
            second = first if left is right else Operand(right.standardised_in_parallel(columns), NOTHING, NOTHING)
            scan, roundings = Scan(first, second, rows, columns, left is right, self._sums), settings.window
        return scan.propose(SIGNS[settings.sign], settings.threshold - ROUNDING * (roundings + 12))

    def _update(self) -> Scan:
        left, right = self._left, self._right
        change, signed = left.change.astype(np.float32), signed_change(right, np.float32)
        row_decay, column_decay = _decay(left), _decay(right)
        self._renew(row_decay, column_decay)
        factors = Operand(change, row_decay, NOTHING), Operand(signed, column_decay, NOTHING)
        return Scan(*factors, np.arange(len(left)), np.arange(len(right)), left is right, self._sums, resume=True)

    def _renew(self, row_decay: Singles, column_decay: Singles) -> None:
        """Give recomputed series the old sums that the coming update, in which they gain nothing, will make right."""
        left, right = self._left, self._right
        rows, columns = left.fresh(), right.fresh()
        if not len(rows) and not len(columns):
            return
        of_rows = _undecayed(left, rows, right, column_decay)
        of_columns = of_rows if left is right else _undecayed(right, columns, left, row_decay)
        for top, sums in zip(range(0, len(left), BAND), self._sums, strict=True):
            first = top if left is right else 0
            here, later = slice(*np.searchsorted(rows, [top, top + BAND])), slice(np.searchsorted(columns, first), None)
            sums[:, rows[here] - top] = of_rows[first:, here]
            sums[columns[later] - first, : len(left) - top] = of_columns[top : top + BAND, later].T


def _decay(view: View) -> Singles:
    decay = view.decay.astype(np.float32)
    decay[view.fresh()] = 1
    return decay


def _undecayed(window: View, rows: Ints, other: View, decay: Singles) -> Singles:
    correlations = correlations_of(window, rows, other)
    correlations /= np.where(decay > 0, decay, np.float32(1))[:, None]
    return correlations
