import numpy as np
import pytest

from comove import InputError
from comove.discords import DiscordWatch
from tests.discords import oracle

LENGTH, WINDOW = 10, 90
TIGHT_WINDOW = 31  # Subsequences in its middle have no neighbour.
SETTINGS = [{}, {"noise_floor": 0}, {"normalize": False}, {"min_deviation": 1.5, "max_gap": 4}]


def exactly(alerts, shift=0):
    return [
        (
            alert.series,
            *(step + shift for step in (alert.step, alert.start, alert.neighbor)),
            alert.distance,
            alert.baseline,
            alert.values.tobytes(),
            alert.neighbor_values.tobytes(),
        )
        for alert in alerts
    ]


def fed_in_pieces(watch, block, rng):
    cuts = np.sort(rng.integers(0, len(block), 60))
    return [alert for piece in np.split(block, cuts) for alert in watch.update(piece)]


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize(("window", "margin"), [(WINDOW, 0.03), (WINDOW, 0.21), (TIGHT_WINDOW, 0.07)])
def test_alerts_follow_the_rule(settings, window, margin):
    block = oracle.awkward_block(500, seed=1)
    alerts = DiscordWatch(block.shape[1], LENGTH, window, margin=margin, **settings).update(block)
    assert len(alerts) > 5
    for series, values in enumerate(block.T):
        found = [(alert.step, alert.distance, alert.baseline) for alert in alerts if alert.series == series]
        expected = oracle.alerts(values, LENGTH, window, margin, **settings)
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-4, err_msg=oracle.KINDS[series])


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize(("window", "margin"), [(WINDOW, 0), (WINDOW, 0.2), (300, 0.05), (TIGHT_WINDOW, 0.1)])
def test_the_last_history_steps_restore_a_watch(settings, window, margin):
    rng = np.random.default_rng(2)
    block = oracle.awkward_block(900, seed=2)
    block[rng.random(block.shape) < 0.02] = np.nan

    def new_watch():
        return DiscordWatch(block.shape[1], LENGTH, window, margin=margin, **settings)

    unbroken = new_watch().update(block)
    history = new_watch().history
    # Just at and after an alert is where too short a history would lose or repeat it.
    cuts = {alert.step + delay for alert in unbroken[::4] for delay in (0, 1, LENGTH)}
    cuts = [cut for cut in cuts if history <= cut < len(block)]
    assert len(cuts) > 5
    for cut in cuts:
        restored = new_watch()
        restored.update(block[cut - history : cut])
        expected = [alert for alert in unbroken if cut <= alert.step < cut + 200]
        found = fed_in_pieces(restored, block[cut : cut + 200], rng)
        assert exactly(found, cut - history) == exactly(expected)


def test_a_column_left_empty_is_as_good_as_new_and_so_is_an_added_one():
    before, after = oracle.awkward_block(300, seed=3), oracle.awkward_block(400, seed=4)
    series = after.shape[1]
    expected = DiscordWatch(series, LENGTH, WINDOW).update(after)
    watch = DiscordWatch(0, LENGTH, WINDOW)
    watch.grow(4)
    watch.update(before[:, :4])
    watch.update(np.full((watch.history, 4), np.nan))
    for count in range(5, series + 1):
        watch.grow(count)
        watch.update(np.full(count, np.nan))
    shift = watch.steps
    found = [alert for step in after for alert in watch.update(step)]
    assert expected and exactly(found) == exactly(expected, shift)


def test_an_event_alerts_once_and_carries_both_shapes():
    values = np.sin(np.arange(3000) / 7) + np.random.default_rng(5).normal(0, 0.02, 3000)
    values[2000:2120] *= np.linspace(1, -1, 120) ** 5
    (alert,) = DiscordWatch(1, 50, 1000).update(values[:, None])
    assert 2000 <= alert.step < 2120 and alert.start == alert.step - 49
    assert alert.distance > 1.2 * alert.baseline
    np.testing.assert_array_equal(alert.values, values[alert.start : alert.start + 50])
    np.testing.assert_array_equal(alert.neighbor_values, values[alert.neighbor : alert.neighbor + 50])


def test_noise_and_clean_cycles_raise_under_one_alert_in_100_000_points():
    steps = np.arange(150_000)
    noise = np.random.default_rng(6).normal(size=(len(steps), 2))
    assert len(DiscordWatch(2, 100, 2000).update(noise)) < 3
    assert len(DiscordWatch(2, 24, 1000).update(noise)) < 3
    cycles = np.column_stack([np.sin(steps * 2 * np.pi / 50), np.sin(steps / 11.3), steps % 73.3])
    assert DiscordWatch(3, 100, 2000).update(cycles) == []


def test_history_is_known_without_a_watch():
    assert DiscordWatch.history_for(100, 10_000) == DiscordWatch(0, 100, 10_000).history == 10_110


def test_bad_use_is_refused():
    with pytest.raises(InputError, match="at least 3 times the length"):
        DiscordWatch(1, 100, 250)
    with pytest.raises(InputError, match="margin"):
        DiscordWatch(1, 10, 100, margin=-1)
    with pytest.raises(InputError, match="GB"):
        DiscordWatch(10**7, 100, 10**6)
    with pytest.raises(InputError, match="series"):
        DiscordWatch(3, 10, 100).grow(2)
    with pytest.raises(InputError, match="3 series"):
        DiscordWatch(3, 10, 100).update(np.zeros((5, 2)))
