"""Trading sessions and counters, through the analyses that store or cut a table before they use it."""

from dataclasses import replace

import numpy as np
import pytest

import comove
from comove.cointegration.levels import Levels
from comove.report.overview import overview
from comove.tables.table import Table
from comove.windows.settings import WindowSettings
from tests.oracles import prepared

STEPS, SERIES = 600, 120


@pytest.fixture(params=["returns", "rate"])
def case(request):
    """A table whose series all jump at each open, and the table of what an analysis should see instead."""
    random, opens = np.random.default_rng(0), np.arange(STEPS) % 50 == 0
    moves = 20 + 3 * random.standard_normal((STEPS, SERIES // 4)).repeat(4, axis=1)
    moves += random.standard_normal(moves.shape) + 500 * opens[:, None]
    values = np.exp(1e-4 * moves.cumsum(axis=0)) if request.param == "returns" else moves.cumsum(axis=0)
    if request.param == "rate":
        values[333:, ::3] -= values[332, ::3]
    table = Table(values, np.array([f"s{number}" for number in range(SERIES)]), np.arange(STEPS), opens=opens).timed()
    return table, request.param, Table(prepared(values, request.param, 0, opens)[1:], table.names, table.times[1:])


def columns(table, span):
    return replace(table, values=table.values[:, span], names=table.names[span])


def test_an_index_keeps_them_for_later_series_and_for_queries(case, tmp_path):
    table, transform, seen = case
    comove.build_index(columns(table, slice(50)), tmp_path / "index", transform=transform)
    comove.extend_index(replace(columns(table, slice(50, None)), opens=None).timed(), tmp_path / "index")
    found = comove.SearchIndex(tmp_path / "index").search(query=table.values[:, 48], top=SERIES)
    expected = comove.find_similar(seen, query=seen.values[:, 48], top=SERIES)
    assert found.series.tolist() == expected.series.tolist()
    np.testing.assert_allclose(found.correlation, expected.correlation, atol=1e-6)


def test_indexes_of_different_hours_are_not_searched_as_one(case, tmp_path):
    table, transform, _ = case
    for name, opens in (("a", table.opens), ("b", None)):
        comove.build_index(replace(table, opens=opens).timed(), tmp_path / name, transform=transform)
    with pytest.raises(comove.InputError, match="trading hours"):
        comove.SearchIndex(tmp_path / "a", tmp_path / "b")


def test_a_pursuit_keeps_them_when_its_target_starts_late(case):
    table, transform, seen = case
    target = np.where(np.arange(STEPS) < 70, np.nan, table.values[:, 0])
    found = comove.pursue(columns(table, slice(1, None)), target=target, transform=transform, atoms=3)
    expected = comove.pursue(seen.values[70:], like=0, atoms=3)
    assert found.series.tolist() == table.names[expected.series].tolist()
    np.testing.assert_allclose(found.weight, expected.weight)


def test_tuning_samples_the_pairs_that_a_monitor_would_see(case):
    table, transform, seen = case
    options = {"window": 100, "every": 50, "recall": 0.9, "pairs": 400}
    measured = comove.tune(table, 0.9, transform=transform, **options).measured
    assert measured.true > 0
    assert measured.true == comove.tune(seen, 0.9, **options).measured.true


def test_an_overview_chooses_the_transform_and_keeps_the_sessions(case):
    table, transform, seen = case
    found = overview(table, None if transform == "rate" else transform, threshold=0.8)
    assert found.transform == transform
    expected = overview(seen, "none", threshold=0.8)
    np.testing.assert_allclose(found.correlogram, expected.correlogram, atol=1e-5)
    np.testing.assert_allclose(found.curve.found.entropy, expected.curve.found.entropy)


def test_the_spread_of_counters_is_of_their_rates():
    levels = Levels(WindowSettings(window=3, transform="rate"))
    levels.push(0, np.array([[100.0], [104], [110], [5]]))
    assert levels.latest_with(levels, np.array([0]), np.array([0])) == (5, 5)
    assert levels.centred(np.array([0]))[0] == 5
