"""Correlations of one query with many rows, and the choice of the best."""

import math
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Floats, Ints, Singles
from comove.kernels.bits import prefetch
from comove.kernels.jit import inner_kernel, kernel, loop_kernel, vector_kernel
from comove.kernels.vectors import dot
from comove.kernels.windows.moments import centred

CORRELATED, OPPOSED, STRONGEST, UNCORRELATED = range(4)

_SAFE_SQUARES = 1e-280, 1e280
# Shortlisted rows lie far apart, so each is asked for this many rows before its turn.
_AHEAD = 2
# Their sums stay in the first-level cache.
_COLUMNS = 512
# Far more than float32 moves the sum of a standardised row, or that of its squares.
_MOST_ROUNDING = 1e-4


class Best(NamedTuple):
    """For each query, the best rows so far and their r, best first. An empty place has row -1."""

    rows: Ints
    correlation: Floats


@inner_kernel
def _merit(r: float, order: int) -> float:
    if order == CORRELATED:
        return r
    if order == OPPOSED:
        return -r
    return abs(r) if order == STRONGEST else -abs(r)


@inner_kernel
def _within_one(r: float) -> float:
    return math.copysign(1.0, r) if abs(r) > 1 else r


@inner_kernel
def _is_unsafe(squares: float) -> bool:
    return squares < _SAFE_SQUARES[0] or squares > _SAFE_SQUARES[1]


@inner_kernel
def _first_kept(query: Floats) -> int:
    for step in range(len(query)):
        if not math.isnan(query[step]):
            return step
    return 0


@inner_kernel
def _unit_scale(values: Array, query: Floats, reference: float) -> float:
    largest = 0.0
    for step in range(len(query)):
        if not math.isnan(query[step]):
            largest = max(largest, abs(values[step] - reference))
    return 1 / largest


@vector_kernel
def _sums(values: Array, query: Floats, reference: float, scale: float) -> tuple[float, float, float]:
    product = total = squares = 0.0
    for step in range(len(query)):
        weight = query[step]
        value = centred(values[step], reference, 0.0, scale)
        value = value if weight == weight else 0.0
        weight = weight if weight == weight else 0.0
        product += value * weight
        total += value
        squares += value * value
    return product, total, squares


@kernel
def standardise(queries: Floats) -> tuple[Floats, Ints]:
    """Mean 0 and length 1 over the steps that are not NaN, and how many those are: 0 for a constant query."""
    units, kept = np.empty(queries.shape), np.zeros(len(queries), np.int64)
    for index, query in enumerate(queries):
        reference = query[_first_kept(query)]
        scale = _unit_scale(query, query, reference)
        _, total, squares = _sums(query, query, reference, scale)
        for value in query:
            kept[index] += not math.isnan(value)
        spread = math.sqrt(squares - total * total / kept[index])
        for step in range(len(query)):
            units[index, step] = ((query[step] - reference) * scale - total / kept[index]) / spread
        kept[index] *= spread > 0
    return units, kept


@inner_kernel
def _correlation(values: Array, unit: Floats, kept: int) -> float:
    """r over the steps that a standardised query keeps; NaN if `values` has a hole there, or is constant.

    Measured from one of the values, the variance loses at most a factor `kept` of its precision.
    """
    reference = np.float64(values[_first_kept(unit)])
    product, total, squares = _sums(values, unit, reference, 1.0)
    if _is_unsafe(squares):
        product, total, squares = _sums(values, unit, reference, _unit_scale(values, unit, reference))
    return product / math.sqrt(squares - total * total / kept)


@inner_kernel
def _row_correlation(row: Array, standardised: bool, unit: Floats, kept: int) -> float:
    return _within_one(dot(row, unit) if standardised and kept == len(unit) else _correlation(row, unit, kept))


@loop_kernel
def correlate(rows: Array, standardised: bool, unit: Floats, kept: int, out: Floats) -> None:
    for index in range(len(rows)):
        out[index] = _row_correlation(rows[index], standardised, unit, kept)


@kernel
def correlate_columns(values: Floats, unit: Floats, kept: int, out: Floats, start: int, stop: int) -> None:
    """`correlate` for columns `start:stop` of steps x series. One that it would have to rescale gets infinity."""
    references, sums = values[_first_kept(unit)], np.empty((3, _COLUMNS))
    product, total, squares = sums[0], sums[1], sums[2]
    for first in range(start, stop, _COLUMNS):
        left, width = np.uint64(first), np.uint64(min(_COLUMNS, stop - first))
        for column in range(width):
            product[column] = total[column] = squares[column] = 0.0
        for step in range(len(unit)):
            weight = unit[step]
            if math.isnan(weight):
                continue
            for column in range(width):
                value = values[step, left + column] - references[left + column]
                product[column] += value * weight
                total[column] += value
                squares[column] += value * value
        for column in range(width):
            r = _within_one(product[column] / math.sqrt(squares[column] - total[column] ** 2 / kept))
            out[left + column] = np.inf if _is_unsafe(squares[column]) else r


@inner_kernel
def _offer(best: Best, query: int, row: int, r: float, order: int) -> None:
    rows, correlation = best.rows, best.correlation
    place = rows.shape[1]
    while place and (rows[query, place - 1] < 0 or _merit(correlation[query, place - 1], order) < _merit(r, order)):
        if place < rows.shape[1]:
            rows[query, place], correlation[query, place] = rows[query, place - 1], correlation[query, place - 1]
        place -= 1
    if place < rows.shape[1]:
        rows[query, place], correlation[query, place] = row, r


@loop_kernel
def rerank(rows: Singles, units: Floats, kept: Ints, shortlists: Ints, sign: int, order: int, best: Best) -> None:
    """Offer each shortlisted row whose r has `sign`, or every one if that is 0."""
    last = shortlists.shape[1] - 1
    for query in range(len(units)):
        for place, row in enumerate(shortlists[query]):
            ahead = shortlists[query, min(place + _AHEAD, last)] * rows.shape[1]
            for offset in range(0, min(rows.shape[1], 256), 16):
                prefetch(rows, ahead + offset)
            r = _row_correlation(rows[row], True, units[query], kept[query]) if row >= 0 else np.nan
            if not math.isnan(r) and (sign == 0 or (r >= 0) == (sign > 0)):
                _offer(best, query, row, r, order)


@loop_kernel
def keep_highest(scores: Singles, first_row: int, best: Best) -> None:
    for query in range(len(scores)):
        floor = -np.inf
        for column in range(scores.shape[1]):
            if scores[query, column] > floor:
                _offer(best, query, first_row + column, np.float64(scores[query, column]), CORRELATED)
                floor = best.correlation[query, -1] if best.rows[query, -1] >= 0 else -np.inf


@vector_kernel
def project(units: Floats, directions: Singles) -> Singles:
    """For so small a product, BLAS would spend longer waking its threads."""
    coordinates = np.empty((len(units), len(directions)), np.float32)
    for query in range(len(units)):
        unit = units[query].astype(np.float32)
        for index in range(len(directions)):
            total = np.float32(0)
            for step in range(len(unit)):
                total += directions[index, step] * unit[step]
            coordinates[query, index] = total
    return coordinates


@vector_kernel
def are_standardised(stored: Singles, rows: Ints) -> bool:
    for row in rows:
        total = squares = 0.0
        for step in range(stored.shape[1]):
            total += stored[row, step]
            squares += np.float64(stored[row, step]) ** 2
        if not abs(total) + abs(squares - 1) < _MOST_ROUNDING:
            return False
    return True
