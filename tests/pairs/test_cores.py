"""Filtering a core once for many windows."""

import gc
import pickle

import numpy as np
import pytest

import comove
from comove.entropy import structure
from comove.kernels import narrow
from comove.pairs import monitor as monitors
from comove.pairs.filters import core as core_filter
from comove.pairs.filters.exhaustive import EveryPair
from comove.pairs.filters.scan import NarrowScan
from comove.pairs.filters.settings import PairSettings
from comove.pairs.filters.sketch import narrow_signatures_of, random_basis
from comove.windows.core import Core
from comove.windows.keys import from_keys, to_keys
from comove.windows.settings import SIGNS
from comove.windows.window import Window
from tests import oracles
from tests.pairs.plans import plan_at_random
from tests.samples import coming_and_going, delayed, grouped, in_blocks, roughened, with_market


def rounded(unit):
    narrow.round_rows(unit.astype(np.float32), out := narrow.room_for(*unit.shape), 0)
    return out


@pytest.mark.parametrize("seed", range(12))
def test_a_narrow_product_misses_nothing_and_proposes_little_else(seed):
    random = np.random.default_rng(seed)
    within, sign, length = seed % 2 == 0, list(SIGNS)[seed % 3], random.choice([2, 7, 64, 1001])
    left, right = (
        oracles.standardised(random.standard_t(random.choice([1, 30]), (length, size))).T.copy()
        for size in random.choice([2, 5, 65, 257, 700], 2)
    )
    right = left if within else right
    strengths = oracles.strength(left @ right.T, sign)
    strengths = np.where(np.tri(*strengths.shape, dtype=bool), -1, strengths) if within else strengths
    sides = rounded(left), rounded(right)
    scan = NarrowScan(*sides, np.arange(len(left)), np.arange(len(right)), within)
    cut = max(0.01, np.quantile(strengths, 0.99, method="higher"))
    a, b = from_keys(keys := scan.propose(SIGNS[sign], cut).keys)
    assert np.isin(to_keys(*np.nonzero(strengths >= cut)), keys).all() and (np.diff(keys) > 0).all()
    assert (strengths[a, b] >= cut - 4 * (sides[0].error[a] + sides[1].error[b])).all()
    if strengths.max() > 0.01:
        assert strengths[from_keys(scan.propose(SIGNS[sign], 2, strongest=0).closest)].max() == strengths.max()


def eventful(random, steps, series, max_lag):
    """With a crash, and one of: joining series, a market that comes and goes, or every kind of roughness."""
    values = with_market(random, delayed(random, grouped(random, steps, series), max_lag), random.choice([0, 1, 30]))
    crash = random.integers(steps)
    values[crash : crash + 9] = with_market(random, values[crash : crash + 9], 8)
    values = values.cumsum(axis=0) if random.integers(2) else values
    if (kind := random.integers(3)) == 0:
        return np.where(np.arange(steps)[:, None] < random.integers(-steps, steps, series), np.nan, values)
    return coming_and_going(random, values) if kind == 1 else roughened(random, values, random.integers(2))


@pytest.mark.parametrize("seed", range(48))
def test_any_core_gives_the_pairs_of_every_window(seed, monkeypatch):
    random = np.random.default_rng(seed)
    methods = [["exact"], ["dft", "dwt"], ["sketch"], ["exact", "dense", "dft", "dwt"]][seed % 4]
    plan_at_random(monkeypatch, random, methods)
    monkeypatch.setattr(monitors, "all_pairs", lambda *_: None)
    monkeypatch.setattr(monitors, "all_pairs_afresh", lambda *_: None)
    monkeypatch.setattr(EveryPair, "suits", lambda *_: False)
    series, remove = int(random.choice([6, 40, 40, 280])), [None, "mean", 0][seed % 3]
    shape = {
        "window": int(random.choice([16, 50, 97])),
        "every": int(random.choice([1, 2, 5] if series < 100 else [7])),
        "max_lag": int(random.choice([0, 0, 2])),
        "remove": remove,
    }
    threshold, sign = random.choice([0.6, 0.8, 0.9, 0.97]), str(random.choice(list(SIGNS)))
    values = eventful(random, 170, series, shape["max_lag"])
    min_lag = int(random.integers(shape["max_lag"] + 1))
    monitor, found = (
        comove.PairMonitor(series, threshold=threshold, sign=sign, min_lag=min_lag, recall=0.999999, **shape),
        [],
    )
    for block in in_blocks(random, values):
        found += monitor.update(block)
        monitor = pickle.loads(pickle.dumps(monitor))
    allowed = (np.abs(np.arange(-shape["max_lag"], shape["max_lag"] + 1)) >= min_lag)[:, None, None]
    expected = [(step, np.where(allowed, r, np.nan)) for step, r in oracles.lagged_correlations(values, **shape)]
    _, missed = oracles.compare_lagged(found, expected, threshold, sign)
    assert not missed


def test_a_pair_that_the_core_hides_is_found_when_both_series_jump(monkeypatch):
    passes, new_pass = [], core_filter._Pass
    monkeypatch.setattr(core_filter, "_Pass", lambda *arguments: passes.append(0) or new_pass(*arguments))
    values = np.random.default_rng(0).standard_normal((400, 1500))
    values[:, 1] = values[:, 0]
    values[300, [700, 1400]] = 100
    found = comove.PairMonitor(1500, 256, threshold=0.9).update(values)
    assert [list(zip(pairs.a, pairs.b, strict=True)) for pairs in found] == [[(0, 1)]] * 45 + [
        [(0, 1), (700, 1400)]
    ] * 100
    assert 1 <= len(passes) <= 4


def test_a_cores_signatures_are_the_signs_of_its_projections():
    values = np.random.default_rng(0).standard_normal((400, 300))
    values[-1, :20] = 1000
    window = Window(PairSettings(window=400, threshold=0.9), 300)
    list(window.feed(values))
    projections = oracles.standardised(values[-301:]).T @ random_basis(400)[:301]
    signatures = narrow_signatures_of(Core(window, 301), np.arange(300))
    differing = np.unpackbits(signatures.view(np.uint8), axis=1, bitorder="little") != (projections < 0)
    assert differing.mean() < 0.006 and np.abs(projections[differing]).max(initial=0) < 0.05


@pytest.mark.parametrize("remove", [None, "mean"])
def test_entropy_is_the_same_on_cores(monkeypatch, remove):
    random = np.random.default_rng(5)
    values, options = eventful(random, 150, 200, 0), {"window": 50, "threshold": 0.85, "remove": remove}
    expected = comove.EntropyMonitor(200, **options).update(values)
    plan_at_random(monkeypatch, random, ["exact", "dwt"])
    monkeypatch.setattr(structure, "_FEW", 0)
    found = comove.EntropyMonitor(200, **options).update(values)
    assert [point.labels.tolist() for point in found] == [point.labels.tolist() for point in expected]


@pytest.mark.parametrize("method", ["exact", "sketch"])
def test_a_core_is_freed_without_the_garbage_collector(method):
    monitor = comove.PairMonitor(2000, 128, threshold=0.8, method=method)
    gc.collect()
    gc.disable()
    try:
        monitor.update(grouped(np.random.default_rng(0), 500, 2000, groups=1000))
        held = sum(type(each) is Core for each in gc.get_objects())
    finally:
        gc.enable()
    assert held <= 2 < monitor.summary.cores
