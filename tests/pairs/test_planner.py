import numpy as np
import pytest

import comove
from comove.pairs.filters.proposal import Request
from comove.pairs.filters.settings import PairSettings
from comove.pairs.planner import Planner
from comove.windows.window import Window
from tests import oracles
from tests.samples import grouped


def planners(values, shards=1, role="sketcher", **settings):
    """A planner for `shards` times as many series as `values` has, at each evaluation."""
    settings = PairSettings(**{"window": 256, "every": 32, "threshold": 0.9} | settings)
    window = Window(settings, values.shape[1])
    planner = Planner(settings, window, shards, role=role)
    return (planner for _ in window.feed(values))


@pytest.fixture(scope="module")
def noise():
    return np.random.default_rng(0).standard_normal((1800, 1000))


def test_each_kind_of_data_gets_its_method(noise):
    assert next(planners(noise, shards=200)).choose().method == "sketch"
    assert next(planners(noise[:, :100])).choose().method == "exact"
    assert next(planners(noise.cumsum(axis=0), shards=10, window=1024, threshold=0.97)).choose().method in (
        "dft",
        "dwt",
    )
    assert next(planners(noise.cumsum(axis=0), shards=10, threshold=0.6)).choose().method == "dense"


def test_the_plan_changes_in_a_crash_and_changes_back(noise):
    values = noise.copy()
    values[500:1000] += 4 * np.random.default_rng(1).standard_normal((500, 1))
    methods = [planner.choose().method for planner in planners(values, shards=10, role="monitor")]
    by_step = dict(zip(range(255, len(values), 32), methods, strict=True))
    assert [by_step[step] == "dense" for step in (479, 767, 991, 1407)] == [False, True, True, False]


def test_a_shard_of_big_data_signs_even_when_it_plans_a_product(noise):
    big, small = next(planners(noise, 30, every=1, threshold=0.2)), next(planners(noise[:, :100], 2))
    assert (big.choose().method, big.signs) == ("exact", True)
    assert (small.choose().method, small.signs) == ("exact", False)


def test_pairs_stay_right_while_the_method_changes(monkeypatch):
    random = np.random.default_rng(0)
    methods = iter(np.repeat(random.choice(["exact", "dense", "dft", "dwt", "sketch"], 40), 2).tolist())
    monkeypatch.setattr(Planner, "choose", lambda *_: Request(next(methods)))
    values = grouped(random, 300, 200, groups=20)
    found = comove.PairMonitor(200, 50, 4, threshold=0.8, recall=0.999999).update(values)
    for pairs, (_, window) in zip(found, oracles.windows(values, 50, 4), strict=True):
        true, missed = oracles.compare(pairs, oracles.correlations(window), 0.8)
        assert true and not missed


@pytest.mark.parametrize("max_lag", [0, 2])
def test_the_audit_counts_what_was_missed(max_lag):
    values = grouped(np.random.default_rng(0), 60, 20, groups=2)
    careless = comove.GridParameters(cell_bits=8, grids=1, differing_bits=200)
    exact = comove.find_pairs(values, 0.7, method="exact", max_lag=max_lag)
    sketched = comove.find_pairs(values, 0.7, method="sketch", grid=careless, max_lag=max_lag)
    # So few series are all audited.
    assert (sketched.summary.audit.found, sketched.summary.audit.pairs) == (len(sketched), len(exact))
    assert 0 < sketched.summary.audit.recall < 1
    assert exact.summary.audit.recall is None
