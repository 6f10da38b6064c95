"""A small market that keeps all the services busy, and what its alerts must look like."""

import numpy as np

from tests import oracles
from tests.pipeline.simulation import step_of

MONITORS = """
[[correlation]]
name = "fast"
window = 24
every = 5
threshold = 0.85
transform = "diff"
method = "{method}"
watch = [["s7", "s1"], ["s0", "s2"], ["s1", "never"]]

[[correlation]]
name = "odd"
streams = ["*[13579]"]
window = 40
every = 3
threshold = 0.9
release = 0.8
sign = "positive"
transform = "none"
method = "{method}"

[[discord]]
name = "shapes"
streams = ["s1*"]
length = 8
window = 60

[[entropy]]
name = "all"
window = 16
every = 2
threshold = 0.85
transform = "diff"

[[entropy]]
name = "some"
streams = ["s2*", "s3*"]
window = 20
threshold = 0.8
transform = "diff"
"""


def market(seed, steps=420, series=48):
    """Groups that tighten and loosen, streams that come and go, and crashes."""
    random = np.random.default_rng(seed)
    phase = np.arange(steps)[:, None] / 25 + random.uniform(0, 6, series)
    factors = random.standard_normal((steps, 6))[:, np.arange(series) % 6] * random.choice([-1, 1], series)
    moves = factors + (0.7 + 0.5 * np.sin(phase)) * random.standard_normal((steps, series))
    for start in range(250, steps, 400):
        moves[start : start + 25] += 5 * random.standard_normal((len(moves[start : start + 25]), 1))
    values = 1000 + moves.cumsum(axis=0)
    values[random.random(values.shape) < 0.02] = np.nan
    for column in range(0, series, 3):
        start = random.integers(steps)
        values[slice(start) if column % 2 else slice(start, start + 200), column] = np.nan
    return [f"s{column}" for column in range(series)], values


def expected_pairs(config, names, values):
    """By monitor, as `oracles.pair_alerts` gives them."""
    expected = {}
    for monitor in config.correlation:
        columns = [index for index, name in enumerate(names) if monitor.streams == ["*"] or int(name[-1]) % 2]
        expected[monitor.name] = oracles.pair_alerts(
            values[:, columns],
            [names[index] for index in columns],
            monitor.threshold,
            monitor.settings.release_level,
            monitor.sign,
            support=monitor.support,
            window=monitor.window,
            every=monitor.every,
            transform=monitor.transform,
        )
    return expected


def as_events(alerts, monitor):
    return sorted((step_of(a), a["type"], a["a"], a["b"], a.get("reason")) for a in alerts if a["monitor"] == monitor)


def by_id(alerts):
    found = {alert["id"]: alert for alert in alerts}
    assert len(found) == len(alerts), "an id repeats"
    return found


def assert_true_and_alternating(alerts, monitor, names, values, steps=None):
    """For methods that may miss a pair. `steps` maps a `ts` to its row."""
    by_id(alerts)
    shape = {"window": monitor.window, "every": monitor.every, "transform": monitor.transform}
    windows, column, opened = dict(oracles.windows(values, **shape)), {name: i for i, name in enumerate(names)}, set()
    for alert in alerts:
        if alert["monitor"] == monitor.name:
            pair = alert["a"], alert["b"]
            window = windows[steps[alert["ts"]] if steps else step_of(alert)]
            r = oracles.correlations(window[:, [column[name] for name in pair]])[0, 1]
            assert (alert["type"] == "pair.broken") == (pair in opened)
            opened ^= {pair}
            if alert.get("reason") == "sat-out":
                assert np.isnan(r)
            else:
                size = oracles.strength(r, monitor.sign)
                assert abs(alert["correlation"] - r) < 1e-6
                assert size >= monitor.threshold if pair in opened else size < monitor.settings.release_level
