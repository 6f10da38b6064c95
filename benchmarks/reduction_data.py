"""Real data, cut into standardised windows of one length."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from benchmarks.real_data import data_path, float_columns, returns_of, whole_stocks
from comove.base.arrays import Flags, Floats

LENGTH, STRIDE, MOST_WINDOWS = 256, 32, 1500
_DAISY_TIME_COLUMNS = {"cstr": 1, "evaporator": 0, "foetal_ecg": 1, "steamgen": 1, "winding": 0}


@dataclass(frozen=True)
class Windows:
    """`units` has a row for each window, and `compared` marks the pairs of rows that count."""

    units: Floats
    compared: Flags


def data_sets() -> dict[str, Windows]:
    prices = whole_stocks()[-LENGTH - 1 :]
    rates = float_columns(pl.read_csv(data_path("exchange_rates/fed_h10_daily.csv"), infer_schema_length=None))
    series = {"stock prices": prices[1:], "stock returns": returns_of(prices)}
    for name, skipped in _DAISY_TIME_COLUMNS.items():
        series[name.replace("_", " ")] = np.loadtxt(data_path(f"daisy/{name}.dat"))[:, skipped:]
    series["wind"] = float_columns(pl.read_csv(data_path("irish_wind/wind.csv")))
    series["exchange rates"] = rates[np.isfinite(rates).sum(axis=1) > 10]  # The rest are holidays.
    series["EEG"] = float_columns(pl.read_parquet(data_path("eeg/eeg_64ch_wide.parquet")))
    # A window of the EEG is one trial, and must not straddle two.
    return {name: _cut(values, LENGTH if name == "EEG" else STRIDE) for name, values in series.items()}


def _cut(values: Floats, stride: int) -> Windows:
    windows = np.lib.stride_tricks.sliding_window_view(values, LENGTH, axis=0)[::stride]
    usable = np.argwhere(np.ptp(windows, axis=2) > 0)
    starts, columns = np.random.default_rng(0).permutation(usable)[:MOST_WINDOWS].T
    centred = windows[starts, columns] - windows[starts, columns].mean(axis=1, keepdims=True)
    units = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    overlapping = (columns[:, None] == columns) & (np.abs(starts[:, None] - starts) * stride < LENGTH)
    # Between copies, a relative error means nothing.
    copies = units @ units.T > 1 - 1e-9
    return Windows(units, np.triu(~overlapping & ~copies, 1))
