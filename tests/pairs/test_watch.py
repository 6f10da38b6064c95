import numpy as np
import pandas as pd
import pytest

import comove
from comove.pairs.engine import PairEngine
from comove.pairs.filters.proposal import Request
from comove.pairs.filters.settings import PairSettings
from comove.windows.window import Window
from tests import oracles
from tests.samples import coming_and_going, delayed, grouped


def best_of(by_lag, a, b, sign="both"):
    """The r and lag of each pair."""
    r = by_lag[:, a, b]
    best = np.nan_to_num(oracles.strength(r, sign), nan=-2).argmax(axis=0)
    r = r[best, np.arange(len(a))]
    return r, np.where(np.isnan(r), 0, best - len(by_lag) // 2)


@pytest.mark.parametrize(
    ("method", "sign", "max_lag", "remove"),
    [("dense", "both", 0, None), ("sketch", "positive", 2, None), ("dft", "negative", 1, "mean")],
)
def test_watched_pairs_have_their_r_in_every_window(method, sign, max_lag, remove):
    random = np.random.default_rng(0)
    values = coming_and_going(random, delayed(random, grouped(random, 150, 20), max_lag))
    watch = [random.permutation(20)[:2] for _ in range(40)] + [(3, 4), (4, 3), (3, 4)]
    shape = {"window": 30, "every": 2, "max_lag": max_lag, "remove": remove}
    found = comove.PairMonitor(20, threshold=0.9, method=method, sign=sign, watch=watch, **shape).update(values)
    for pairs, (_, by_lag) in zip(found, oracles.lagged_correlations(values, **shape), strict=True):
        r, lags = best_of(by_lag, *np.transpose(watch), sign)
        assert pairs.watched == pytest.approx(r, abs=1e-9, nan_ok=True)
        assert pairs.watched_lag.tolist() == lags.tolist()
    assert 0 < np.isnan([pairs.watched for pairs in found]).mean() < 0.5


def test_a_sketch_cannot_miss_a_watched_pair():
    values = grouped(np.random.default_rng(0), 60, 20, groups=2)
    blind = {"method": "sketch", "grid": comove.GridParameters(cell_bits=20, grids=1, differing_bits=0)}
    exact = comove.find_pairs(values, 0.7, method="exact")
    assert len(comove.find_pairs(values, 0.7, **blind)) < len(exact)
    assert len(comove.find_pairs(values, 0.7, watch=np.column_stack([exact.b, exact.a]), **blind)) == len(exact)


def test_watched_pairs_have_the_same_digits_after_a_restart():
    random = np.random.default_rng(0)
    values, settings = (
        coming_and_going(random, grouped(random, 90, 12)),
        PairSettings(window=20, threshold=0.99, max_lag=1),
    )
    watch, window = np.array([[7, 9], [0, 5], [3, 2], [0, 5]]), Window(settings, 12)
    running = PairEngine(settings, window, window)
    for step, (_, by_lag) in zip(window.feed(values), oracles.lagged_correlations(values, 20, 1), strict=True):
        restarted = Window(settings, 12)
        restarted.push(values[: step + 1])
        restarted.evaluate()
        results = []
        for engine in (running, PairEngine(settings, restarted, restarted)):
            engine.watch.set(watch)
            engine.evaluate(Request("exact"))
            results.append(engine.watch.results(two_pass=True))
        assert np.array_equal(*results, equal_nan=True)
        assert np.allclose(results[0], best_of(by_lag, *watch.T), equal_nan=True)


def test_a_frame_names_its_watched_pairs():
    frame = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [1, 3, 2, 4, None], "z": [4, 3, 2, 1, 0]})
    found = comove.find_pairs(frame, 0.99, window=4, watch=[("y", "x"), ("x", "z")])
    columns = found.watched.to_dict()
    assert list(zip(columns["time"], columns["a"], columns["b"], strict=True)) == [
        (step, *pair) for step in (3, 4) for pair in ("yx", "xz")
    ]
    assert columns["correlation"] == pytest.approx([0.8, -1, np.nan, -1], nan_ok=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: comove.PairMonitor(3, 10, threshold=0.9, watch=[(0, 3)]), "from 0 to 2"),
        (lambda: comove.PairMonitor(3, 10, threshold=0.9, watch=(0, 1)), "pairs of"),
        (lambda: comove.PairMonitor(3, 10, threshold=0.9, watch=[(1, 1)]), "two different"),
        (lambda: comove.find_pairs(np.eye(3), 0.9, watch=[(0, "SPY")]), "no series 'SPY'"),
        (lambda: comove.find_pairs(np.eye(3), 0.9, watch=["ab"]), "two different"),
    ],
)
def test_a_bad_watch_list_is_named(call, message):
    with pytest.raises(comove.InputError, match=message):
        call()
