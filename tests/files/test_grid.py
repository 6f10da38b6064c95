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
