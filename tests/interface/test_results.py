"""Results as frames and as text."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import comove
from tests.samples import grouped

TIMES = pd.date_range("2024-03-08 09:30", periods=80, freq="h", tz="America/New_York")
FRAME = pd.DataFrame(grouped(np.random.default_rng(0), 80, 6, groups=2), TIMES, list("abcdef"))
CALLS = {
    "pairs": lambda data, _: comove.find_pairs(data, 0.5, window=20),
    "no pairs": lambda data, _: comove.find_pairs(data, 1),
    "clusters": lambda data, _: comove.find_clusters(data, 0.5, match=data),
    "entropy": lambda data, _: comove.find_entropy(data, 0.5, window=20),
    "outliers": lambda data, _: comove.find_outliers(data),
    "discords": lambda data, _: comove.find_discords(data, 8),
    "cointegration": lambda data, _: comove.find_cointegration(data),
    "search": comove.find_similar,
    "pursuit": comove.pursue,
}
INPUTS = {
    "zoned": (FRAME, "a"),
    "array": (FRAME.to_numpy(), 0),
    "two levels": (pd.concat({"p": FRAME}, axis=1), ("p", "a")),
}


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("call", CALLS)
def test_a_result_is_a_table(call, kind):
    found = CALLS[call](*INPUTS[kind])
    columns, in_pandas, in_polars, lines = (
        found.to_dict(),
        found.to_pandas(),
        found.to_polars(),
        repr(found).split("\n"),
    )
    assert list(in_pandas) == in_polars.columns == list(columns) == lines[0].split()
    assert len(in_pandas) == len(in_polars) == len(found)
    assert len(lines) == 2 + min(len(found), 21)
    assert pl.Object not in in_polars.dtypes
    for name in in_pandas.select_dtypes("float"):
        np.testing.assert_array_equal(in_polars[name], columns[name])
    if "time" in columns and kind != "array" and len(found):
        assert in_pandas["time"].iloc[-1] == in_polars["time"][-1] in TIMES
        assert str(in_pandas["time"].dt.tz) == in_polars["time"].dtype.time_zone == "America/New_York"
        assert lines[-2].startswith(f"{in_pandas['time'].iloc[-1]:%Y-%m-%d %H:%M}")


def test_a_name_of_two_levels_can_be_passed_back():
    two, name = INPUTS["two levels"]
    other = comove.find_similar(two, name).series[0]
    assert comove.find_similar(two, other).series[0] == comove.find_similar(two, " ".join(other)).series[0]
    found = comove.find_pairs(two, 0.01, remove=name, watch=[(other, name)])
    assert name not in [*found.a, *found.b]
    assert (found.watched.a[0], found.watched.b[0]) == (other, name)
