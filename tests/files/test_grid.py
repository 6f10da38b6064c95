from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from comove.tables.steps import DAY, SECOND, Grid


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
