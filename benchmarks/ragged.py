"""Whole-file pairs of real stocks, with their gaps, against pandas: `python -m benchmarks.ragged`."""

import warnings

import numpy as np
import pandas as pd

import comove
from benchmarks.harness import heading, row, run_parts, timed
from benchmarks.real_data import stock_closes

MIN_OVERLAP = 250


def stocks() -> None:
    """At the lowest threshold nearly every pair is listed, and so compared."""
    warnings.simplefilter("ignore", comove.LeftOutWarning)
    closes = pd.DataFrame(stock_closes())
    returns = closes.where(closes > 0).pct_change()
    theirs, matrix = timed(lambda: returns.corr(min_periods=MIN_OVERLAP).to_numpy())
    heading("Threshold", "Pairs", "comove, s", "pandas, s", "Gain", "Same pairs", "Largest difference")
    for threshold in (0.8, 0.5, 1e-6):
        options = {"transform": "returns", "max_gap": 0, "min_overlap": MIN_OVERLAP}
        ours, found = timed(lambda: comove.find_pairs(closes, threshold, **options), 2)  # noqa: B023
        a, b = np.nonzero(np.triu(np.abs(matrix) >= threshold, 1))
        same = np.array_equal([a, b], np.array([found.a, found.b], np.int64))
        error = np.abs(matrix[found.a.astype(int), found.b.astype(int)] - found.correlation).max()
        row(threshold, f"{len(found):,}", f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.0f}", same, f"{error:.0e}")


if __name__ == "__main__":
    run_parts(stocks)
