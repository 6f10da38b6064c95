"""No alert comes from the jump across a night, an outage or a session's open."""

import numpy as np
import pytest

from comove.discords import DiscordWatch
from tests.discords.test_watch import exactly

SETTINGS = [{}, {"length": 30, "window": 600}, {"length": 30, "window": 600, "normalize": False}]


def sessions(session, steps=2400, series=6):
    """A noisy cycle that opens far away after two of its nights."""
    rng = np.random.default_rng(session)
    block = np.sin(np.arange(steps) / 4)[:, None] + rng.normal(0, 0.05, (steps, series))
    opens = np.arange(steps) % session == 0
    for near in (900, 1700):
        block[near - near % session :] += rng.choice([-1, 1], series) * rng.uniform(3, 30, series)
    return block, opens


@pytest.mark.parametrize("session", [7, 78, 390, 850])
@pytest.mark.parametrize("settings", SETTINGS)
def test_a_jump_at_an_open_is_no_discord_but_a_spike_later_is(settings, session):
    block, opens = sessions(session)
    block[2330, 0] += 100
    assert len(DiscordWatch(6, **settings).update(block)) > 6
    alerts = DiscordWatch(6, **settings).update(block, opens=opens)
    assert [(alert.series, alert.step) for alert in alerts if alert.step > 700] == [(0, 2330)]
    assert exactly(DiscordWatch(6, **settings).update(block, elapsed=np.where(opens, np.inf, 1))) == exactly(alerts)


@pytest.mark.parametrize("settings", SETTINGS)
def test_nor_is_it_one_in_a_stream_whose_first_value_comes_late(settings):
    block, opens = sessions(390)
    for series, late in enumerate([1, 2, 3, 10, 31, 60]):
        block[np.arange(len(block)) % 390 < late, series] = np.nan
    assert DiscordWatch(6, **settings).update(block, opens=opens) == []


def test_a_watch_with_a_length_is_restored_across_breaks():
    rng = np.random.default_rng(1)
    block, opens = rng.standard_t(2, (1500, 8)).cumsum(axis=0), rng.random(1500) < 0.04
    unbroken = DiscordWatch(8, 8, 60, margin=0.05)
    alerts, history = unbroken.update(block, opens=opens), unbroken.history_with_breaks
    for cut in [alert.step for alert in alerts if alert.step >= history]:
        found = DiscordWatch(8, 8, 60, margin=0.05).update(
            block[cut - history : cut + 1], opens=opens[cut - history : cut + 1]
        )
        expected = [alert for alert in alerts if alert.step == cut]
        assert exactly([alert for alert in found if alert.step == history], cut - history) == exactly(expected)


@pytest.mark.parametrize("transform", ["diff", "rate"])
@pytest.mark.parametrize("settings", SETTINGS)
def test_a_counter_that_ran_on_overnight_raises_no_alert_but_one_that_stalls_does(settings, transform):
    rates, opens = 10 + np.sin(np.arange(2400) / 4)[:, None].repeat(3, axis=1), np.arange(2400) % 1100 == 0
    rates[opens], rates[1700, 0] = 5000, 0
    counters = rates.cumsum(axis=0)
    counters[1100:1105, 1] = np.nan
    alerts = DiscordWatch(3, transform=transform, **settings).update(counters, opens=opens)
    assert [(alert.series, alert.step) for alert in alerts] == [(0, 1700)]
