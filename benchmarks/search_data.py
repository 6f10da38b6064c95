"""Windows of real stocks, for the search and pursuit benchmarks."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from comove.arrays import Singles

LENGTH = 256
QUERY_STOCKS = 200


def stock_windows(count: int, queries: int, returns: bool = False) -> tuple[Singles, Singles]:
    """Rows with mean 0 and length 1, cut at random from the gap-free stocks. No stock is in both sets."""
    frame = pl.read_parquet(Path(os.environ["COMOVE_DATA"]) / "us_stocks_daily/adj_close_all_2018_2022.parquet")
    stocks = frame.select(pl.selectors.numeric()).to_numpy().T.astype(float)
    random = np.random.default_rng(0)
    stocks = random.permutation(stocks[(stocks > 0).all(axis=1)])
    if returns:
        stocks = stocks[:, 1:] / stocks[:, :-1] - 1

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


def cached(name: str, make: Callable[[Path], Any]) -> Path:
    """A file under the system's temporary folder, made on first use. Delete the folder to start afresh."""
    path = Path(tempfile.gettempdir()) / "comove-search-benchmark" / name
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        partial, start = path.with_name(f"partial-{name}"), time.perf_counter()
        make(partial)
        partial.replace(path)
        print(f"Made {name} in {time.perf_counter() - start:.1f} s: {path.stat().st_size / 1e6:,.0f} MB", flush=True)
    return path


def timed(function: Callable[[], Any], runs: int = 1) -> tuple[float, Any]:
    """The best time, and the last result."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result
