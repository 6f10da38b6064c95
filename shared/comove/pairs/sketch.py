"""The `sketch` filter: the signs of random projections, matched in the sign grid."""

from functools import lru_cache

import numpy as np

from comove.arrays import Singles, Words
from comove.errors import require_memory
from comove.kernels.sign_grid import BITS, WORDS
from comove.pairs.keys import Proposal
from comove.pairs.projection import Projection
from comove.pairs.settings import PairSettings
from comove.pairs.sign_grid import SignGrid
from comove.pairs.window import Window


@lru_cache(maxsize=4)
def random_basis(length: int) -> Singles:
    """Gaussian vectors: with +-1 entries, the chance that two signs agree would not hold for sparse data."""
    require_memory(f"sketching a window of {length:,} steps", 12 * length * BITS)
    # NumPy keeps only this generator's stream the same between releases, and replicas must agree.
    basis = np.random.RandomState(20_050_821).standard_normal((length, BITS))
    basis -= basis.mean(axis=0)
    return basis.astype(np.float32)


class Sketcher:
    """Gives each series of a window a signature, in which a bit agrees with chance `1 - acos(r) / pi`."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._projection = Projection(window, random_basis(window.settings.window))

    def signatures(self) -> Words:
        """One row for each series that takes part. Call it once per evaluation."""
        packed = np.empty((len(self._window), WORDS), np.uint64)

        def pack(rows: slice) -> None:
            signs = np.packbits(self._projection.coordinates[rows].reshape(-1) < 0)
            packed[rows] = signs.view(np.uint64).reshape(-1, WORDS)

        self._projection.update(then=pack)
        active = self._window.active()
        return packed if len(active) == len(packed) else packed[active]


class SketchScan:
    def __init__(self, settings: PairSettings, window: Window) -> None:
        self._window = window
        self._sketcher = Sketcher(window)
        self._grid = SignGrid(settings)

    def propose(self) -> Proposal:
        return self._grid.match(self._sketcher.signatures(), self._window.active()).proposal
