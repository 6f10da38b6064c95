from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from comove import InputError
from comove.base.units import DAY, SECOND
from comove.tables.files.read import tick_pieces
from comove.tables.sheets.layout import Layout
from comove.tables.steps import Grid
from tests.files.exports import assert_holds


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Kolkata", "America/Sao_Paulo", "America/Havana"])
@pytest.mark.parametrize("days", [1, 7])
def test_days_and_weeks_follow_the_calendar(zone, days):
    seconds = 1_483_228_800 + 1800 * np.arange(365 * 48)
    dates = [datetime.fromtimestamp(second, ZoneInfo(zone)).date() for second in seconds.tolist()]
    firsts = [date - timedelta(date.weekday() % days) for date in dates]
    grid = Grid.local(days * DAY, zone)
    numbers = grid.numbers(seconds * SECOND)
    changes = np.array(firsts[1:]) != np.array(firsts[:-1])
    assert np.array_equal(np.diff(numbers), changes)
    assert np.array_equal(grid.starts(numbers[1:][changes]), seconds[1:][changes] * SECOND)


def test_other_grids_count_from_the_epoch():
    times = np.arange(-5, 500) * 7919 * SECOND
    for grid in Grid(DAY), Grid(7 * DAY), Grid.local(DAY // 4, "Asia/Kolkata"):
        assert np.array_equal(grid.starts(grid.numbers(times)), times // grid.step * grid.step)


@pytest.mark.parametrize(
    ("seconds", "given", "step"),
    [([0, 60, 120, 600, 660], None, 60), ([0, 7, 9, 30, 31], None, None), ([0, 600, 1200], "1m", 60)],
)
def test_a_table_has_the_step_that_is_given_or_evident(read, seconds, given, step):
    table = read("ts,a\n" + "".join(f"{1_700_000_000 + second},1\n" for second in seconds), step=given)
    assert table.step == (step and step * SECOND)


@pytest.mark.parametrize("spell", [pd.Timestamp.isoformat, lambda time: time.value, lambda time: f"{time:%F %T}"])
@pytest.mark.parametrize(("step", "period"), [("1d", "D"), ("1w", "W")])
def test_a_files_days_and_weeks_are_local(read, spell, step, period):
    times = pd.date_range("2024-10-20", "2024-11-12", freq="h", tz="America/New_York")
    table = read(
        "time,a\n" + "".join(f"{spell(time)},1\n" for time in times), step=step, zone=str(times.tz), aggregate="sum"
    )
    hours = times.tz_localize(None).to_period(period).start_time.value_counts().sort_index()
    assert (table.times.tolist(), table.values[:, 0].tolist()) == (list(hours.index.date), hours.tolist())


def autumn(frequency, zone="Europe/Berlin", day="2024-10-27"):
    times = pd.date_range(f"{day} 00:00", f"{day} 05:00", freq=frequency, tz=zone)
    return pd.DataFrame({"aa": np.sin(np.arange(len(times))), "bb": np.arange(len(times)) ** 2}, times.rename("time"))


@pytest.mark.parametrize("frequency", ["1min", "15min", "30min", "1h"])
@pytest.mark.parametrize("where", [("Europe/Berlin", "2024-10-27"), ("Australia/Sydney", "2024-04-07")])
def test_the_order_of_the_rows_settles_a_repeated_hour(read, shrink, frequency, where):
    shrink()
    frame = autumn(frequency, *where)
    wall, utc = frame.tz_localize(None), frame.index.tz_convert(None)
    assert_holds(read(wall.to_csv()), wall.index, **frame)
    by_time = wall.rename_axis(columns="stream").stack().rename("value")
    for saved in wall, wall[::-1], by_time, wall.reset_index().melt("time", var_name="stream").set_index("time"):
        assert_holds(read(saved.to_csv(), zone=where[0]), utc, **frame)


def test_a_repeated_hour_is_not_merged_without_a_zone(read):
    wall = autumn("15min").tz_localize(None)
    for saved, layout in (
        (wall[::-1], {}),
        (wall, {"step": "1h"}),
        (wall.rename_axis(columns="stream").stack().rename("value"), {}),
    ):
        with pytest.raises(InputError, match="an hour twice"):
            read(saved.to_csv(), **layout)
        assert len(read(saved.to_csv(), zone="UTC", **layout).times) <= len(wall)


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
@pytest.mark.parametrize("stamp", ["{:%F}", "{:%F} 00:00", "{:%F}T00:00:00Z", "{:%F} 00:00:00+01:00", "{.value}"])
def test_daily_bars_land_on_their_own_day_of_a_pipelines_grid(tmp_path, zone, stamp):
    days = pd.date_range("2024-03-08", periods=5)
    (path := tmp_path / "bars.csv").write_text("time,a\n" + "".join(f"{stamp.format(day)},1\n" for day in days))
    for grid, expected in (Grid.local(DAY, zone), days.tz_localize(zone)), (Grid(DAY), days):
        [(_, ticks)] = tick_pieces(str(path), Layout(zone=zone), grid)
        assert ticks.times.tolist() == expected.as_unit("ns").asi8.tolist()


def test_a_file_that_only_starts_at_midnight_has_times(read, shrink):
    shrink()
    rows = (f"2024-03-08T00:0{minute}:00+01:00,s{n},1\n" for minute in range(2) for n in range(50))
    assert read("ts,stream,value\n" + "".join(rows)).times.astype("M8[m]").astype(str).tolist() == [
        "2024-03-07T23:00",
        "2024-03-07T23:01",
    ]
