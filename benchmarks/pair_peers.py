"""What one would write instead of comove. Each peer keeps its own window, and returns sorted `a`, `b` and r.

The tiled peers work on bands of rows. Given only some of the bands, they do all of their upkeep and that share of
the search, and `seconds` scales the search up.
"""

import ctypes
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from benchmarks import peer_kernels as kernels
from benchmarks.peer_kernels import MARGIN, SCALE, UNIT
from comove.base.arrays import Floats, Ints, Singles
from comove.base.threads import run_ranges, run_tasks, serial_blas

BAND = 256
Found = tuple[Ints, Ints, Floats]
Part = tuple[Ints, Floats]

_sgemm = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 13)(
    get_cython_function_address("scipy.linalg.cython_blas", "sgemm")
)


class Peer:
    """`first` is the first window, and `update` takes the steps up to the next."""

    def __init__(self, first: Floats, threshold: float, tops: Sequence[int]) -> None:
        self.threshold, self.tops = threshold, tops
        self.ring = np.ascontiguousarray(first.T)
        self.position = 0
        self.seconds = 0.0
        series = len(self.ring)
        self.share = sum((series - top) * min(BAND, series - top) for top in tops) / sum(
            (series - top) * min(BAND, series - top) for top in range(0, series, BAND)
        )

    def update(self, block: Floats) -> Found:
        start = time.perf_counter()
        self.keep_up(block)
        self.position = (self.position + len(block)) % self.ring.shape[1]
        middle = time.perf_counter()
        found = self.search()
        self.seconds = middle - start + (time.perf_counter() - middle) / self.share
        return found

    def held(self) -> int:
        return sum(array.nbytes for array in vars(self).values() if isinstance(array, np.ndarray))

    def skip(self, block: Floats) -> None:
        Peer.keep_up(self, block)
        self.position = (self.position + len(block)) % self.ring.shape[1]

    def each_range(self, kernel: Callable[..., None], *arguments: Any, depth: int) -> None:
        run_ranges(lambda start, stop: kernel(*arguments, start, stop), len(self.ring), 4 * len(self.ring) * depth)

    def keep_up(self, block: Floats) -> None:
        self.each_range(kernels.write_ring, block, self.position, self.ring, depth=2 * len(block))

    def search(self) -> Found:
        raise NotImplementedError


class Corrcoef(Peer):
    def search(self) -> Found:
        with np.errstate(all="ignore"):
            matrix = np.corrcoef(self.ring)
        a, b = np.divmod(np.flatnonzero((matrix >= self.threshold) | (matrix <= -self.threshold)), len(matrix))
        a, b = a[a < b], b[a < b]
        return a, b, matrix[a, b]


class Tiled(Peer):
    """The float32 product of the standardised windows. Its r are reported as they are, except near the threshold."""

    width = 512

    def __init__(self, first: Floats, threshold: float, tops: Sequence[int]) -> None:
        super().__init__(first, threshold, tops)
        self.state, self.unit = np.zeros((len(self.ring), 3)), np.empty(self.ring.shape, np.float32)
        self.levels = np.full(len(self.ring), threshold - MARGIN, np.float32)
        self.scales = np.ones(len(self.ring), np.float32)
        self._buffers = threading.local()
        self.standardise()

    def standardise(self) -> None:
        self.each_range(kernels.standardise, self.ring, self.state, self.unit, depth=self.ring.shape[1])

    def keep_up(self, block: Floats) -> None:
        super().keep_up(block)
        self.standardise()

    def search(self) -> Found:
        with serial_blas():
            parts = run_tasks(self.search_band, self.tops, work=len(self.ring) ** 2)
        ends = np.cumsum([0] + [kernels.count_reaching(r, self.threshold) for _, r in parts])
        found = np.empty(ends[-1], np.int64), np.empty(ends[-1], np.int64), np.empty(ends[-1])

        def select(part: int) -> None:
            kernels.select(*parts[part], self.threshold, *(array[ends[part] : ends[part + 1]] for array in found))

        run_tasks(select, range(len(parts)), work=10 * ends[-1])
        return found

    def search_band(self, top: int) -> Part:
        if not hasattr(self._buffers, "keys"):
            self._buffers.keys = np.empty(BAND * len(self.ring), np.int64)
            self._buffers.values = np.empty(BAND * len(self.ring), np.float32)
            self._buffers.tile = np.empty(BAND * self.width, np.float32)
        keys, values, used, levels = self._buffers.keys, self._buffers.values, 0, self.levels[top : top + BAND]
        for left in range(top, len(self.ring), self.width):
            tile = self.tile(top, left)
            used = kernels.collect(tile, levels, self.scales[left:], top, left, keys, values, used)
        part = np.empty(used, np.int64), np.empty(used)
        kernels.by_row(keys[:used], values[:used], top, np.zeros(BAND + 1, np.int64), *part)
        self.make_exact(top, *part)
        return part

    def tile(self, top: int, left: int) -> Singles:
        rows, columns = self.unit[top : top + BAND], self.unit[left : left + self.width]
        out = self._buffers.tile[: len(rows) * len(columns)].reshape(len(rows), len(columns))
        return np.matmul(rows, columns.T, out=out)

    def make_exact(self, top: int, keys: Ints, r: Floats) -> None:
        kernels.settle(self.ring, self.state, self.threshold, keys, r)


class Incremental(Tiled):
    """Keeps every float32 sum, and adds the entering and subtracts the leaving steps in one GEMM per tile.

    Float32 sums drift by more than 1e-6, so the pairs that they find are tracked in float64. They are never
    refreshed, as in a long run they would have to be.
    """

    def __init__(self, first: Floats, threshold: float, tops: Sequence[int], every: int) -> None:
        super().__init__(first, threshold, tops)
        series = len(self.ring)
        self.change = np.empty((series, 2 * every))
        self.known = {top: (np.empty(0, np.int64), np.empty(0)) for top in tops}
        memory = np.empty(sum(BAND * (series - top) for top in tops), np.float32)
        self.sums: dict[tuple[int, int], Singles] = {}
        for top in tops:
            for left in range(top, series, self.width):
                shape = min(BAND, series - top), min(self.width, series - left)
                tile, memory = np.split(memory, [shape[0] * shape[1]])
                self.sums[top, left] = tile.reshape(shape)
        for (top, left), tile in self.sums.items():
            np.matmul(self.unit[top : top + BAND], self.unit[left : left + self.width].T, out=tile)
        del self.unit

    def held(self) -> int:
        return super().held() + int(sum(tile.nbytes for tile in self.sums.values()) / self.share)

    def keep_up(self, block: Floats) -> None:
        self.each_range(kernels.slide, block, self.position, self.ring, self.state, self.change, depth=3 * len(block))
        self.rows = self.change.astype(np.float32)
        if len(block) == 1:
            self.columns = np.ascontiguousarray(self.rows.T)
        else:
            self.columns = self.rows * np.repeat(np.array([1, -1], np.float32), len(block))
        self.scales = (self.state[:, SCALE] / self.state[:, UNIT]).astype(np.float32)
        self.levels = np.float32(self.threshold - MARGIN) / np.maximum(self.scales, np.float32(1e-30))
        self._addresses = self.rows.ctypes.data, self.columns.ctypes.data

    def tile(self, top: int, left: int) -> Singles:
        sums, depth = self.sums[top, left], self.rows.shape[1]
        if depth == 2:
            kernels.add_one_step(sums, self.rows[top:], self.columns[0, left:], self.columns[1, left:])
            return sums
        height, width, deep, one = (
            ctypes.byref(value) for value in (*map(ctypes.c_int, (*sums.shape, depth)), ctypes.c_float(1))
        )
        rows, columns = self._addresses[0] + 4 * top * depth, self._addresses[1] + 4 * left * depth
        _sgemm(b"T", b"N", width, height, deep, one, columns, deep, rows, deep, one, sums.ctypes.data, width)
        return sums

    def make_exact(self, top: int, keys: Ints, r: Floats) -> None:
        sums = np.empty(len(keys))
        kernels.follow(self.ring, self.state, self.change, *self.known[top], keys, sums, r)
        self.known[top] = keys, sums


def some_bands(series: int, share: float) -> list[int]:
    """About `share` of the bands and at least four, long and short ones in equal numbers so that threads even out."""
    tops = np.arange(0, series, BAND)
    count = max(2, round(share * len(tops) / 2))
    if 4 * count > len(tops):
        return list(tops.tolist())
    early = (2 * np.arange(count) + 1) * len(tops) // (4 * count)
    return list(tops[np.concatenate([early, len(tops) - 1 - early[::-1]])].tolist())
