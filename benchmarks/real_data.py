"""The public data sets in the folder that `COMOVE_DATA` names."""

import os
import sys
from pathlib import Path

import polars as pl

from comove.base.arrays import Floats

ALL_STOCKS = "us_stocks_daily/adj_close_all_2018_2022.parquet"
TOP_STOCKS = "us_stocks_daily/adj_close_top500_2000_2024.parquet"


def has_data() -> bool:
    return bool(os.environ.get("COMOVE_DATA"))


def data_path(name: str) -> Path:
    if not has_data():
        sys.exit("Set COMOVE_DATA to the folder of real data.")
    return Path(os.environ["COMOVE_DATA"]) / name


def float_columns(frame: pl.DataFrame) -> Floats:
    return frame.select(pl.selectors.float()).to_numpy(order="c").astype(float)


def stock_closes() -> Floats:
    """Days x stocks, 2018 to 2022, with NaN for no close."""
    return float_columns(pl.read_parquet(data_path(ALL_STOCKS)))


def whole_stocks() -> Floats:
    """The stocks that have a positive close on every day."""
    closes = stock_closes()
    return closes.compress((closes > 0).all(axis=0), axis=1)


def server_cpu() -> Floats:
    return float_columns(pl.read_parquet(data_path("google_cluster_cpu/cpu_10days_wide.parquet")).drop("minute"))


def returns_of(prices: Floats) -> Floats:
    return prices[1:] / prices[:-1] - 1
