import numpy as np
import pytest

import comove
from comove.tables.table import Table
from comove.windows.gaps import as_elapsed
from comove.windows.transforms import TRANSFORMS, Preparer, steps_recalled
from tests import oracles


def ragged(seed):
    """Counters that reset, with gaps, bad values and sessions of every length."""
    random = np.random.default_rng(seed)
    values = random.uniform(1, 9, (300, 12)).cumsum(axis=0) % 200
    values[random.random(values.shape) < np.linspace(0, 0.7, 12)] = np.nan
    values[random.random(values.shape) < 0.01] = random.choice([np.inf, -1.0, 0.0])
    return values, random.random(300) < 0.15


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("max_gap", [0, 1, 4])
def test_prepared_values_are_the_oracles_and_depend_only_on_recent_steps(transform, max_gap):
    values, opens = ragged(max_gap)
    preparer = Preparer(12, transform, max_gap)
    blocks = np.array_split(np.arange(300), [1, 2, 50, 51, 170])
    found = np.vstack([preparer.apply(values[rows], as_elapsed(len(values), opens=opens)[rows]) for rows in blocks])
    np.testing.assert_allclose(found, oracles.prepared(values, transform, max_gap, opens), rtol=1e-12)
    back = steps_recalled(transform, max_gap)
    for step in range(back, 300):
        rows = slice(step - back, step + 1)
        np.testing.assert_array_equal(
            Preparer(12, transform, max_gap).apply(values[rows], as_elapsed(len(values), opens=opens)[rows])[-1],
            found[step],
        )


def request_rates(random):
    return 100 + 10 * random.standard_normal((400, 5)).repeat(4, axis=1) + 3 * random.standard_normal((400, 20))


def test_counters_with_resets_give_the_pairs_of_their_rates():
    random = np.random.default_rng(0)
    rates = request_rates(random)
    counters = rates.cumsum(axis=0)
    for column in range(20):
        for restart in np.sort(random.choice(np.arange(10, 400, 10), 3, replace=False)):
            counters[restart:, column] = rates[restart:, column].cumsum()
    found = comove.find_pairs(counters, 0.85, window=60, every=7, transform="rate")
    expected = comove.find_pairs(rates[1:], 0.85, window=60, every=7)
    assert len(found) > 1000
    assert (found.a.tolist(), found.b.tolist()) == (expected.a.tolist(), expected.b.tolist())
    np.testing.assert_allclose(found.correlation, expected.correlation, atol=1e-9)


def test_counters_that_miss_the_same_scrapes_do_not_pair():
    counters = request_rates(np.random.default_rng(0))[:, ::4].cumsum(axis=0)
    counters[20::25, :3] = np.nan
    assert len(comove.find_pairs(counters, 0.6, window=60, transform="diff")) > 0
    assert len(comove.find_pairs(counters, 0.6, window=60, transform="rate")) == 0


def test_an_overnight_gap_reaches_no_analysis():
    random = np.random.default_rng(0)
    returns, opens = 3e-4 * random.standard_normal((300, 50)), np.arange(300) % 100 == 0
    returns[opens] += 0.01
    prices = 100 * np.exp(returns.cumsum(axis=0))
    prices[100:102, :20] = np.nan  # These open late, so their gap would come two steps on.
    for marked, linked in ((None, True), (opens, False)):
        table, options = Table(prices, np.arange(50), np.arange(300), opens=marked).timed(), {"transform": "returns"}
        assert bool(len(comove.find_pairs(table, 0.8, window=60, **options))) == linked
        assert (comove.find_entropy(table, 0.8, window=60, **options).clusters.min() < 50) == linked
        assert (comove.find_clusters(table, 0.8, **options).cluster.max() < 49) == linked
        assert (comove.find_similar(table, query=prices[:, 49], top=2, **options).correlation[1] > 0.8) == linked
        assert (comove.find_outliers(table, **options).correlation.min() > 0.5) == linked
