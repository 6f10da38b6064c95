"""Correlations of what a common factor leaves."""

from functools import lru_cache

import numpy as np
import pandas as pd
import pytest

import comove
from comove.kernels.windows.moments import EXPLAINED, FRESH, HOLE, IS_FACTOR, NO_FACTOR, UPDATED
from comove.pairs.audit import Audit
from comove.pairs.filters.proposal import Request
from comove.pairs.filters.settings import METHODS, PairSettings
from comove.pairs.filters.sketch import Sketcher, random_basis
from comove.pairs.hysteresis import Hysteresis
from comove.windows.keys import to_keys
from comove.windows.settings import WindowSettings
from comove.windows.window import Window, evaluate_together, views_at
from tests import oracles
from tests.samples import coming_and_going, delayed, grouped, in_blocks, roughened, with_market


def sample(random, steps, series, kind):
    values = with_market(random, grouped(random, steps, series), random.choice([1, 30]))
    values = values.cumsum(axis=0) if random.integers(2) else values
    if kind == "steady":
        return values
    # At its wildest scales, a few series would be all that there is to the mean.
    return coming_and_going(random, values) if kind == "changing" else roughened(random, values, kind == "wild")


@lru_cache(maxsize=1)
def random_case(seed, lags):
    random = np.random.default_rng(seed)
    series, remove = int(random.choice([5, 40, 300])), "mean" if seed % 3 else 0
    shape = {
        "window": int(random.choice([16, 50, 97])),
        "every": int(random.choice([1, 3, 8] if series < 100 else [7, 20, 60])),
        "transform": str(random.choice(["none", "diff"])),
        "max_lag": lags * int(random.choice([0, 0, 2, 19 if series < 100 else 1])),
        "remove": remove,
    }
    threshold, sign = random.choice([0.6, 0.8, 0.9]), str(random.choice(["both", "positive", "negative"]))
    values = sample(random, 200, series, ["steady", "changing", "rough", "wild"][seed % 4])
    return values, shape, threshold, sign, list(oracles.lagged_correlations(values, **shape))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(8))
def test_agrees_with_least_squares(method, seed):
    values, shape, threshold, sign, expected = random_case(seed, lags=method != "statstream")
    monitor = comove.PairMonitor(values.shape[1], threshold=threshold, sign=sign, method=method, **shape)
    found = [pairs for block in in_blocks(np.random.default_rng(seed), values) for pairs in monitor.update(block)]
    true, missed = oracles.compare_lagged(found, expected, threshold, sign)
    assert true
    assert missed <= (0.001 * true + 1 if method in ("auto", "sketch", "statstream") else 0)


@pytest.mark.parametrize("kind", ["steady", "changing"])
@pytest.mark.parametrize("remove", ["mean", 0])
@pytest.mark.parametrize("market", [1, 1000])
def test_sums_and_sketches_are_updated_however_much_the_factor_explains(kind, remove, market):
    random = np.random.default_rng(0)
    values = with_market(random, delayed(random, grouped(random, 200, 60), 2), market)
    values[:, 1:] = coming_and_going(random, values[:, 1:]) if kind == "changing" else values[:, 1:]
    window = Window(WindowSettings(window=64, every=3, max_lag=2, remove=remove), 60)
    sketcher, before, updated, taking_part = Sketcher(window), {}, 0, 0
    for _ in window.feed(values):
        for lag in (-2, 0, 1):
            a, b = views_at(lag, window, window)
            r = a.standardised(np.arange(60), float) @ b.standardised(np.arange(60), float).T
            gain = a.change * np.repeat([1, -1], a.change.shape[1] // 2) @ b.change.T
            slid, both = before.get(lag, 0) * np.outer(a.decay, b.decay) + gain, np.ix_(a.status == 0, b.status == 0)
            assert np.abs(slid - r)[both].max(initial=0) < 1e-10
            before[lag] = r
        sketcher.signatures()
        rows = window.active()
        assert (
            np.abs(np.sort(sketcher.coordinates[rows]) - np.sort(window.standardised(rows) @ random_basis(64))).max()
            < 1e-3
        )
        updated, taking_part = updated + np.sum(window.status == UPDATED), taking_part + len(rows)
    assert updated > 0.9 * taking_part


@pytest.mark.parametrize("method", METHODS)
def test_a_sliver_of_a_series_is_exact_and_less_sits_out(method):
    market, own, noise = np.random.default_rng(0).standard_normal((3, 120))
    slivers = [market + size * (own + noise * index / 9) for index, size in enumerate([1e-2, 1e-4, 1e-6, 1e-10])]
    values = np.column_stack([market, *slivers, 3 * market + 1e5])
    found = comove.PairMonitor(6, 40, threshold=0.8, method=method, remove=0).update(values)
    for pairs, (_, window) in zip(found, oracles.windows(values, 40), strict=True):
        assert oracles.compare(pairs, oracles.correlations(window, 0), 0.8) == (3, 0)


def hard_numbers():
    """Two series in each of the ways that break running sums, with the window to take them in."""
    x, noise = np.random.default_rng(0).standard_normal((2, 60))
    y, early = x + noise / 3, np.arange(60) < 25
    yield pytest.param([3, 1, 1e13, 4, 1, 5, 9, 2, 6, 5], [2, 7, 1, -1e13, 8, 2, 5, 3, 8, 4], 5, id="spikes")
    yield pytest.param(1e9 + x, 1e9 + y, 20, id="offset")
    yield pytest.param(np.where(early, 1e9, 1) + x, y, 20, id="jump")
    yield pytest.param(*(1e9 + np.rint([x, y]) * np.spacing(1e9)), 20, id="last bits")
    yield pytest.param(x, np.where(early, np.inf, y), 20, id="hole")


@pytest.mark.parametrize(("x", "y", "window"), list(hard_numbers()))
@pytest.mark.parametrize(("remove", "scale"), [("mean", 1), ("mean", 1e-200), (0, 1e200), (2, 1)])
def test_hard_numbers_in_a_member_or_in_the_factor(x, y, window, remove, scale):
    others = grouped(np.random.default_rng(1), len(x), 4, groups=1)
    values = np.column_stack([x, y, others, np.full(len(x), 0.3)]) * scale
    expected = list(oracles.lagged_correlations(values, window, 0, remove=remove))
    for method in METHODS:
        monitor = comove.PairMonitor(7, window, threshold=0.3, method=method, remove=remove, recall=0.999999)
        true, missed = oracles.compare_lagged(monitor.update(values), expected, 0.3, "both")
        assert true and not missed


@pytest.mark.parametrize("method", METHODS)
def test_a_pair_exactly_at_the_threshold_is_reported_whatever_came_before(method):
    before = np.random.default_rng(0).standard_normal((40, 3))
    values = np.vstack([before, np.transpose([[1, 2, 3, 4], [1, 3, 2, 4], [1, -1, -1, 1]])])
    found = comove.PairMonitor(3, 4, threshold=0.8, method=method, remove=2).update(values)
    assert found[-1].correlation.tolist() == [0.8]


def test_a_million_steps_of_drift():
    values = (grouped(np.random.default_rng(0), 1_000_000, 5, groups=2) + 0.05).cumsum(axis=0)
    last = comove.PairMonitor(5, 8000, 1000, threshold=0.01, remove="mean").update(values)[-1]
    expected = oracles.correlations(values[-8000:], "mean")[np.triu_indices(5, 1)]
    assert last.correlation == pytest.approx(expected, abs=1e-9)


def test_two_thousand_copies_are_all_pairs_unless_they_are_the_factor():
    index, x = np.random.default_rng(0).standard_normal((2, 64, 1))
    values = np.hstack([index, np.tile(x, 2000)])
    assert len(comove.find_pairs(values, 0.9, remove=0)) == 1_999_000
    assert comove.find_clusters(values, 0.9, remove=0).sizes.tolist() == [2000]
    assert not len(comove.find_pairs(values[:, 1:], 0.9, remove="mean"))


def test_each_reason_to_sit_out_is_told_apart():
    values = np.random.default_rng(0).standard_normal((30, 4))
    values[:, 1], values[12:, 2], values[20:, 0] = 2 - values[:, 0], np.nan, np.nan
    window = Window(WindowSettings(window=10, every=10, remove=0), 4)
    assert [window.status.tolist() for _ in window.feed(values)] == [
        [IS_FACTOR, EXPLAINED, FRESH, FRESH],
        [IS_FACTOR, EXPLAINED, HOLE, FRESH],
        [HOLE, NO_FACTOR, HOLE, NO_FACTOR],
    ]


def test_the_mean_of_two_would_pair_any_two():
    assert not len(comove.find_pairs(np.random.default_rng(0).standard_normal((30, 2)), 0.5, remove="mean"))


@pytest.mark.parametrize("remove", ["mean", 12])
def test_a_constant_factor_removes_nothing(remove):
    shares = np.exp(grouped(np.random.default_rng(0), 90, 12) / 9)
    values = np.column_stack([shares / shares.sum(axis=1, keepdims=True), np.full(90, 0.3)])
    plain, removed = (comove.find_pairs(values, 0.6, window=30, remove=what) for what in (None, remove))
    assert len(plain) and removed.correlation == pytest.approx(plain.correlation, abs=1e-12)


@pytest.mark.parametrize("max_lag", [0, 3])
def test_the_factor_keeps_no_trace_of_spikes_leavers_or_the_order_of_columns(max_lag):
    random = np.random.default_rng(0)
    values = coming_and_going(random, with_market(random, grouped(random, 200, 50), 1)) + random.choice([0, 1e9], 50)
    values[40, 3], values[:, 4], values[90:, 4] = 1e13, 1e90 * values[:, 4], np.nan
    settings = WindowSettings(window=30, every=2, max_lag=max_lag, remove="mean")
    window = Window(settings, 50)
    for step in window.feed(values):
        first = max(0, step + 1 - settings.history)
        restarted = Window(settings, 50, first)
        restarted.push(values[first : step + 1, random.permutation(50)])
        restarted.evaluate()
        for ours, theirs in zip(window.views, restarted.views, strict=True):
            assert np.array_equal(ours.factor, theirs.factor)


@pytest.mark.parametrize("method", ["exact", "dense", "dft"])
@pytest.mark.parametrize(("remove", "max_lag"), [("mean", 0), ("mean", 2), ("index", 1)])
def test_windows_evaluated_together_give_what_one_gives(method, remove, max_lag):
    random = np.random.default_rng(1)
    values = sample(random, 150, 71, "changing")
    values[:45, 25:30] = values[:20, 70] = np.nan
    shape = {"window": 40, "every": 5, "threshold": 0.7, "max_lag": max_lag, "method": method}
    expected = comove.PairMonitor(71, remove=remove if remove == "mean" else 70, **shape).update(values)
    settings = PairSettings(remove=remove, release=0.7, **shape)
    left, right, third = windows = [Window(settings, series) for series in (25, 40, 0)]
    hysteresis, audit = Hysteresis(settings, left, right), Audit()
    for pairs in expected:
        left.grow(30 if pairs.step >= 45 else 25)
        third.grow(int(pairs.step >= 20))
        for window, first in zip(windows, (0, 30, 70), strict=True):
            window.push(values[window.next_step : pairs.step + 1, first : first + len(window)])
        evaluate_together(windows, [] if remove == "mean" or pairs.step < 50 else [(2, 0)])
        hysteresis.update(Request(method))
        between = (pairs.a < 30) & (pairs.b >= 30) & (pairs.b < 70)
        assert hysteresis.open.tolist() == to_keys(pairs.a, pairs.b - 30)[between].tolist()
        r, lags = hysteresis.engine.verifier.look_up(hysteresis.open)
        assert r == pytest.approx(pairs.correlation[between], abs=1e-9)
        assert lags.tolist() == pairs.lag[between].tolist()
        audit.check(settings, left, right, hysteresis.open)
    assert audit.pairs > 100 and audit.recall == 1


def test_auto_plans_for_the_residuals():
    random = np.random.default_rng(0)
    values = with_market(random, random.standard_normal((256, 6000)), 9)
    monitor = comove.PairMonitor(6000, 256, 32, threshold=0.9, remove="mean")
    monitor.update(values)
    assert "dense" not in monitor.summary.methods  # As it would be, with the market in.


def test_a_frame_names_the_series_to_remove():
    random = np.random.default_rng(0)
    values = with_market(random, grouped(random, 50, 6, groups=2), 1)
    frame = pd.DataFrame(values, columns=["a", "mean", "b", "c", "d", "e"])
    for name, remove in (("b", 2), ("series:mean", 1), ("mean", "mean")):
        matrix = oracles.correlations(values, remove)
        expected = matrix[np.triu(np.abs(matrix) >= 0.1, 1)]
        assert comove.find_pairs(frame, 0.1, remove=name).correlation == pytest.approx(expected)


def test_a_search_is_of_the_series_as_they_are():
    random = np.random.default_rng(0)
    values = with_market(random, grouped(random, 75, 200), 1)
    monitors = [comove.PairMonitor(200, 64, 4, threshold=0.9, remove=remove) for remove in (None, 7)]
    for block in (values[:64], values[64:]):
        plain, removed = ((monitor.update(block), monitor.search(like=7))[1] for monitor in monitors)
        assert removed.series.tolist() == plain.series.tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: comove.PairMonitor(3, 10, threshold=0.9, remove=3), "from 0 to 2"),
        (lambda: comove.PairMonitor(3, 10, threshold=0.9, remove="SPY"), "'mean' or a series' number"),
        (lambda: comove.PairMonitor(3, 10, threshold=0.9, remove=True), "remove must be"),
        (lambda: comove.EntropyMonitor(3, 10, threshold=0.9, remove="SPY"), "'mean' or a series' number"),
        (lambda: comove.find_pairs(np.eye(3), 0.9, remove="SPY"), "no series 'SPY'"),
        (lambda: comove.find_clusters(np.eye(3), 0.9, remove=[0, 3]), "no series 3"),
        (lambda: comove.find_pairs(np.eye(3), 0.9, remove=False), "no series False"),
    ],
)
def test_a_bad_factor_is_named(call, message):
    with pytest.raises(comove.InputError, match=message):
        call()
