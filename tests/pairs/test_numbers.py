"""Numbers that break running sums and naive formulas."""

import tracemalloc

import numpy as np
import pytest

import comove
from comove.pairs.filters.settings import METHODS
from tests import oracles

pytestmark = pytest.mark.parametrize("method", METHODS)


def run(method, *columns, window=None, threshold=0.4, **options):
    monitor = comove.PairMonitor(len(columns), window or len(columns[0]), threshold=threshold, method=method, **options)
    return monitor.update(np.column_stack(columns)), monitor.summary.attendance


def test_constant_series_sit_out(method):
    [pairs], attendance = run(method, np.full(1000, 0.3), np.full(1000, 1.81))
    assert len(pairs) == 0
    assert attendance.constant.tolist() == [1, 1]


def test_spikes_leave_no_trace(method):
    found, _ = run(method, [3, 1, 1e13, 4, 1, 5, 9], [2, 7, 1, -1e13, 8, 2, 5], window=3)
    assert found[-1].correlation == pytest.approx([-0.5], abs=1e-9)


def test_a_large_offset_costs_no_precision(method):
    [pairs], _ = run(method, 1e9 + np.array([1, 2, 3, 4]), 1e9 + np.array([1, 3, 2, 4]), threshold=0.8)
    assert pairs.correlation.tolist() == [0.8]


@pytest.mark.parametrize("scale", [1e90, 1e-90, 1e200, 1e-200])
def test_scale_does_not_matter(method, scale):
    x, noise = np.random.default_rng(0).standard_normal((2, 60))
    plain, scaled = (run(method, x * by, (x + noise / 3) * by, window=20)[0] for by in (1, scale))
    assert [p.correlation[0] for p in scaled] == pytest.approx([p.correlation[0] for p in plain], abs=1e-9)


def test_a_pair_exactly_at_the_threshold_is_reported_whatever_came_before(method):
    before = np.random.default_rng(0).standard_normal((2, 40))
    x, y = np.hstack([before, [[1, 2, 3, 4], [1, 3, 2, 4]]])
    found, _ = run(method, x, y, window=4, threshold=0.8)
    assert found[-1].correlation.tolist() == [0.8]


def test_movement_in_the_last_bits(method):
    bits = np.random.default_rng(0).integers(3, size=200)
    x = 1e9 + bits * np.spacing(1e9)
    found, _ = run(method, x, x, bits, window=30)
    assert all(pairs.correlation == pytest.approx([1, 1, 1]) and pairs.correlation.max() <= 1 for pairs in found)


def test_exact_again_once_a_jump_has_left(method):
    x, noise = np.random.default_rng(0).standard_normal((2, 200))
    y = x + noise / 2
    x = np.where(np.arange(200) < 80, 1e9 + x, 1 + x)
    found, _ = run(method, x, y, window=40)
    for pairs in found[80:]:
        recent = slice(pairs.step - 39, pairs.step + 1)
        assert pairs.correlation == pytest.approx([np.corrcoef(x[recent], y[recent])[0, 1]], abs=1e-9)


def test_a_series_returns_as_soon_as_a_window_is_whole(method):
    x = np.random.default_rng(0).standard_normal(100)
    y = x.copy()
    y[30:50] = np.nan
    found, attendance = run(method, x, y, window=20)
    assert [pairs.step for pairs in found if not len(pairs)] == list(range(32, 69))
    assert (attendance.with_holes.tolist(), attendance.carried.tolist()) == ([0, 37], [0, 2])


@pytest.mark.parametrize("transform", ["returns", "log-returns"])
@pytest.mark.parametrize("price", [0, -3, np.inf])
def test_impossible_prices_are_counted_holes(method, transform, price):
    x = 100 + np.random.default_rng(0).standard_normal(60)
    y = x.copy()
    y[30] = price
    found, attendance = run(method, x, y, window=10, transform=transform)
    assert [pairs.step for pairs in found if not len(pairs)] == list(range(30, 41))
    assert attendance.unusable.tolist() == [0, 1]


def test_ten_million_steps_of_drift(method):
    random = np.random.default_rng(0)
    # All methods share the running moments, and `auto` is `exact` here, so the others stop early.
    steps = 10_000_000 if method == "auto" else 200_000
    x = (random.standard_normal(steps) + 0.05).cumsum()
    values = np.column_stack([x, x + 20 * random.standard_normal(len(x))])
    found, _ = run(method, *values.T, window=8000, every=2000)
    assert found[-1].step == len(x) - 1
    assert found[-1].correlation == pytest.approx([oracles.correlations(values[-8000:])[0, 1]], abs=1e-9)


def test_two_thousand_copies(method):
    values = np.tile(np.random.default_rng(0).standard_normal((64, 1)), 2000)
    comove.find_pairs(values[:, :9], 0.9, method=method)
    tracemalloc.start()
    [pairs], _ = run(method, *values.T, threshold=0.9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(pairs) == 1_999_000
    assert pairs.correlation.min() > 1 - 1e-9
    assert peak < 4 * 24 * len(pairs)
