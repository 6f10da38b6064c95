import tracemalloc

import numpy as np
import pytest

import comove
from comove import EntropyMonitor, InputError, find_entropy
from tests import oracles, samples
from tests.clusters import oracle


@pytest.mark.parametrize("seed", range(15))
def test_every_window_equals_scipy(seed):
    random = np.random.default_rng(seed)
    series, sign = [3, 20, 40, 600][seed % 4], ["both", "positive", "negative"][seed % 3]
    shape = {
        "window": int(random.integers(8, 40)),
        "every": int(random.choice([1, 3, 50]) if series < 100 else 11),
        "transform": str(random.choice(["none", "diff", "returns"])),
    }
    remove = {13: "mean", 14: 1, 11: "mean"}.get(seed)
    values = samples.roughened(random, samples.grouped(random, 150, series, walk=seed % 5 == 0), remove is None)
    comove.set_threads(1 + seed % 3)
    monitor = EntropyMonitor(series, threshold=0.8, sign=sign, remove=remove, **shape)
    points = [point for block in samples.in_blocks(random, values) for point in monitor.update(block)]
    for point, (step, window) in zip(points, oracles.windows(values, **shape), strict=True):
        clusters = oracle.clusters(window, 0.8, sign=sign, remove=remove)
        assert oracle.as_sets(point.labels) == clusters
        assert (point.step, point.clusters, point.series) == (step, len(clusters), sum(map(len, clusters)))
        assert point.entropy == pytest.approx(oracle.entropy(clusters), abs=1e-12, nan_ok=True)


def test_spikes_that_have_left_do_not_move_a_link_at_the_threshold():
    values = np.array([[3, 1, 1e13, 4, 1, 5, 9], [2, 7, 1, -1e13, 8, 2, 5]]).T
    assert find_entropy(values, 0.5 - 1e-12, window=3).entropy[-1] == 0
    assert find_entropy(values, 0.5 + 1e-12, window=3).entropy[-1] == 1


def test_entropy_is_undefined_when_all_sit_out():
    curve = find_entropy(np.tile([0.3, 1.81], (1000, 1)), 0.5, window=1000)
    assert np.isnan(curve.entropy).all()
    assert (curve.clusters.tolist(), curve.series.tolist()) == ([0], [0])
    assert curve.attendance.constant.tolist() == [1, 1]


def test_a_series_takes_part_again_as_soon_as_its_window_is_whole():
    values = samples.grouped(np.random.default_rng(0), 60, 3)
    values[20:30, 0] = np.nan
    curve = find_entropy(values, 0.9, window=10, max_gap=0)
    assert curve.time[curve.series == 2].tolist() == list(range(20, 39))


def test_memory_does_not_grow_with_the_pairs():
    values = np.random.default_rng(0).standard_normal((21, 1)).repeat(4000, axis=1)
    comove.set_threads(2)
    monitor = EntropyMonitor(4000, window=20, threshold=0.9)
    monitor.update(values[:20])
    tracemalloc.start()
    [point] = monitor.update(values[20])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (point.entropy, point.clusters, point.series) == (0, 1, 4000)
    assert peak < 4000**2 / 2 / 2


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: EntropyMonitor(3, 10, threshold=1.5), "threshold"),
        (lambda: EntropyMonitor(3, 10, threshold=0.9, first_step=-1), "first_step"),
        (lambda: EntropyMonitor(3, 10, threshold=0.9).grow(2), "at least 3"),
        (lambda: EntropyMonitor(3, 10, threshold=0.9).update(np.ones((5, 2))), "3 series"),
        (lambda: EntropyMonitor(3, 10, threshold=0.9).update(np.ones((5, 3)), ["a"]), "a name for each"),
        (lambda: find_entropy(np.ones((5, 3)), 0.9, window=10), "only 5"),
    ],
)
def test_bad_input_is_refused(act, message):
    with pytest.raises(InputError, match=message):
        act()
