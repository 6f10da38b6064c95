"""Seeded data."""

import numpy as np


def grouped(random, steps, series, groups=5, walk=False):
    """Series that follow one of a few factors, with or against it, some closely and some loosely."""
    factors = random.standard_normal((steps, groups))[:, random.integers(groups, size=series)]
    values = factors * random.choice([-1, 1], series) + random.uniform(0.1, 0.9, series) * random.standard_normal(
        (steps, series)
    )
    return values.cumsum(axis=0) if walk else values


def roughened(random, values, wild_scales=True):
    """With offsets, wild scales, spikes, jumps, holes, flat stretches and infinities."""
    steps, series = values.shape
    values = values + random.choice([0, 100, 1e9], series)
    for _ in range(series // 2 + 2):
        column, start = random.integers(series), random.integers(steps)
        span = slice(start, start + random.integers(1, steps // 3))
        kind = random.integers(6)
        if kind == 0:
            values[span, column] = np.nan
        elif kind == 1:
            values[span, column] = 0.3
        elif kind == 2:
            values[start, column] = random.choice([1e13, -1e6, 1e3, np.inf, 0])
        elif kind == 3:
            values[:start, column] += 1e7
        elif kind == 4:
            values[start:, column] *= 1e-3
        else:
            values[random.random(steps) < 0.1, column] = np.nan
    return values * random.choice([1, 1, 1e90, 1e-90], series) if wild_scales else values


def with_market(random, values, size):
    """With one more factor, which all the series follow."""
    return values + size * random.standard_normal((len(values), 1)) * random.uniform(0.7, 1.3, values.shape[1])


def coming_and_going(random, values):
    """A third of the series have a long hole."""
    values, (steps, series) = values.copy(), values.shape
    for column in random.permutation(series)[: series // 3]:
        values[random.integers(steps) :, column][: steps // 8] = np.nan
    return values


def in_blocks(random, values, longest=50):
    start = 0
    while start < len(values):
        size = random.integers(longest)
        yield values[start : start + size]
        start += size


def delayed(random, values, max_lag):
    """Each series moved later by up to `max_lag` steps, wrapping round."""
    return np.column_stack([np.roll(series, random.integers(max_lag + 1)) for series in values.T])
