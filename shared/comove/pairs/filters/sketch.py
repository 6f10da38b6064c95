"""The `sketch` filter: the signs of random projections, matched in the sign grid."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Ints, Singles, Words
from comove.base.errors import require_memory
from comove.kernels import tiles
from comove.kernels.pairs.sign_grid import BITS, WORDS
from comove.kernels.tiles import Operand, Search
from comove.pairs.filters.projection import Projection, Slider
from comove.pairs.filters.proposal import Proposal
from comove.pairs.filters.scan import ALL_PANELS, DEEPEST, NO_SUMS, NOTHING, in_panels
from comove.pairs.filters.settings import PairSettings
from comove.pairs.filters.sign_grid import SignGrid
from comove.windows.keys import joined, lower_first, union
from comove.windows.view import View
from comove.windows.window import Window

_TINY = 1e-30


@lru_cache(maxsize=4)
def random_basis(length: int) -> Singles:
    """Gaussian vectors: with +-1 entries, the chance that two signs agree would not hold for sparse data."""
    require_memory(f"sketching a window of {length:,} steps", 16 * length * BITS)
    # NumPy keeps only this generator's stream the same between releases, and replicas must agree.
    basis = np.random.RandomState(20_050_821).standard_normal((length, BITS))
    basis -= basis.mean(axis=0)
    return basis.astype(np.float32)


@lru_cache(maxsize=4)
def _in_lane_order(length: int) -> Singles:
    """Lanes fill a byte from its lowest bit. Reordered, the vectors give the signatures that `np.packbits` would."""
    return np.ascontiguousarray(random_basis(length)[:, np.arange(BITS) ^ 7])


class Sketcher(Projection):
    """Gives each series of a view a signature, in which a bit agrees with chance `1 - acos(r) / pi`."""

    def __init__(self, window: View) -> None:
        super().__init__(window, _in_lane_order(window.settings.window))
        self._signs: Words = np.empty((0, WORDS), np.uint64)
        # Short windows that do not slide are signed directly, and no coordinates are stored.
        direct = not window.settings.slides and window.settings.window <= DEEPEST
        self._whole_basis = _as_band(self._basis) if direct else None

    def signatures(self) -> Words:
        """One row for each series that takes part. Call it once per evaluation."""
        self._signs = np.zeros((len(self._window), WORDS), np.uint64)
        self.update()
        active = self._window.active()
        return self._signs if len(active) == len(self._signs) else self._signs[active]

    def _slider(self, entering: Singles) -> Slider:
        """An update is a scan whose sums are the coordinates, and whose marks are the negative ones."""
        vectors = _as_band(entering)

        def slide(rows: slice, decay: Singles, difference: Singles) -> None:
            _mark_negatives(vectors, Operand(difference, decay, NOTHING), self.coordinates[rows], self._signs[rows])

        return slide

    def _project(self, rows: Ints, standardised: Singles) -> None:
        signs = np.zeros((len(rows), WORDS), np.uint64)
        if self._whole_basis:
            _mark_negatives(self._whole_basis, Operand(standardised, NOTHING, NOTHING), NO_SUMS, signs)
        else:
            self.coordinates[rows] = coordinates = standardised @ self._basis
            signs = np.packbits(coordinates < 0, axis=1, bitorder="little").view(np.uint64)
        self._signs[rows] = signs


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

    def propose(self) -> Proposal:
        signatures, series, current = self._sketcher.sign()
        proposal = self._grid.match(signatures, series, current=current).proposal
        return Proposal(union(lower_first(proposal.keys)), lower_first(proposal.closest)) if self._lagged else proposal
