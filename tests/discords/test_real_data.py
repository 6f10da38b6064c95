import numpy as np
import pytest

from comove import DiscordMonitor, find_discords
from comove.discords import DiscordWatch


@pytest.mark.parametrize("window", [None, 2299])
def test_the_ecg_has_grammarvizs_published_discords(data, window):
    found = find_discords(np.loadtxt(data / "hotsax/ecg0606_1.csv"), 100, top=5, window=window)
    assert list(found.start) == [430, 318, 2080, 25, 1198]
    np.testing.assert_allclose(found.distance, [5.279080, 4.175756, 2.392998, 2.375541, 2.064930], atol=1e-6)


def test_the_noise_floor_finds_the_valves_fault_and_not_its_sensor_noise(data):
    values = np.loadtxt(data / "hotsax/TEK16.txt")
    assert find_discords(values, 128, noise_floor=0).start[0] == 4863
    found = find_discords(values, 128)
    assert (found.start[0], round(found.distance[0], 3)) == (4256, 10.238)


@pytest.mark.parametrize(("number", "start"), [(135, 4189), (136, 3292)])
def test_a_ucr_anomaly_is_the_discord_and_the_only_alert(data, number, start):
    (path,) = (data / "ucr_anomaly").glob(f"{number}_*")
    first, last = map(int, path.stem.split("_")[-2:])
    values = np.loadtxt(path)
    assert find_discords(values, 100).start[0] == start
    (alert,) = DiscordWatch(1, 100, 2000).update(values[:, None])
    assert alert.start <= last and first <= alert.step


def test_sliding_over_an_ecg_agrees_with_searching_each_window(data):
    values = np.loadtxt(data / "hotsax/chfdbchf15_1.csv")
    monitor = DiscordMonitor(100, 5000)
    monitor.update(values[:5000])
    for first in range(250, 10_001, 250):
        monitor.update(values[first + 4750 : first + 5000])
        found = find_discords(values[first : first + 5000], 100)
        assert monitor.discord[1:] == (found.start[0] + first, found.distance[0], found.neighbor[0] + first)
