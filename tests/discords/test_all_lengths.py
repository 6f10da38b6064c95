"""A watch with no length."""

import numpy as np
import pytest

from comove import InputError
from comove.discords import DiscordWatch
from tests.discords.test_watch import exactly, fed_in_pieces

AT = 900


def cycles(steps=1200, series=1, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.03, (steps, series))
    return np.sin(np.arange(steps) * 2 * np.pi / 50)[:, None] + noise


def faults():
    """A column for each fault, and the kind that it should be called."""
    block = cycles(series=4)
    block[AT, 0] += 3
    block[:, 1] = np.random.default_rng(1).normal(size=len(block))
    block[AT:, 1] += np.minimum(np.arange(len(block) - AT) / 6, 4)
    block[:, 2] = np.random.default_rng(2).normal(size=len(block))
    block[AT:, 2] = 0.1
    block[AT : AT + 12, 3] += 0.3 * (-1) ** np.arange(12)
    return block, ["spike", "level", "flat", "shape"]


def eventful(steps, seed):
    rng = np.random.default_rng(seed)
    block = np.hstack([cycles(steps, 2, seed), rng.standard_t(3, (steps, 2)), rng.poisson(2, (steps, 1))])
    for start, series in zip(rng.integers(0, steps, 40), rng.integers(0, 5, 40), strict=True):
        stretch = block[start : start + rng.integers(1, 90), series]
        stretch[:] = [stretch + 4, stretch[0], np.nan, stretch[::-1].copy()][rng.integers(4)]
    block[rng.random(block.shape) < 0.02] = np.nan
    return block


@pytest.mark.parametrize("holes", [0, 0.1])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-90, 0), (1e90, 0), (1, 1e9)])
def test_each_fault_alerts_once_with_its_kind(scale, offset, holes):
    block, kinds = faults()
    missing = np.random.default_rng(3).random(len(block)) < holes
    missing[AT] = False
    block[missing] = np.nan
    alerts = DiscordWatch(4).update(block * scale + offset)
    assert sorted((alert.series, alert.kind) for alert in alerts if alert.step >= AT) == list(enumerate(kinds))
    assert all(alert.step < AT + 50 and alert.score > 1 for alert in alerts)


def test_a_weak_alert_does_not_hide_a_strong_event_and_an_event_alerts_once():
    values = cycles(2000)
    values[1500] += 0.4
    values[1540:] += 5 + np.random.default_rng(0).normal(size=(460, 1))
    assert [alert.step for alert in DiscordWatch(1).update(values)] == [1500, 1540]


def test_a_day_that_stays_at_its_nights_level_is_an_odd_shape():
    days = 1.0 * (np.arange(3000) % 288 >= 144)
    days[288 * 8 : 288 * 9] = 0
    alerts = DiscordWatch(1).update(days[:, None] + np.random.default_rng(0).normal(0, 0.02, (3000, 1)))
    alert = next(alert for alert in alerts if alert.step > 600)
    assert 144 < alert.step - 288 * 8 < 200 and alert.kind == "shape" and len(alert.values) == 256


def test_the_first_error_after_none_is_a_spike():
    errors = np.zeros((1000, 1))
    errors[800] = 1
    assert [(alert.step, alert.kind) for alert in DiscordWatch(1).update(errors)] == [(800, "spike")]


def test_an_alert_has_the_distance_and_neighbour_that_brute_force_finds():
    block, checked = eventful(3000, seed=10), set()
    block[np.isnan(block)] = 0.5
    for alert in DiscordWatch(5, window=512, sensitivity=3).update(block):
        length, first = len(alert.values), max(0, alert.step - 511)
        if alert.kind != "flat" and length <= 32:
            past = block[first : alert.step + 1 - (1 if length == 1 else 32), alert.series]
            apart = np.lib.stride_tricks.sliding_window_view(past, length) - alert.values
            distances = apart.std(axis=1) if length == 16 else np.sqrt((apart**2).mean(axis=1))
            assert alert.distance == pytest.approx(distances.min(), rel=1e-2)
            assert distances[alert.neighbor - first] == pytest.approx(distances.min())
            checked.add(length)
    assert checked == {1, 16, 32}


def test_scores_are_the_evidence_of_every_step():
    watch = DiscordWatch(4)
    alerts = watch.update(block := faults()[0])
    assert watch.scores.shape == watch.kinds.shape == block.shape
    assert [watch.scores[alert.step, alert.series] for alert in alerts] == [alert.score for alert in alerts]
    assert watch.scores.min() == 0 and 0 < watch.scores[:AT].mean() < 0.02


def test_sensitivity_moves_the_number_of_alerts():
    noise = np.random.default_rng(4).normal(size=(5000, 20))
    low, usual, high = (len(DiscordWatch(20, sensitivity=each).update(noise)) for each in (0.5, 1, 2))
    assert low < usual < high


def test_noise_seldom_alerts_and_clean_cycles_never():
    assert len(DiscordWatch(10).update(np.random.default_rng(5).normal(size=(20_000, 10)))) <= 30
    steps = np.arange(10_000)[:, None]
    periods = [7, 50, 137.3, 288, 1000.5, 1440]
    waves = np.hstack([np.sin(steps * 2 * np.pi / periods), steps % [73.3, 1440], steps % 60 < 20, steps, 0 * steps])
    assert DiscordWatch(waves.shape[1]).update(waves) == []


@pytest.mark.parametrize("breaks", [0.003, 0])
def test_the_last_history_steps_restore_alerts_and_scores(breaks):
    rng = np.random.default_rng(6)
    block = eventful(4200, seed=6)
    opens = rng.random(len(block)) < breaks
    unbroken = DiscordWatch(5, window=300)
    alerts = unbroken.update(block, opens=opens)
    cuts = [alert.step + delay for alert in alerts[::2] for delay in (0, 1) if alert.step >= unbroken.history]
    assert len(cuts) > 5
    for cut in cuts:
        watch = DiscordWatch(5, window=300)
        first, scored = cut - watch.history, cut - (watch.scored_history if breaks else watch.scored_without_breaks)
        watch.update(block[first:scored], opens=opens[first:scored], replay=True)
        watch.update(block[scored:cut], opens=opens[scored:cut])
        found = watch.update(block[cut:], opens=opens[cut:])
        assert exactly(found, first) == exactly([alert for alert in alerts if alert.step >= cut])
        np.testing.assert_array_equal(watch.scores, unbroken.scores[cut:])


def test_the_size_of_blocks_and_a_late_start_change_nothing():
    block = eventful(2000, seed=7)
    expected = DiscordWatch(5, window=512).update(block)
    watch = DiscordWatch(2, window=512)
    watch.update(eventful(500, seed=8)[:, :2])
    watch.update(np.full((watch.history, 2), np.nan))
    watch.grow(5)
    shift = watch.steps
    assert expected and exactly(fed_in_pieces(watch, block, np.random.default_rng(9))) == exactly(expected, shift)


def test_bad_settings_are_refused():
    for settings in ({"margin": 0.3}, {"normalize": False}, {"noise_floor": 0}, {"min_deviation": 1}):
        with pytest.raises(InputError, match="needs a length"):
            DiscordWatch(1, **settings)
    for sensitivity in (0, -1, np.nan, np.inf, "high"):
        with pytest.raises(InputError, match="sensitivity"):
            DiscordWatch(1, sensitivity=sensitivity)
    with pytest.raises(InputError, match="window"):
        DiscordWatch(1, window=10)
    with pytest.raises(InputError, match="GB"):
        DiscordWatch(10**8)
