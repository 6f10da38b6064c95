"""A monitor's results depend on the streams alone: not on their columns, the blocks, or restarts."""

import json

import numpy as np
import pytest

from comove.entropy import EntropyMonitor
from tests import oracles, samples
from tests.clusters import oracle


def eventful(random, steps, series, window):
    """Prices that lock together and come apart, and whose streams come and go."""
    returns = samples.grouped(random, steps, series, groups=8)
    for start in range(5 * window, steps, 13 * window):
        locked = random.random(series) < random.uniform(0.5, 1)
        span = returns[start : start + random.choice([1, 14]) * window]
        span[:, locked] += 6 * random.standard_normal((len(span), 1))
    prices = np.exp(0.01 * returns.cumsum(axis=0))
    prices[random.random(prices.shape) < 0.005] = np.nan
    for _ in range(series):
        start = random.integers(steps)
        prices[start : start + random.integers(3 * window), random.integers(series)] = np.nan
    return prices


def described(point, names):
    numbers = repr((point.step, point.entropy, point.clusters, point.series))
    if not (alert := point.alert):
        return numbers, None
    changes = [[names[part].tolist() for part in (change.members, *change.parts)] for change in alert.changes]
    return numbers, (alert.direction, alert.low, alert.high, alert.since, changes)


@pytest.mark.parametrize(
    ("seed", "window", "every", "remove"),
    [
        (0, 20, 1, None),
        (1, 21, 4, None),
        (2, 12, 7, None),
        (3, 10, 13, None),
        (4, 30, 2, None),
        (5, 20, 3, "mean"),
        (6, 20, 3, 0),
    ],
)
def test_restarts_with_other_columns_and_blocks_change_nothing(seed, window, every, remove):
    random = np.random.default_rng(seed)
    series, settings = 24, {"window": window, "every": every, "threshold": 0.85, "transform": "returns"}
    values = eventful(random, 40 * max(window, every), series, max(window, every))
    if remove is not None:  # A factor of its own, so that removing it leaves the events.
        values[:, 0] = np.exp(random.standard_normal(len(values)))
    names = np.array([f"stream {index:02}" for index in range(series)] + ["unused"] * 5)
    padded = np.hstack([values, np.full((len(values), 5), np.nan)])
    expected = [described(point, names) for point in EntropyMonitor(series, remove=remove, **settings).update(values)]
    assert any(alert for _, alert in expected)
    settings["remove"] = "stream 00" if remove == 0 else remove

    found, done, monitor = [], 0, EntropyMonitor(0, **settings)
    while done < len(values):
        snapshot, first = json.dumps(monitor.snapshot()), max(0, done - monitor.history - random.choice([0, 0, 3]))
        columns = random.permutation(len(names))
        monitor = EntropyMonitor(0, **settings, first_step=first)
        monitor.grow(len(columns))
        monitor.set_factor(int(np.argmin(columns)) if remove == 0 else None)
        for block in samples.in_blocks(random, padded[first:done, columns]):
            monitor.replay(block)
        monitor.restore(json.loads(snapshot))
        stop = done + random.integers(1, window)
        for block in samples.in_blocks(random, padded[done:stop, columns], longest=6):
            found += [described(point, names[columns]) for point in monitor.update(block, names[columns])]
        done = stop
    assert found == expected


def test_growing_late_and_reusing_a_column_change_nothing():
    settings = {"window": 20, "every": 3, "threshold": 0.85, "transform": "returns"}
    values = eventful(np.random.default_rng(5), 800, 24, 20)
    names = np.array([f"stream {index:02}" for index in range(24)])
    monitor = EntropyMonitor(0, **settings)
    handover = 60 + monitor.history + 3 + 1
    values[:7] = values[:50, 12:] = values[60:, 0] = values[:handover, 23] = np.nan
    expected = [described(point, names) for point in EntropyMonitor(24, **settings).update(values)]
    assert any(alert for _, alert in expected)

    found = []
    for start, stop, columns in [
        (0, 7, []),
        (7, 50, range(12)),
        (50, handover, range(23)),
        (handover, 800, [23, *range(1, 23)]),
    ]:
        monitor.grow(len(columns))
        own = names[list(columns)]
        found += [described(point, own) for point in monitor.update(values[start:stop, list(columns)], own)]
    assert found == expected


def test_a_few_series_are_clustered_again_against_the_factor_of_all():
    random = np.random.default_rng(0)
    values = samples.with_market(random, samples.grouped(random, 50, 30), 3)
    monitor, among = EntropyMonitor(30, 20, threshold=0.7, remove="mean"), np.arange(30) < 12
    monitor.update(values)
    for step in (49, 48, 43):
        residuals = oracles.residuals(values[step - 19 : step + 1], "mean")
        assert oracle.as_sets(monitor._past.clusters(step, among)) == oracle.clusters(residuals[:, among], 0.7)


def test_all_sit_out_until_the_named_series_has_a_column():
    values = samples.grouped(np.random.default_rng(0), 22, 6)
    monitor = EntropyMonitor(0, 20, threshold=0.7, remove="index")
    monitor.grow(6)
    assert [point.series for point in monitor.update(values[:21])] == [0, 0]
    monitor.set_factor(4)
    assert oracle.as_sets(monitor.update(values[21])[0].labels) == oracle.clusters(values[2:], 0.7, remove=4)


def test_history_and_snapshot_are_small():
    monitor = EntropyMonitor(3, window=200, threshold=0.8, transform="diff")
    monitor.update(samples.grouped(np.random.default_rng(0), 2500, 3, walk=True))
    assert monitor.history < 2 * 200
    assert len(json.dumps(monitor.snapshot())) < 6000


def test_a_baseline_is_kept_unless_it_names_another_threshold():
    random = np.random.default_rng(0)
    values = random.standard_normal((400, 40)) + 1.3 * random.standard_normal((400, 1))
    values[320:] += 10 * random.standard_normal((80, 1))
    old = EntropyMonitor(40, 40, threshold=0.95)
    old.update(values[:300])
    snapshot = json.loads(json.dumps(old.snapshot()))

    def alerts(snapshot):
        new = EntropyMonitor(40, 40, threshold=0.8, first_step=300 - old.history)
        new.replay(values[300 - old.history : 300])
        new.restore(snapshot)
        return [point.alert for point in new.update(values[300:]) if point.alert]

    assert not alerts(snapshot)
    assert alerts({key: value for key, value in snapshot.items() if key != "threshold"})
