import tracemalloc

import numpy as np
import pytest

from comove import InputError
from comove.discords import DiscordMonitor
from tests.discords import oracle


def check_every_window(values, length, window, top=1, epsilon=0.0, **settings):
    distances = oracle.distance_matrix(values, length, **settings)
    monitor = DiscordMonitor(length, window, top=top, epsilon=epsilon, **settings)
    for steps, value in enumerate(values, 1):
        monitor.update(value)
        if steps < window:
            assert monitor.discord is None
            continue
        found = [(discord.start, discord.distance, discord.neighbor) for discord in monitor.discords]
        oracle.assert_are_discords(found, distances, steps - window, steps - length + 1, length, top, epsilon)


@pytest.mark.parametrize("kind", oracle.KINDS)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"noise_floor": 0},
        {"normalize": False},
        {"min_deviation": 1.5, "max_gap": 3},
        {"top": 3},
        {"epsilon": 0.2},
        {"epsilon": 0.05, "top": 2, "noise_floor": 0},
    ],
    ids=str,
)
def test_every_window_equals_brute_force(kind, settings):
    rng = np.random.default_rng(list(f"{kind}{settings}".encode()))
    for lengths in (rng.uniform(2, 3.5), rng.uniform(4, 12)):
        length = int(rng.integers(4, 22))
        window = int(lengths * length)
        check_every_window(oracle.awkward_series(kind, window + 250, rng), length, window, **settings)


@pytest.mark.parametrize("kind", oracle.KINDS)
def test_neither_blocks_nor_what_has_left_the_window_matter(kind):
    values = oracle.awkward_series(kind, 1500, np.random.default_rng(1))
    at_once = DiscordMonitor(12, 400, max_gap=0).update(values)
    monitor, singly = DiscordMonitor(12, 400, max_gap=0), []
    for steps, value in enumerate(values, 1):
        singly += monitor.update(value)
        if steps >= 400 and steps % 50 == 0:
            first = steps - 400
            (fresh,) = DiscordMonitor(12, 400, max_gap=0).update(values[first:steps])
            assert monitor.discord[1:] == (fresh.start + first, fresh.distance, fresh.neighbor + first)
    assert singly == at_once


def test_a_repeated_shape_becomes_the_discord_when_its_twin_leaves():
    rng = np.random.default_rng(2)
    values = np.sin(np.arange(1100) * np.pi / 10) + rng.normal(0, 0.02, 1100)
    values[300:310] = values[600:610] = np.linspace(2, -2, 10)
    monitor = DiscordMonitor(20, 600)
    monitor.update(values[:850])
    assert monitor.discord.distance < 0.5
    monitor.update(values[850:920])
    assert 580 < monitor.discord.start < 610 and monitor.discord.distance > 2


def test_flat_subsequences_are_no_distance_apart():
    monitor = DiscordMonitor(10, 60)
    monitor.update([0.3] * 100)
    assert monitor.discord.distance == 0
    monitor.update([1.81] * 30)
    assert 0 < monitor.discord.distance <= np.sqrt(10)


def test_a_long_hole_leaves_no_discord_until_two_subsequences_are_whole():
    rng = np.random.default_rng(3)
    monitor = DiscordMonitor(10, 60)
    monitor.update(np.r_[rng.normal(size=80), np.inf, [np.nan] * 70, rng.normal(size=19)])
    assert monitor.discord is None
    monitor.update(0.5)
    assert (monitor.discord.start, monitor.discord.neighbor) == (151, 161)


def test_a_long_drift_leaves_no_trace():
    values = np.random.default_rng(4).normal(0.1, 1, 300_000).cumsum()
    monitor = DiscordMonitor(8, 200)
    last = monitor.update(values)[-1]
    first = len(values) - 200
    found = [(last.start - first, last.distance, last.neighbor - first)]
    oracle.assert_are_discords(found, oracle.distance_matrix(values[first:], 8), 0, 193, 8, top=1)


def test_memory_is_under_100_bytes_per_point_of_window():
    DiscordMonitor(10, 100).update(np.zeros(200))
    values = np.random.default_rng(5).normal(size=12_000)
    tracemalloc.start()
    monitor = DiscordMonitor(100, 10_000)
    monitor.update(values)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held <= 100 * 10_000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"length": 2}, "length"),
        ({"length": 10.5}, "length"),
        ({"window": 19}, "at least 2 times the length"),
        ({"top": 0}, "top"),
        ({"epsilon": -0.1}, "epsilon"),
        ({"noise_floor": np.nan}, "noise_floor"),
        ({"max_gap": -1}, "max_gap"),
        ({"min_deviation": 1, "normalize": False}, "no effect"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        DiscordMonitor(**{"length": 10, "window": 100, **settings})


@pytest.mark.parametrize("values", [np.zeros((5, 2)), "many", [1j]])
def test_bad_values_are_refused(values):
    with pytest.raises(InputError):
        DiscordMonitor(10, 100).update(values)
