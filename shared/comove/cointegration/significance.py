"""From statistics to p-values, and from many p-values to false-discovery rates."""

from typing import Literal, TypeAlias

import numpy as np

from comove.base.arrays import Floats
from comove.kernels.cointegration.engle_granger import normal_tail

Correction: TypeAlias = Literal["bh", "by"]

# For two series and a constant, from MacKinnon, "Approximate asymptotic distribution functions for unit-root
# and cointegration tests" (1994), as statsmodels tabulates them. Each polynomial, highest power first, gives a
# normal score. They turn back beyond the two outer bounds.
_LEFT_TAIL, _BODY = (0.039796, 1.5012, 2.92), (-0.042377, -0.29198, 0.64695, 2.1945)
_LOWEST, _TAIL_ENDS, _HIGHEST = -18.86, -2.62, 0.92


def p_values(statistics: Floats) -> Floats:
    scores = np.where(statistics <= _TAIL_ENDS, np.polyval(_LEFT_TAIL, statistics), np.polyval(_BODY, statistics))
    scores[statistics < _LOWEST], scores[statistics > _HIGHEST] = -np.inf, np.inf
    return normal_tail(scores)


def q_values(ascending: Floats, tests: int, correction: Correction) -> Floats:
    """For each p-value, the least false-discovery rate that accepts it. The rest of the `tests` count as 1.

    After Benjamini and Hochberg (1995), or Benjamini and Yekutieli (2001).
    """
    weight = tests * _harmonic(tests) if correction == "by" else tests
    rates = ascending * weight / np.arange(1, len(ascending) + 1)
    return np.minimum(1.0, np.minimum.accumulate(rates[::-1])[::-1])


def _harmonic(count: int) -> float:
    if count < 100_000:
        return float((1 / np.arange(1, count + 1)).sum())
    return float(np.log(count + 0.5) + np.euler_gamma)
