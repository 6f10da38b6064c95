"""The quantised part of an index, and the only module that uses FAISS.

It is saved as plain arrays and put together again here, because FAISS's own reader trusts its input.
"""

import importlib
import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from comove.base.arrays import Array, Ints, Singles
from comove.base.errors import InputError
from comove.base.threads import run_ranges, run_tasks, serial_blas, thread_count
from comove.search.subspace import Subspace, sampled

CODE_BITS = 4
CODEWORDS = 1 << CODE_BITS
_SAMPLES_PER_CELL = 48
_SAMPLES_PER_CODEBOOK = 16_000
_ROUNDS = 10
_TILE_ROWS = 512
BYTES_WORTH_A_THREAD = 1 << 21


@cache
def _faiss() -> Any:
    try:
        return importlib.import_module("faiss")
    except ImportError as error:
        raise InputError("an index of this many series needs FAISS: pip install 'comove[index]'") from error


class Codebooks(NamedTuple):
    """A row is its nearest of `centres`, plus one of the `codewords` for each two coordinates."""

    centres: Singles
    codewords: Singles

    @staticmethod
    def cells_for(series: int, width: int) -> int:
        """Cells rule out little among many coordinates, and cost more there."""
        return int(2 * math.sqrt(series) * min(1, 64 / width))

    @classmethod
    def trained(cls, rows: Singles, subspace: Subspace) -> "Codebooks":
        cells = cls.cells_for(len(rows), subspace.basis.shape[1])
        sample = subspace.of_rows(sampled(rows, _SAMPLES_PER_CELL * cells))
        centres = sampled(sample, cells)
        # NumPy's BLAS finds the nearest centres several times as fast as the one that FAISS ships with.
        for _ in range(_ROUNDS):
            with serial_blas():
                nearest = np.concatenate(
                    run_ranges(lambda start, stop: _nearest(sample[start:stop], centres), len(sample), sample.size)
                )
            sizes = np.bincount(nearest, minlength=cells)
            sums = np.column_stack([np.bincount(nearest, column, cells) for column in sample.T])
            centres[sizes > 0] = sums[sizes > 0] / sizes[sizes > 0, None]
        width = sample.shape[1]
        coder = _faiss().ProductQuantizer(width, width // 2, CODE_BITS)
        coder.cp.niter = _ROUNDS
        coder.train(sampled(sample - centres[nearest], _SAMPLES_PER_CODEBOOK))
        return cls(centres, _faiss().vector_to_array(coder.centroids).reshape(width // 2, CODEWORDS, 2))

    def encode(self, rows: Singles, subspace: Subspace) -> tuple[Array, Array]:
        """Each row's cell and code."""
        width = self.centres.shape[1]
        coder = _faiss().ProductQuantizer(width, width // 2, CODE_BITS)
        _faiss().copy_array_to_vector(self.codewords.ravel(), coder.centroids)
        cells, codes = np.empty(len(rows), np.int32), np.empty((len(rows), coder.code_size), np.uint8)

        def encode_tile(start: int) -> None:
            tile = slice(start, start + 16 * _TILE_ROWS)
            coordinates = subspace.of_rows(rows[tile])
            cells[tile] = _nearest(coordinates, self.centres)
            with _Serial():
                codes[tile] = coder.compute_codes(coordinates - self.centres[cells[tile]])

        with serial_blas():
            run_tasks(encode_tile, range(0, len(rows), 16 * _TILE_ROWS), rows.size)
        return cells, codes


def _nearest(points: Singles, centres: Singles) -> Ints:
    weights = np.vstack([centres.T, -0.5 * np.einsum("ij,ij->i", centres, centres)])
    points = np.pad(points, ((0, 0), (0, 1)), constant_values=1)
    return np.concatenate(
        [(points[start : start + _TILE_ROWS] @ weights).argmax(axis=1) for start in range(0, len(points), _TILE_ROWS)]
    )


class _Serial:
    """Keeps FAISS on the calling thread. OpenMP's setting belongs to that thread alone."""

    def __enter__(self) -> None:
        self._threads = _faiss().omp_get_max_threads()
        _faiss().omp_set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        _faiss().omp_set_num_threads(self._threads)


class Scorer:
    """Scores an unquantised query against the codes of the cells nearest to it."""

    def __init__(self, codebooks: Codebooks, cells: Array, codes: Array) -> None:
        faiss = _faiss()
        count, width = codebooks.centres.shape
        sizes = np.bincount(cells, minlength=count)
        # Distance errs least for close neighbours, but needs a table for each cell. Where the cells say little,
        # most of them are visited, and the inner product's one table is far cheaper.
        explained = sizes @ np.square(codebooks.centres).sum(axis=1) / len(cells)
        metric = faiss.METRIC_L2 if explained > 0.5 else faiss.METRIC_INNER_PRODUCT
        self._centres = faiss.IndexFlat(width, metric)
        self._centres.add(codebooks.centres)
        plain = faiss.IndexIVFPQ(self._centres, width, count, width // 2, CODE_BITS, metric)
        faiss.copy_array_to_vector(codebooks.codewords.ravel(), plain.pq.centroids)
        plain.is_trained, plain.ntotal = True, len(cells)
        for cell, rows in enumerate(np.split(np.argsort(cells, kind="stable"), sizes.cumsum()[:-1])):
            members = codes[rows]
            plain.invlists.add_entries(cell, len(rows), faiss.swig_ptr(rows), faiss.swig_ptr(members))
        self._index = faiss.IndexIVFPQFastScan(plain)
        self._index.orig_invlists = None
        self._index.precompute_table()
        self._bytes_per_cell = codes.nbytes // count
        # Asked for more cells than there are, FAISS gives wrong answers to a batch.
        self._parameters = cache(lambda probes: faiss.SearchParametersIVF(nprobe=min(probes, count)))

    def cells_in_order(self, coordinates: Singles) -> Ints:
        """For each query, every cell, in the order of probing."""
        return np.asarray(self._centres.search(coordinates, self._centres.ntotal)[1])

    def shortlists(self, coordinates: Singles, probes: int, size: int) -> Ints:
        """For each query, the rows that score best, best first, and then -1 if there are too few."""
        pointer, shape = _faiss().swig_ptr, (len(coordinates), size)
        scores, rows = np.empty(shape, np.float32), np.empty(shape, np.int64)
        with _Serial():
            self._index.search_c(
                shape[0], pointer(coordinates), size, pointer(scores), pointer(rows), self._parameters(probes)
            )
        return rows

    def shortlist_in_parallel(self, coordinates: Singles, probes: int, size: int) -> Ints:
        """`shortlists` for one query. Where that visits much of the index, the threads share its cells."""
        pointer, probes = _faiss().swig_ptr, min(probes, self._centres.ntotal)
        visited = probes * self._bytes_per_cell
        if (parts := min(thread_count(), probes, visited // BYTES_WORTH_A_THREAD)) < 2:
            return self.shortlists(coordinates, probes, size)
        with _Serial():
            [nearness], [cells] = self._centres.search(coordinates, probes)
        scores, rows = np.empty((parts, size), np.float32), np.empty((parts, size), np.int64)

        def visit(part: int) -> None:
            arrays = cells[part::parts].copy(), nearness[part::parts].copy(), scores[part], rows[part]
            with _Serial():
                self._index.search_preassigned_c(
                    1, pointer(coordinates), size, *map(pointer, arrays), False, self._parameters(len(arrays[0]))
                )

        run_tasks(visit, range(parts), visited)
        faults = scores if self._index.metric_type == _faiss().METRIC_L2 else -scores
        return rows.ravel()[None, np.argsort(faults, axis=None)[:size]]
