"""The search, one series and one shift at a time."""

import numpy as np

from tests.ragged.oracle import correlation

MERITS = {"correlated": lambda r: r, "opposed": lambda r: -r, "strongest": abs, "uncorrelated": lambda r: -abs(r)}


def all_matches(values, query, order="correlated", max_shift=0, held=(), without=None, min_overlap=None):
    """{column: (r, shift)}, best first, from transformed values."""
    found = {}
    steps = [step for step in range(len(query)) if not np.isnan(query[step]) and step not in held]
    for shift in sorted(range(-max_shift, max_shift + 1), key=abs):
        used = np.array([step for step in steps if 0 <= step + shift < len(query) and step + shift not in held])
        for column in set(range(values.shape[1])) - {without}:
            r, _ = correlation(query[used], values[used + shift, column], min_overlap or len(used))
            merit = MERITS["strongest" if order == "uncorrelated" else order]
            if not np.isnan(r) and (column not in found or merit(r) > merit(found[column][0])):
                found[column] = r, shift
    return dict(sorted(found.items(), key=lambda item: -MERITS[order](item[1][0])))


def assert_matches(found, expected, top, order="correlated"):
    """Ties may come in any order."""
    best = [r for r, _ in list(expected.values())[:top]]
    np.testing.assert_allclose(MERITS[order](found.correlation), MERITS[order](np.array(best)), atol=1e-6)
    np.testing.assert_allclose(found.correlation, [expected[int(column)][0] for column in found.series], atol=1e-6)
    assert len(set(found.series)) == len(found)
