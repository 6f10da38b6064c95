"""The `exact` filter: every correlation, as a running float32 sum or afresh in integers, with a margin for rounding."""

from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Ints, Singles
from comove.base.errors import memory_limit
from comove.kernels.tiles import BAND, Operand
from comove.pairs.filters.proposal import Proposal, Request
from comove.pairs.filters.scan import NOTHING, NarrowScan, Scan, new_sums
from comove.pairs.filters.settings import Method, PairSettings
from comove.windows.keys import NO_KEYS
from comove.windows.products import correlations_of, float32_error, rounded
from comove.windows.settings import SIGNS
from comove.windows.view import Continuity, View


def sums_fit(pairs: float, method: Method = "exact") -> bool:
    """Whether there is room to keep a running sum for each of `pairs`."""
    return (8 if method == "dense" else 4) * pairs < memory_limit() / 3


def signed_change(view: View, kind: type) -> Array:
    """Times another view's `change`, this gives what their sums gain."""
    signed: Array = view.change.astype(kind)
    signed *= np.repeat([1, -1], signed.shape[1] // 2).astype(kind)
    return signed


class Plan(NamedTuple):
    """Whether to `update` the running sums, or else to take the product of `rows` and `columns`, and `keep` it."""

    update: bool
    keep: bool
    rows: Ints
    columns: Ints


class ProductFilter:
    """All pairs between two views, or within one. Given room, it keeps a running sum for each pair."""

    def __init__(self, settings: PairSettings, left: View, right: View) -> None:
        self._settings = settings
        self._left, self._right = left, right
        self._continuity = Continuity(left, right)
        self._sums: list[Array] = []

    def _plan(self, request: Request) -> Plan:
        left, right, settings = self._left, self._right, self._settings
        continuous = self._continuity.advance() and bool(self._sums)
        rows, columns = left.active(), right.active()
        # Sums are also kept for series that sit out, which does not pay if nearly all do.
        pays = len(rows) * len(columns) * settings.window > len(left) * len(right) * 2 * settings.every
        keep = bool(request.sums) and settings.slides and pays
        # The sums of recomputed series are taken afresh, which is worth it only while they are a small share.
        update = keep and continuous and 4 * (len(left.fresh()) + len(right.fresh())) < len(left) + len(right)
        if not update:
            self._sums = []
        return Plan(update, keep, *((np.arange(len(left)), np.arange(len(right))) if keep else (rows, columns)))


class ExactFilter(ProductFilter):
    def propose(self, request: Request) -> Proposal:
        left, right, settings = self._left, self._right, self._settings
        update, keep, rows, columns = self._plan(request)
        if not len(rows) or not len(columns):
            return Proposal(NO_KEYS)
        sign, within = SIGNS[settings.sign], left is right
        if not keep:
            ours = rounded(left, rows)
            product = NarrowScan(ours, ours if within else rounded(right, columns), rows, columns, within)
            return product.propose(sign, settings.threshold, request.strongest)
        if update:
            scan, roundings = self._update(rows, columns), settings.window + max(left.error, right.error)
        else:
            self._sums = new_sums(len(left), len(right), within)
            first = Operand(left.standardised_in_parallel(rows), NOTHING, NOTHING)
            second = first if within else Operand(right.standardised_in_parallel(columns), NOTHING, NOTHING)
            scan, roundings = Scan(first, second, rows, columns, within, self._sums), settings.window
        return scan.propose(sign, settings.threshold - float32_error(roundings))

    def _update(self, rows: Ints, columns: Ints) -> Scan:
        left, right = self._left, self._right
        change, signed = left.change.astype(np.float32), signed_change(right, np.float32)
        row_decay, column_decay = _decay(left), _decay(right)
        self._renew(row_decay, column_decay)
        operands = Operand(change, row_decay, NOTHING), Operand(signed, column_decay, NOTHING)
        return Scan(*operands, rows, columns, left is right, self._sums, resume=True)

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


def _undecayed(view: View, rows: Ints, other: View, decay: Singles) -> Singles:
    correlations = correlations_of(view, rows, other)
    correlations /= np.where(decay > 0, decay, np.float32(1))[:, None]
    return correlations
