"""The files that commands are timed on. Their first series is named `A`, and has no gap."""

from itertools import count, islice, product
from pathlib import Path
from string import ascii_uppercase

import numpy as np
import polars as pl

from benchmarks.harness import cached
from benchmarks.pair_data import generate
from benchmarks.real_data import ALL_STOCKS, data_path

SERIES, STEPS = 5000, 1250
_PIPELINE = """step = "1d"
[[correlation]]
name = "quarter"
window = 60
every = 5
threshold = 0.8
transform = "returns"
"""


def market(steps: int, series: int, whole: bool = False) -> pl.DataFrame:
    """Daily closes from a market and 20 sectors. Days are missed.

    Unless it is `whole`, a tenth start late and a twentieth end early.
    """
    random = np.random.default_rng(0)
    returns = generate("returns", steps, series, 0.8) * random.uniform(0.008, 0.04, series)
    prices = (random.lognormal(3.5, 1, series) * np.exp(returns.cumsum(axis=0))).round(4)
    days, fate, turn = np.arange(steps)[:, None], random.random(series), random.integers(steps, size=series)
    missing = random.random(prices.shape) < 0.002
    if whole:
        missing[[0, -1]] = False
    else:
        missing |= ((fate < 0.1) & (days < turn)) | ((fate > 0.95) & (days > turn))
    missing[:, 0] = False
    prices[missing] = np.nan
    tickers = ("".join(letters) for length in count(1) for letters in product(ascii_uppercase, repeat=length))
    frame = pl.from_numpy(prices, sorted(islice(tickers, series)), orient="row").fill_nan(None)
    return frame.insert_column(0, pl.Series("date", np.busday_offset("2018-01-02", np.arange(steps))))


def input_file(kind: str) -> Path:
    """`csv`, `parquet` or `whole` for the generated market, `small` for a year of four series, or `stocks`."""
    if kind == "stocks":
        return data_path(ALL_STOCKS)
    if kind == "whole":
        return cached("whole.csv", lambda path: market(STEPS, SERIES, whole=True).write_csv(path))
    if kind == "small":
        return cached("small.csv", lambda path: market(365, 4).write_csv(path))
    return cached(f"market.{kind}", lambda path: getattr(market(STEPS, SERIES), f"write_{kind}")(path))


def pipeline_config() -> Path:
    return cached("pipeline.toml", lambda path: path.write_text(_PIPELINE))
