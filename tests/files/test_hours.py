import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

from comove import InputError, find_pairs
from comove.tables.table import within_hours
from comove_cli.main import comove

NEW_YORK = "America/New_York"


def ticks(times):
    return "time,stream,value\n" + "".join(f"{time},a,{n}\n" for n, time in enumerate(times))


def test_an_overnight_gap_forms_no_pair(tmp_path):
    days = pd.date_range("2024-03-07 09:30", periods=2, freq="D")
    times = pd.DatetimeIndex(np.concatenate([pd.date_range(day, periods=390, freq="min") for day in days]), name="time")
    returns = np.random.default_rng(0).normal(0, 0.0003, (780, 50))
    returns[390] += 0.01
    prices = pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), times).add_prefix("s")
    prices.to_csv(tmp_path / "prices.csv")
    command = f"pairs {tmp_path / 'prices.csv'} --window 60 --every 10 --threshold 0.9 --transform returns".split()
    assert len(find_pairs(prices.to_numpy(), 0.9, window=60, every=10, transform="returns")) > 1000
    assert CliRunner().invoke(comove, command).stdout == "time,a,b,correlation\n"
    assert CliRunner().invoke(comove, [*command, "--hours", "09:30-16:00"]).stdout == "time,a,b,correlation\n"
    zoned = prices.tz_localize(NEW_YORK)
    for frame, zone in (
        (prices, None),
        (zoned, None),
        (zoned.tz_convert("UTC")[::-1], NEW_YORK),
        (pl.from_pandas(zoned.reset_index()), None),
    ):
        table = within_hours(frame, "09:30-16:00", zone)
        assert np.flatnonzero(table.opens).tolist() == [0, 390]
        assert not len(find_pairs(table, 0.9, window=60, every=10, transform="returns"))


@pytest.mark.parametrize(
    "spell", [pd.Timestamp.isoformat, lambda time: time.value // 10**6, lambda time: f"{time:%F %T}"]
)
def test_hours_follow_a_change_of_the_clocks(read, spell):
    times = pd.date_range("2024-03-08", "2024-03-12", freq="30min", tz=NEW_YORK)
    table = read(ticks(map(spell, times)), hours="09:30-16:00", zone=NEW_YORK, days="mon-fri", step="1h")
    assert table.times[table.opens].astype("M8[h]").astype(str).tolist() == ["2024-03-08T14", "2024-03-11T13"]
    assert (len(table.times), table.zone) == (14, NEW_YORK)
    assert f"left out {len(times) - 26} rows outside the hours" in read.said


def test_a_session_may_run_past_midnight(read):
    times = pd.date_range("2024-01-06", "2024-01-10", freq="h")
    table = read(pd.DataFrame({"a": 1, "b": 2}, times[::-1]).to_csv(), hours="22:00-02:00", days="sun-mon")
    assert [f"{time:%a %H}" for time in pd.to_datetime(table.times)] == [
        *("Sun 22", "Sun 23", "Mon 00", "Mon 01", "Mon 22", "Mon 23", "Tue 00", "Tue 01")
    ]
    assert np.flatnonzero(table.opens).tolist() == [0, 4]
    assert table.select(np.array([1, 2, 5, 6])).opens.tolist() == [True, False, True, False]


@pytest.mark.parametrize(
    ("time", "layout", "message"),
    [
        ("2024-03-08T15:00:00Z", {"hours": "09:30-16:00"}, "--zone"),
        ("1709910000", {"hours": "09:30-16:00"}, "--zone"),
        ("2024-03-08", {"hours": "09:30-16:00"}, "times of day"),
        ("2024-03-08 08:00", {"hours": "09:30-16:00"}, "no row lies within"),
        ("2024-03-08 10:00", {"hours": "09:30-16:00", "step": "1d"}, "too long for the hours"),
        ("2024-03-08 10:00", {"days": "mon-fri"}, "needs --hours"),
        ("2024-03-08 10:00", {"zone": "New York"}, "such as America/New_York"),
        ("2024-11-03 01:30", {"zone": NEW_YORK}, "show it twice"),
    ],
)
def test_the_cause_is_named(read, time, layout, message):
    with pytest.raises(InputError, match=message):
        read(ticks([time]), **layout)
