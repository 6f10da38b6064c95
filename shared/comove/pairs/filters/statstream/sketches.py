"""Sketches of sliding windows, put together from what each basic window gave when it arrived."""

import math

import numpy as np

from comove.base.arrays import Floats, Ints, Singles
from comove.base.errors import require_memory
from comove.base.threads import serial_blas
from comove.kernels.pairs.voting import add_blocks
from comove.kernels.windows.moments import FRESH, LOADING, OFFSET, REFERENCE, SCALE
from comove.pairs.filters.statstream.vectors import StructuredVectors
from comove.windows.products import for_each_band
from comove.windows.view import Continuity
from comove.windows.window import Window

_TILE_VALUES = 1 << 18
# Beyond this, a residual's sketch would be the small difference of two float32 ones.
_LARGEST_LOADING = 100.0


class StructuredSketcher:
    """Multiplies each basic window by the random block once, and keeps the result until it leaves the window.

    An evaluation that ends `offset` steps into a basic window cuts each whole one between two repeats of the
    block. So the pointwise version convolves, which gives both pieces for every offset, and the basic-window
    version is the case in which the offset is always 0. The few steps at the window's ends are multiplied directly.

    A basic window is stored relative to its own level and spread, so it holds no trace of any other.
    """

    def __init__(self, window: Window, vectors: StructuredVectors, convolve: bool = False) -> None:
        self._window = window
        self._vectors = vectors
        self._continuity = Continuity(window)
        self._length = length = len(vectors.block)
        # With windows that hardly overlap, or a block that does not repeat, there is nothing worth keeping.
        self._slots = vectors.window // length if window.settings.slides and 2 * length <= vectors.window else 0
        stride = math.gcd(window.settings.every, length) if self._slots else length
        self.pointwise = convolve or stride < length
        # At lag `l`, step `i` of a basic window meets entry `i - l` of the block.
        self._lags = list(range(stride - length, length, stride))
        self._block_sums = np.array([vectors.block[max(0, -lag) : length - max(0, lag)].sum(0) for lag in self._lags])
        self._spectra = np.fft.rfft(vectors.block, 2 * length, axis=0).conj()
        self._origin = self._next_block = 0
        self._allocate()

    def _allocate(self) -> None:
        shape = len(self._lags), len(self._window), self._slots, self._vectors.block.shape[1]
        require_memory(f"StatStream's stored products for {len(self._window):,} series", 4 * math.prod(shape))
        self._products: Singles = np.empty(shape, np.float32)
        self._levels, self._spreads = np.zeros((2, *shape[1:3]))

    def sketches(self) -> Singles:
        """The standardised windows times the vectors; zeros for a series that sits out. Call it once per evaluation."""
        window, length, size = self._window, self._length, self._vectors.block.shape[1]
        end = window.next_step
        if not self._continuity.advance() or not self._slots:
            self._origin, self._next_block = end, -self._slots
            if len(self._levels) != len(window):
                self._allocate()
        finished, offset = divmod(end - self._origin, length)
        whole = np.arange(finished - min(self._slots, (self._vectors.window - offset) // length), finished)
        arrived, self._next_block = whole[whole >= self._next_block], finished
        out = np.empty((len(window), size), np.float32)
        per_row = (
            len(arrived) * length * (2 * size if self.pointwise else 1)
            + self._vectors.window
            - len(whole) * (length - 1)
            + size
        )
        height = max(1, _TILE_VALUES // per_row)

        def sketch_band(rows: slice) -> None:
            with np.errstate(all="ignore"):  # Series that sit out may hold anything.
                if len(arrived):
                    self._store(rows, arrived)
                self._combine(rows, whole, offset, out[rows])

        for_each_band(sketch_band, len(window), len(window) * (per_row + self._slots * size / 2), height)
        if window.factor is not None:
            with serial_blas():
                self._remove(window.factor, out)
        out[window.status > FRESH] = 0
        return out

    def _remove(self, factor: Floats, out: Singles) -> None:
        """A residual's sketch is the series' less its loading times the factor's."""
        window, vectors = self._window, self._vectors.expanded
        loadings = np.where(window.status <= FRESH, window.moments[:, LOADING], 0).astype(np.float32)
        out -= loadings[:, None] * (np.roll(factor, -window.next_step).astype(np.float32) @ vectors)
        if len(rows := np.flatnonzero(np.abs(loadings) > _LARGEST_LOADING)):
            out[rows] = window.standardised_in_parallel(rows) @ np.roll(vectors, window.next_step, axis=0)

    def _store(self, rows: slice, blocks: Ints) -> None:
        length, slots = self._length, blocks % self._slots
        steps = self._origin + blocks[:, None] * length + np.arange(length)
        values = self._window.ring[rows].take(steps % self._vectors.window, axis=1)
        deviations = values - values[..., :1]
        spreads = np.abs(deviations).max(axis=2, keepdims=True)
        self._levels[rows, slots], self._spreads[rows, slots] = values[..., 0], spreads[..., 0]
        scaled = (deviations / np.where(spreads > 0, spreads, 1)).astype(np.float32)
        if self.pointwise:
            convolved = np.fft.irfft(np.fft.rfft(scaled, 2 * length)[..., None] * self._spectra, axis=2)
            self._products[:, rows, slots] = np.moveaxis(convolved[:, :, self._lags], 2, 0)
        else:
            products = scaled.reshape(-1, length) @ self._vectors.block
            self._products[0][rows, slots] = products.reshape(len(scaled), len(slots), -1)

    def _combine(self, rows: slice, whole: Ints, offset: int, out: Singles) -> None:
        window, vectors = self._window, self._vectors
        moments = window.moments[rows]

        def standardised(values: Floats) -> Singles:
            centred = values - moments[:, REFERENCE, None] - moments[:, OFFSET, None]
            return np.asarray(centred * moments[:, SCALE, None], np.float32)

        head = vectors.window - offset - len(whole) * self._length
        ends = np.concatenate([np.arange(head), np.arange(vectors.window - offset, vectors.window)])
        ring_ends = window.ring[rows].take((window.next_step + ends) % vectors.window, axis=1)
        np.matmul(standardised(ring_ends), vectors.expanded[ends], out=out)
        levels = standardised(self._levels[rows])
        spreads = (self._spreads[rows] * moments[:, SCALE, None]).astype(np.float32)
        slots = whole[::-1] % self._slots
        for repeat, lag in enumerate([offset, offset - self._length] if offset else [0]):
            index = self._lags.index(lag)
            products, sums = self._products[index, rows], self._block_sums[index]
            add_blocks(products, spreads, levels, sums, slots, vectors.control[repeat:], out)
