"""A small set of series, for which `auto` takes many windows at a time."""

import numpy as np
import pytest

import comove
from tests import oracles


def rough(seed):
    random = np.random.default_rng(seed)
    values = (random.standard_normal((700, 1)) + random.standard_normal((700, 6)) * np.linspace(0.1, 2, 6)).cumsum(
        axis=0
    )
    values[random.random(values.shape) < 0.01] = np.nan
    values[:, 0] = np.nan_to_num(values[:, 0])
    values[100:160, 1], values[300:380, 2], values[450, 3] = np.nan, 0.3, 1e13
    values[:200, 4] += 1e9
    return values, random.random(700) < 0.02


@pytest.mark.parametrize(("window", "every"), [(20, 1), (30, 7), (12, 6), (10, 25)])
@pytest.mark.parametrize(("transform", "sign"), [("none", "both"), ("diff", "positive")])
def test_it_gives_the_oracles_pairs_however_the_steps_come(window, every, transform, sign):
    values, opens = rough(window)
    settings = {"threshold": 0.6, "transform": transform, "sign": sign, "watch": [(5, 1)]}
    whole, pieces, streamed = (comove.PairMonitor(6, window, every, **settings) for _ in range(3))
    filtered = comove.PairMonitor(6, window, every, method="exact", **settings)
    filtered.update(values, opens=opens)
    results = zip(
        oracles.windows(values, window, every, transform, opens=opens),
        whole.update(values, opens=opens),
        [
            found
            for rows in np.split(np.arange(700), [3, 4, 50, 333])
            for found in pieces.update(values[rows], opens=opens[rows])
        ],
        streamed.stream(values, opens=opens),
        strict=True,
    )
    for (step, recent), pairs, *others in results:
        matrix = oracles.correlations(recent)
        assert pairs.step == step
        assert oracles.compare(pairs, matrix, 0.6, sign)[1] == 0
        np.testing.assert_allclose(pairs.watched, [matrix[5, 1]], atol=1e-6)
        assert all(other.correlation.tolist() == pairs.correlation.tolist() for other in others)
    assert whole.summary.candidates == 15 * whole.summary.attendance.windows
    np.testing.assert_equal(whole.summary.attendance.sat_out(), filtered.summary.attendance.sat_out())
    np.testing.assert_allclose(whole.search(0).correlation, filtered.search(0).correlation)


def test_without_a_pair_it_knows_the_strongest():
    values = np.random.default_rng(0).standard_normal((300, 4))
    strongest = comove.find_pairs(values, 0.99, window=30).summary.strongest
    assert strongest == pytest.approx(comove.find_pairs(values, 0.99, window=30, method="exact").summary.strongest)


@pytest.mark.parametrize("options", [{}, {"method": "exact"}, {"max_lag": 1}])
def test_the_strongest_is_that_of_the_sign_asked_for(options):
    x, noise = np.random.default_rng(0).standard_normal((2, 80))
    values = np.column_stack([x, np.where(np.arange(80) < 40, x + noise, -x)])
    monitor = comove.PairMonitor(2, 30, threshold=0.99, sign="positive", **options)
    for step in values:
        monitor.update(step)
    most = max(oracles.correlations(recent)[0, 1] for _, recent in oracles.windows(values, 30, 1))
    assert monitor.summary.strongest == pytest.approx((0, 1, most), abs=0.02)
