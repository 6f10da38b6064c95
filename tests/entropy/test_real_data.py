from datetime import datetime

import numpy as np
import polars as pl

from comove import find_entropy
from comove.tables.files.read import read_table
from comove.tables.sheets.layout import Layout


def alert_days(curve):
    return [(str(curve.step_times[alert.step])[:10], alert.direction) for alert in curve.alerts]


def test_the_trail_counters_come_apart_in_late_august(data):
    curve = find_entropy(read_table(str(data / "burke_gilman/daily_2019.csv"), Layout()), 0.8, window=10)
    days = curve.time.astype("M8[D]")
    months = days.astype("M8[M]").astype(int) % 12 + 1
    assert round(np.mean(curve.entropy[(months >= 3) & (months <= 7)] == 0), 2) == 0.85
    assert [np.median(curve.entropy[months == month]) for month in range(9, 13)] == [1] * 4
    assert days[curve.entropy == 2].tolist() == np.arange("2019-08-28", "2019-09-02", dtype="M8[D]").tolist()
    assert alert_days(curve) == [("2019-07-31", "rise"), ("2019-08-28", "rise")]


def test_the_stocks_lock_together_in_march_2020(data):
    frame = pl.read_parquet(data / "us_stocks_daily/adj_close_top500_2000_2024.parquet")
    frame = frame.filter(pl.selectors.temporal().is_between(datetime(2018, 1, 1), datetime(2022, 12, 31)))
    curve = find_entropy(frame, 0.8, window=60, transform="returns")
    assert abs(np.median(curve.entropy) - 7.4) < 0.1
    assert curve.entropy[curve.time.astype("M8[M]") == np.datetime64("2020-03")].min() < 1
    assert alert_days(curve) == [("2020-03-05", "fall")]
    assert len(curve.alerts[0].changes[0].members) > 200
