"""The Engle-Granger test: regress one series on another, then test the spread for a unit root.

The Dickey-Fuller regression explains each change of the spread by its level and by the changes before. Its
columns are shifts of one array, so their products cost a pass per lag, and one Cholesky factor holds the fit
at every number of lags.
"""

import math

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.kernels.jit import kernel
from comove.kernels.ragged.overlaps import gather_shared
from comove.kernels.search.correlate import standardise
from comove.kernels.vectors import dot

# Columns of the results.
CORRELATION, STATISTIC, LAGS, PERSISTENCE, SLOPE, INTERCEPT, OVERLAP, COLUMNS = range(8)

# A regression that leaves less than this share of the variance has left only rounding. statsmodels agrees.
LEAST_UNEXPLAINED = 100 * math.sqrt(np.finfo(np.float64).eps)
_LEAST_PIVOT = 1e-11


@kernel
def _place(back: int, apart: int, last: int) -> tuple[int, int]:
    """Where the product of the changes `back` and `back + apart` steps ago belongs."""
    return (back + apart, back) if back else (last, apart if apart else last)


@kernel
def _products(spread: Floats, changes: Floats, lags: int, products: Floats) -> None:
    """The lower triangle, in the order: the level, the changes 1 to `lags` steps back, the change itself."""
    count, last = len(changes), lags + 1
    level = spread[lags:count]
    products[0, 0] = dot(level, level)
    for apart in range(lags + 1):
        products[apart if apart else last, 0] = dot(level, changes[lags - apart : count - apart])
        # Columns equally far apart share their middle terms. The ends are only ever added, so a spike
        # outside a column leaves no rounding error in it.
        total = dot(changes[lags : count - lags], changes[lags - apart : count - lags - apart])
        for back in range(lags - apart + 1):
            if back:
                total += changes[lags - back] * changes[lags - back - apart]
            products[_place(back, apart, last)] = total
        total = 0.0
        for back in range(lags - 1, -1, -1):
            total += changes[count - 1 - back] * changes[count - 1 - back - apart]
            if back + apart <= lags:
                products[_place(back, apart, last)] += total


@kernel
def _factor(matrix: Floats, size: int) -> bool:
    """Cholesky, in place. False if a column is a combination of those before it."""
    for row in range(size):
        for column in range(row + 1):
            left = matrix[row, column]
            for earlier in range(column):
                left -= matrix[row, earlier] * matrix[column, earlier]
            if column < row:
                matrix[row, column] = left / matrix[column, column]
            elif left > _LEAST_PIVOT * matrix[row, row]:
                matrix[row, row] = math.sqrt(left)
            else:
                return False
    return True


@kernel
def _best_lags(factor: Floats, most: int, rows: int, penalty: float) -> int:
    unexplained, best, least = 0.0, most, np.inf
    for lags in range(most, -1, -1):
        unexplained += factor[most + 1, lags + 1] ** 2
        criterion = rows * math.log(unexplained) + penalty * lags
        if criterion <= least:
            best, least = lags, criterion
    return best


@kernel
def _level_statistic(factor: Floats, lags: int, rows: int) -> float:
    """The level's coefficient over its standard error. Both follow from the inverse factor's first column."""
    inverse = np.empty(lags + 1)
    coefficient = variance = 0.0
    for row in range(lags + 1):
        left = 0.0 if row else 1.0
        for earlier in range(row):
            left -= factor[row, earlier] * inverse[earlier]
        inverse[row] = left / factor[row, row]
        coefficient += inverse[row] * factor[lags + 1, row]
        variance += inverse[row] ** 2
    return float(coefficient / factor[lags + 1, lags + 1] * math.sqrt((rows - lags - 1) / variance))


@kernel
def regress_pairs(unit: Floats, a: Ints, b: Ints, most_lags: int, penalty: float, results: Floats) -> None:
    """Regress each row `a` of `unit` on row `b`. Rows have mean 0 and length 1.

    With a `penalty` per lag, the lags are chosen up to `most_lags`. A degenerate pair gets only a correlation.
    """
    count = unit.shape[1] - 1
    spread, changes, factor = np.empty(count + 1), np.empty(count), np.empty((most_lags + 2, most_lags + 2))
    for pair in range(len(a)):
        explained, hedge = unit[a[pair]], unit[b[pair]]
        results[pair, CORRELATION] = r = max(-1.0, min(1.0, dot(explained, hedge)))
        results[pair, STATISTIC], results[pair, LAGS], results[pair, PERSISTENCE] = np.nan, 0, np.nan
        if 1 - r * r <= LEAST_UNEXPLAINED:
            continue
        for step in range(count + 1):
            spread[step] = explained[step] - r * hedge[step]
        for step in range(count):
            changes[step] = spread[step + 1] - spread[step]
        _products(spread, changes, most_lags, factor)
        if not _factor(factor, most_lags + 2):
            continue
        lags = _best_lags(factor, most_lags, count - most_lags, penalty) if penalty else most_lags
        if lags < most_lags:
            # Fewer lags leave more rows to fit.
            _products(spread, changes, lags, factor)
            if not _factor(factor, lags + 2):
                continue
        results[pair, STATISTIC], results[pair, LAGS] = _level_statistic(factor, lags, count - lags), lags
        before = spread[:count]
        results[pair, PERSISTENCE] = 1 + dot(before, changes) / dot(before, before)


@kernel
def _mean_and_scale(values: Floats, unit: Floats) -> tuple[float, float]:
    farthest = 0
    for step in range(len(unit)):
        farthest = step if abs(unit[step] - unit[0]) > abs(unit[farthest] - unit[0]) else farthest
    scale = (unit[farthest] - unit[0]) / (values[farthest] - values[0])
    return values[0] - unit[0] / scale, scale


@kernel
def regress_shared(rows: Floats, a: Ints, b: Ints, most_lags: Ints, penalties: Floats, results: Floats) -> None:
    """`regress_pairs` for raw `rows` with holes, over the steps that each pair shares. It also gives the line.

    `most_lags` and `penalties` go by the number of those steps. A pair is passed over where `most_lags` is negative.
    """
    shared, first, second = np.empty((2, rows.shape[1])), np.zeros(1, np.int64), np.ones(1, np.int64)
    for pair in range(len(a)):
        count = gather_shared(rows[a[pair]], rows[b[pair]], shared)
        for column in range(COLUMNS):
            results[pair, column] = count if column == OVERLAP else 0 if column == LAGS else np.nan
        if most_lags[count] < 0:
            continue
        units, varying = standardise(shared[:, :count].copy())
        if varying[0] and varying[1]:
            regress_pairs(units, first, second, most_lags[count], penalties[count], results[pair : pair + 1])
            a_mean, a_scale = _mean_and_scale(shared[0], units[0])
            b_mean, b_scale = _mean_and_scale(shared[1], units[1])
            results[pair, SLOPE] = results[pair, CORRELATION] * b_scale / a_scale
            results[pair, INTERCEPT] = a_mean - results[pair, SLOPE] * b_mean


@kernel
def normal_tail(scores: Floats) -> Floats:
    """The chance that a standard normal lies below each score."""
    chances = np.empty(len(scores))
    for index in range(len(scores)):
        chances[index] = math.erfc(-scores[index] / math.sqrt(2)) / 2
    return chances
