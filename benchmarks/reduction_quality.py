"""How well a few numbers stand for a window: Fourier and db2 coefficients against random sketches."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.reduction_data import LENGTH, STRIDE, Windows
from comove.base.arrays import Floats
from comove.pairs.filters.bases import db2_basis, fourier_basis
from comove.pairs.filters.statstream.vectors import StructuredVectors

DRAWS = 5
# A sketch's distance errs either way, so it needs a margin. That of an orthonormal basis is never too large.
SKETCH_MARGIN = 1.25


class Reduction(NamedTuple):
    """Results are averaged over `bases`. A pair is a candidate within `margin` times the threshold's distance."""

    bases: list[Floats]
    margin: float = 1.0


class Filtering(NamedTuple):
    pruning: float
    recall: float
    precision: float


def sketch(size: int) -> Reduction:
    vectors = StructuredVectors.draw(LENGTH, STRIDE, DRAWS * size).expanded.astype(np.float64) / np.sqrt(size)
    return Reduction(np.split(vectors, DRAWS, axis=1), SKETCH_MARGIN)


def reductions() -> dict[str, Reduction]:
    return {
        "DFT": Reduction([fourier_basis(LENGTH, 2 * 14)]),
        "db2": Reduction([db2_basis(LENGTH, 16)]),
        "sketch": sketch(64),
    }


def distances(windows: Windows, points: Floats, either_sign: bool = False) -> Floats:
    """Between the compared rows of `points`; or, if that is less, between one and the other's opposite."""
    products = points @ points.T
    lengths = np.diag(products)
    squares = lengths[:, None] + lengths - 2 * (np.abs(products) if either_sign else products)
    return np.asarray(np.sqrt(np.maximum(0, squares[windows.compared])))


def distance_ratios(windows: Windows, reduction: Reduction) -> Floats:
    """Each pair's reduced distance over its true one."""
    true = distances(windows, windows.units)
    return np.concatenate([distances(windows, windows.units @ basis) / true for basis in reduction.bases])


def distance_error(windows: Windows, reduction: Reduction) -> float:
    return float(np.abs(distance_ratios(windows, reduction) - 1).mean())


def true_pairs(windows: Windows, threshold: float) -> int:
    return int(np.sum(np.abs(windows.units @ windows.units.T)[windows.compared] >= threshold))


def filtering(windows: Windows, reduction: Reduction, thresholds: Iterable[float]) -> Iterator[Filtering]:
    true = distances(windows, windows.units, either_sign=True)
    reduced = np.array([distances(windows, windows.units @ basis, either_sign=True) for basis in reduction.bases])
    for threshold in thresholds:
        reach = np.sqrt(2 * (1 - threshold))
        wanted, candidates = true <= reach, reduced <= reduction.margin * reach
        found = np.count_nonzero(candidates & wanted)
        if not found:
            yield Filtering(1 - candidates.mean(), 0.0 if wanted.any() else np.nan, np.nan)
        else:
            yield Filtering(1 - candidates.mean(), found / wanted.sum() / len(reduced), found / candidates.sum())
