import polars as pl
import pytest

import comove
from tests import oracles


@pytest.mark.parametrize(("transform", "remove"), [("none", None), ("returns", None), ("returns", "mean")])
def test_six_thousand_stocks_with_their_gaps(data, transform, remove):
    frame = pl.read_parquet(data / "us_stocks_daily/adj_close_all_2018_2022.parquet")
    # Windows that end before, in and after the crash of March 2020.
    values = frame.select(pl.selectors.numeric()).to_numpy()[465:583].astype(float)
    assert values.shape[1] == 6031
    shape = {"window": 64, "every": 26, "transform": transform}
    monitors = {
        m: comove.PairMonitor(6031, threshold=0.9, method=m, remove=remove, **shape)
        for m in ("exact", "sketch", "auto")
    }
    streams = {method: monitor.stream(values) for method, monitor in monitors.items()}
    true, missed = 0, dict.fromkeys(monitors, 0)
    for _, window in oracles.windows(values, **shape):
        matrix = oracles.correlations(window, remove)
        for method, stream in streams.items():
            count, missing = oracles.compare(next(stream), matrix, 0.9)
            missed[method] += missing
        true += count
    assert true > (1000 if remove else 10_000)
    assert missed.pop("exact") == 0
    assert max(missed.values()) <= 0.001 * true
