"""The `sketch` filter: the signs of random projections, matched in the sign grid."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Ints, Singles, Words
from comove.base.errors import require_memory
from comove.kernels import narrow, tiles
from comove.kernels.narrow import Rounded
from comove.kernels.pairs.sign_grid import BITS, EVERYTHING, WORDS, Share
from comove.kernels.tiles import BAND, Operand, Search
from comove.pairs.filters.projection import Projection, Slider, band_height
from comove.pairs.filters.proposal import Proposal, Request
from comove.pairs.filters.scan import ALL_PANELS, DEEPEST, NO_SUMS, NOTHING, in_panels
from comove.pairs.filters.settings import PairSettings
from comove.pairs.filters.sign_grid import Matches, SignGrid
from comove.windows.core import Core
from comove.windows.keys import joined, lower_first, renumbered, union
from comove.windows.products import for_each_band
from comove.windows.view import View
from comove.windows.window import Window

_TINY = 1e-30
# Rounding a series by this much takes about its square off an r.
_MOST_ROUNDING = 0.02


@lru_cache(maxsize=4)
def random_basis(length: int) -> Singles:
    """Gaussian vectors: with +-1 entries, the chance that two signs agree would not hold for sparse data."""
    require_memory(f"sketching a window of {length:,} steps", 16 * length * BITS)
    # NumPy keeps only this generator's stream the same between releases, and replicas must agree.
    basis = np.random.RandomState(20_050_821).standard_normal((length, BITS))
    basis -= basis.mean(axis=0)
    # Replicas of different releases must also agree on the bit that each vector sets.
    return np.ascontiguousarray(basis[:, np.arange(BITS) ^ 7], np.float32)


def signs_of(coordinates: Singles) -> Words:
    """The signatures of windows that have these coordinates in `random_basis`: a bit for each negative one."""
    return np.packbits(coordinates < 0, axis=1, bitorder="little").view(np.uint64)


def signatures_of(view: View | Core, rows: Ints) -> Words:
    """Taken afresh. A bit of two signatures agrees with chance `1 - acos(r) / pi`."""
    length, signatures = view.length, np.zeros((len(rows), WORDS), np.uint64)
    basis = random_basis(view.settings.window)[:length]
    vectors = _as_band(basis) if length <= DEEPEST else None

    def sign(band: slice) -> None:
        standardised = view.standardised(rows[band])
        if vectors:
            _mark_negatives(vectors, Operand(standardised, NOTHING, NOTHING), NO_SUMS, signatures[band])
        else:
            signatures[band] = signs_of(standardised @ basis)

    for_each_band(sign, len(rows), len(rows) * BITS * (1 + length / 8), band_height(length))
    return signatures


@lru_cache(maxsize=4)
def _rounded_basis(window: int, length: int) -> Rounded:
    vectors = np.ascontiguousarray(random_basis(window)[:length].T)
    narrow.round_rows(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), out := narrow.room_for(BITS, length), 0)
    out.error[:] = out.shortfall[:] = 0
    return out


def narrow_signatures_of(core: Core, rows: Ints) -> Words:
    """`signatures_of` in narrow integers. Rounding is noise that all but spiky series hardly notice."""
    basis, out = _rounded_basis(core.view.length, core.length), np.empty((len(rows), WORDS), np.uint64)
    errors = np.empty(len(rows), np.float32)

    def sign(band: slice) -> None:
        narrow.round_rows(core.standardised(rows[band]), series := narrow.room_for(len(rows[band]), core.length), 0)
        errors[band] = series.error
        series.error[:] = series.shortfall[:] = 0
        out[band] = np.hstack(
            [narrow.mark(basis, top, series, False, -1, _TINY, NOTHING) for top in range(0, BITS, BAND)]
        )

    for_each_band(sign, len(rows), 4 * len(rows) * core.length)
    if len(spiky := np.flatnonzero(errors > _MOST_ROUNDING)):
        out[spiky] = signatures_of(core, rows[spiky])
    return out


class Sketcher(Projection):
    """Keeps `signatures_of` a view up to date as it slides."""

    def __init__(self, view: View) -> None:
        super().__init__(view, random_basis(view.settings.window))
        self._signs: Words = np.empty((0, WORDS), np.uint64)

    def signatures(self) -> Words:
        """One row for each series that takes part. Call it once per evaluation."""
        active = self._view.active()
        if not self._view.settings.slides:
            return signatures_of(self._view, active)
        self._signs = np.zeros((len(self._view), WORDS), np.uint64)
        self.update()
        return self._signs if len(active) == len(self._signs) else self._signs[active]

    def _slider(self, entering: Singles) -> Slider:
        """An update is a scan whose sums are the coordinates, and whose marks are the negative ones."""
        vectors = _as_band(entering)

        def slide(rows: slice, decay: Singles, difference: Singles) -> None:
            _mark_negatives(vectors, Operand(difference, decay, NOTHING), self.coordinates[rows], self._signs[rows])

        return slide

    def _project(self, rows: Ints, standardised: Singles) -> None:
        self.coordinates[rows] = coordinates = standardised @ self._basis
        self._signs[rows] = signs_of(coordinates)


def _as_band(vectors: Singles) -> Operand:
    return in_panels(Operand(vectors.T, np.ones(BITS, np.float32), NOTHING))


def _mark_negatives(vectors: Operand, series: Operand, coordinates: Singles, signs: Words) -> None:
    tiles.scan(vectors, series, coordinates, ALL_PANELS, Search(-1, _TINY, BITS), signs.view(np.uint16), np.ones(3))


class Signed(NamedTuple):
    """Signatures, and the series of each. The first `current` are of the latest windows, the rest of lagged ones."""

    signatures: Words
    series: Ints
    current: int


class WindowSketcher:
    """Signs a window at every lag."""

    def __init__(self, window: Window) -> None:
        self._views = window.views
        self._sketchers = [Sketcher(view) for view in self._views]

    def sign(self) -> Signed:
        series = [view.active() for view in self._views]
        signatures = np.concatenate([sketcher.signatures() for sketcher in self._sketchers])
        return Signed(signatures, joined(series), len(series[0]))


class SketchFilter:
    def __init__(self, settings: PairSettings, window: Window) -> None:
        self._lagged = settings.max_lag > 0
        self._sketcher = WindowSketcher(window)
        self._grid = SignGrid(settings)

    def propose(self, request: Request) -> Proposal:
        signed = self._sketcher.sign()
        return close_pairs(self._grid.matcher(signed.signatures, signed.current), signed.series, self._lagged)


def close_pairs(
    match: Callable[[Share], Matches], series: Ints, lagged: bool, parts: Sequence[Share] = (EVERYTHING,)
) -> Proposal:
    """In some `parts` of the grids, each of them sorted. `series` has that of each signature."""
    found = [match(part).proposal for part in parts]
    keys, closest = joined([each.keys for each in found]), joined([each.closest for each in found])
    if not np.array_equal(series, np.arange(len(series))):
        keys, closest = renumbered(keys, series), renumbered(closest, series)
    return Proposal(union(lower_first(keys)), lower_first(closest)) if lagged else Proposal(keys, closest)
