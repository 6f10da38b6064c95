"""Searching a matrix product, band by band, for the entries that reach a level."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Ints, Singles, aligned
from comove.base.threads import run_tasks
from comove.kernels import narrow, tiles
from comove.kernels.lanes import LANES
from comove.kernels.narrow import Rounded
from comove.kernels.pairs.sign_grid import EVERYTHING, Share
from comove.kernels.tiles import BAND, PANELS, Operand, Search
from comove.pairs.filters.proposal import Proposal
from comove.windows.keys import NO_KEYS, joined, lower_first
from comove.windows.products import for_each_band

NOTHING: Singles = np.empty(0, np.float32)
NO_SUMS: Singles = np.empty((0, 0), np.float32)
ALL_PANELS = np.empty(0, np.uint16)
# A deeper product is left to BLAS, which blocks it for the caches, so many columns at a time.
DEEPEST = 128
_COLUMNS_AT_ONCE = 1024
# Rounding errors mostly cancel, so the strongest pair is among those of the best few rows, and this near their best.
_LEADERS, _NEAR = 32, 0.005


class Scan(NamedTuple):
    """The product of `left` and `right`, whose rows stand for the series `rows` and `columns`.

    If `within`, the two are the same series, and each pair is taken once. `sums` has each band's old entries, as
    `new_sums` lays them out, and gets the new ones; unless `resume`, the old ones are not read. `wanted` gives,
    for the band that starts at a row, the blocks worth computing; the series may then be in any order.
    """

    left: Operand
    right: Operand
    rows: Ints
    columns: Ints
    within: bool
    sums: list[Singles] | None = None
    resume: bool = False
    wanted: Callable[[int], Array] | None = None

    def propose(self, sign: int, cut: float) -> Proposal:
        """The keys are sorted if `rows` and `columns` are."""
        search = Search(sign, max(cut, 1e-30), 0 if self.within else BAND)
        work = len(self.rows) * len(self.columns) * (self.left.values.shape[1] + 8) / 16
        bands = for_each_band(lambda band: self._search(band.start, search), len(self.rows), work)
        size, closest = max((best for _, best in bands), default=(0, 0))
        best = np.array([closest] if size else [], np.int64)
        return Proposal(joined([keys for keys, _ in bands]), lower_first(best) if self.within else best)

    def _search(self, top: int, search: Search) -> tuple[Ints, tuple[float, int]]:
        first = top if self.within else 0
        rows, columns = self.rows[top : top + BAND], self.columns[first:]
        band = Operand(*(_padded(part[top : top + BAND]) for part in self.left))
        others = Operand(*(part[first:] for part in self.right))
        sums = self.sums[top // BAND] if self.sums else NO_SUMS
        marks, best = np.zeros((len(columns), PANELS), np.uint16), np.zeros(3)
        if self.resume or (not self.sums and band.values.shape[1] <= DEEPEST):
            wanted = self.wanted(top) if self.wanted else ALL_PANELS
            tiles.scan(in_panels(band), others, sums, wanted, search, marks, best)
        else:
            _scan_with_blas(band.values, others.values, sums, search, marks, best)
        keys = tiles.keys_at(tiles.places_of(marks.view(np.uint64), self.within), rows, columns)
        if self.within and self.wanted:
            keys = lower_first(keys)
        return keys, (best[0], int(rows[int(best[1])] << 32 | columns[int(best[2])]) if best[0] else 0)


class NarrowScan(NamedTuple):
    """A `Scan` of unit vectors in narrow integers. It allows for their rounding. `finer` ones sift what it finds."""

    left: Rounded
    right: Rounded
    rows: Ints
    columns: Ints
    within: bool
    finer: tuple[Rounded, Rounded] | None = None

    def propose(
        self, sign: int, cut: float, strongest: float | None = None, parts: Sequence[Share] = (EVERYTHING,)
    ) -> Proposal:
        """For some `parts` of the bands.

        With `strongest`, as in a `Request`, `closest` has the pairs that rounding cannot tell from the best.
        """
        left, right, rows, columns, within, finer = self
        peaks = NOTHING if strongest is None else np.zeros(len(rows) + BAND, np.float32)

        def search(top: int) -> Ints:
            places = tiles.places_of(narrow.mark(left, top, right, within, sign, cut, peaks), within)
            if finer:
                places = narrow.sift(finer[0], top, finer[1], top * within, sign, cut, places)
            return tiles.keys_at(places, rows[top:], columns[top * within :]) if len(places) else NO_KEYS

        depth = left.words.shape[1] * narrow.PER_WORD
        work = len(rows) * len(columns) * (depth + 16) / 128 * len(parts) / parts[0].count
        keys = joined(run_tasks(search, [top for part in parts for top in _tops(len(rows), within, part)], work))
        if strongest is None or not max(0, strongest - _NEAR) < (best := float(peaks.max())) < cut + _NEAR:
            return Proposal(keys)
        leaders = np.argsort(-peaks[: len(rows)])[:_LEADERS]
        again = NarrowScan(Rounded(*(array[leaders] for array in left)), right, rows[leaders], columns, False)
        closest = again.propose(sign, best - _NEAR).keys
        return Proposal(keys, lower_first(closest) if within else closest)


def _tops(rows: int, within: bool, part: Share) -> range:
    """Consecutive bands, with about as many entries as those of any other part."""
    if part.count == 1:
        return range(0, rows, BAND)
    shares = part.index / part.count, (part.index + 1) / part.count
    first, last = (round(-(-rows // BAND) * (1 - math.sqrt(1 - share) if within else share)) for share in shares)
    return range(first * BAND, last * BAND, BAND)


def new_sums(rows: int, columns: int, within: bool) -> list[Singles]:
    """For each band, columns x rows. If `within`, the columns start at the band's first row."""
    shapes = [(columns - top * within, _whole_panels(min(BAND, rows - top))) for top in range(0, rows, BAND)]
    ends = np.cumsum([height * width for height, width in shapes], dtype=np.int64)
    # One allocation, which the system may back with large pages.
    parts = np.split(aligned(int(ends.max(initial=0)), np.dtype(np.float32)), ends)
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]


def _whole_panels(rows: int) -> int:
    return -(-rows // LANES) * LANES


def _padded(part: Singles) -> Singles:
    short = _whole_panels(len(part)) - len(part)
    return np.concatenate([part, np.zeros((short, *part.shape[1:]), np.float32)]) if short else part


def in_panels(band: Operand) -> Operand:
    """A band, with its values laid out as `tiles.scan` reads them."""
    rows, depth = band.values.shape
    panels = aligned(rows * depth, band.values.dtype).reshape(rows // LANES, depth, LANES)
    panels[:] = band.values.reshape(rows // LANES, LANES, depth).swapaxes(1, 2)
    return band._replace(values=panels)


def _scan_with_blas(band: Singles, others: Singles, sums: Singles, search: Search, marks: Array, best: Array) -> None:
    ones = np.ones(_COLUMNS_AT_ONCE, np.float32)
    unchanged = Operand(np.empty((len(band) // LANES, 0, LANES), np.float32), ones, NOTHING)
    scratch = np.empty((_COLUMNS_AT_ONCE, len(band)), np.float32)
    for start in range(0, len(others), _COLUMNS_AT_ONCE):
        span = slice(start, start + _COLUMNS_AT_ONCE)
        tile = np.matmul(others[span], band.T, out=sums[span] if len(sums) else scratch[: len(others[span])])
        columns = Operand(np.empty((len(tile), 0), np.float32), ones, NOTHING)
        best[2] -= start
        tiles.scan(unchanged, columns, tile, ALL_PANELS, search._replace(above=search.above + start), marks[span], best)
        best[2] += start
