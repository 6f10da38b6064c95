import numpy as np
import pytest

from comove import EntropyMonitor, find_entropy

WINDOW = 40


def sectors(seed, steps, series=40, noise=0.15):
    """Returns in sectors of five neighbouring columns."""
    random = np.random.default_rng(seed)
    factors = random.standard_normal((steps, series // 5)).repeat(5, axis=1)
    return factors + noise * random.standard_normal((steps, series))


def crash(returns, start):
    returns[start : start + 5] += 40 * np.array([[-1], [1], [-1], [-1], [1]])


def alerts_of(returns, every=1, threshold=0.8, **options):
    prices = np.where(np.isnan(returns), np.nan, np.nancumsum(returns, axis=0))
    return find_entropy(prices, threshold, window=WINDOW, every=every, transform="diff", **options).alerts


@pytest.mark.parametrize("every", [1, 7, 50])
def test_a_crash_alerts_once_and_names_what_merged(every):
    returns = sectors(0, 700)
    crash(returns[:, 10:35], 320)
    [alert] = alerts_of(returns, every)
    assert alert.direction == "fall"
    assert alert.since < 320 <= alert.step < 323 + every
    assert alert.entropy < alert.low <= alert.high == pytest.approx(3)
    [change] = alert.changes
    assert change.members.tolist() == list(range(10, 35))
    assert [part.tolist() for part in change.parts] == [list(range(first, first + 5)) for first in range(10, 35, 5)]


def test_a_rise_names_the_largest_clusters_that_split_and_breaks_ties_by_name():
    values = sectors(1, 400)
    values[280:, ::5] = np.random.default_rng(0).standard_normal((120, 8))
    names = [f"stream {99 - column}" for column in range(40)]
    points = EntropyMonitor(40, WINDOW, every=WINDOW, threshold=0.8).update(values, names)
    [alert] = [point.alert for point in points if point.alert]
    assert (alert.step, alert.direction) == (319, "rise")
    assert [change.members[0] for change in alert.changes] == [39, 34, 29, 24, 19]
    assert [part.tolist() for part in alert.changes[0].parts] == [[39, 38, 37, 36], [35]]


def test_nothing_alerts_in_the_first_three_windows():
    returns = sectors(0, 300)
    crash(returns, 3 * WINDOW)
    assert alerts_of(returns) == []


ABSENCES = {
    "half the sectors go silent": np.s_[300:450, 20:],
    "half of each sector goes silent": np.s_[300:450, ::2],
    "all but two go silent": np.s_[300:450, 2:],
    "half appear": np.s_[:300, 20:],
    "nearly all appear": np.s_[:300, 3:],
}


@pytest.mark.parametrize("absence", ABSENCES)
@pytest.mark.parametrize(("every", "max_gap"), [(1, None), (1, 30), (9, 0)])
def test_a_change_of_members_alone_does_not_alert(absence, every, max_gap):
    returns = sectors(2, 600)
    returns[ABSENCES[absence]] = np.nan
    assert alerts_of(returns, every, max_gap=max_gap) == []


def test_streams_that_go_silent_one_by_one_do_not_alert():
    returns = sectors(3, 500)
    for column in range(30):
        returns[250 + column :, column] = np.nan
    assert alerts_of(returns) == []


@pytest.mark.parametrize("absence", [np.s_[300:, 20:], np.s_[:260, 20:]])
@pytest.mark.parametrize("start", [302, 330])
def test_a_change_of_members_does_not_hide_a_crash(absence, start):
    returns = sectors(4, 400)
    returns[absence] = np.nan
    crash(returns, start)
    first = alerts_of(returns)[0]
    assert (first.step, first.direction) == (start, "fall")


def test_chance_links_in_a_short_window_do_not_alert_but_a_lock_does():
    values = np.random.default_rng(0).standard_normal((3000, 4))
    values[2900] = 100
    curve = find_entropy(values, 0.8, window=10)
    assert np.count_nonzero(curve.entropy[:2800] < 2) > 50
    assert [(alert.step, alert.direction) for alert in curve.alerts] == [(2900, "fall")]


@pytest.mark.parametrize(("series", "noise"), [(5, 10), (40, 10), (200, 0.3)])
def test_steady_data_is_quiet(series, noise):
    assert alerts_of(sectors(5, 2000, series, noise), every=2) == []
