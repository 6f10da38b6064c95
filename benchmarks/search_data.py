"""Windows of real stocks, for the search and pursuit benchmarks."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.real_data import returns_of, whole_stocks
from comove.base.arrays import Singles

LENGTH = 256
QUERY_STOCKS = 200


def stock_windows(count: int, queries: int, returns: bool = False) -> tuple[Singles, Singles]:
    """Rows with mean 0 and length 1, cut at random from the gap-free stocks. No stock is in both sets."""
    random, closes = np.random.default_rng(0), whole_stocks()
    stocks = random.permutation((returns_of(closes) if returns else closes).T)

    def cut(source: Singles, wanted: int) -> Singles:
        changes = np.pad((np.diff(source) != 0).cumsum(axis=1), ((0, 0), (1, 0)))
        moving = np.argwhere(changes[:, LENGTH - 1 :] > changes[:, : 1 - LENGTH])
        chosen = moving[np.sort(random.choice(len(moving), wanted, replace=False))]
        rows = np.empty((wanted, LENGTH), np.float32)
        for start in range(0, wanted, 4096):
            block = sliding_window_view(source, LENGTH, axis=1)[tuple(chosen[start : start + 4096].T)]
            block -= block.mean(axis=1, keepdims=True)
            rows[start : start + 4096] = block / np.linalg.norm(block, axis=1, keepdims=True)
        return rows

    return cut(stocks[QUERY_STOCKS:], count), random.permutation(cut(stocks[:QUERY_STOCKS], queries))
