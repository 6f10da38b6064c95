"""Outliers by brute force."""

import numpy as np

from tests import oracles


def distances(window, sign="positive"):
    """Between every two series; infinite from a series to itself and to one that sits out."""
    squares = 2 * len(window) * (1 - oracles.strength(oracles.correlations(window), sign))
    np.fill_diagonal(squares, np.nan)
    return np.where(np.isnan(squares), np.inf, np.sqrt(squares.clip(0)))


def assert_true(found, window, top, neighbors=1, sign="positive"):
    """Ties may go either way. Distances are compared squared, since a root magnifies rounding near 0."""
    matrix = distances(window, sign)
    scores = np.partition(matrix, neighbors - 1, axis=1)[:, neighbors - 1]
    farthest = np.sort(scores[np.isfinite(scores)])[::-1][:top]
    assert len(set(found.series)) == len(found.series) == len(farthest)
    for expected in (farthest, scores[found.series], matrix[found.series, found.neighbor]):
        np.testing.assert_allclose(found.distance**2, expected**2, atol=1e-9 * len(window))
