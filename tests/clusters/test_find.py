import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

import comove
from comove import InputError, find_clusters
from comove.clusters import sketch, tree
from comove.pairs.filters.sign_grid import SignGrid
from tests import oracles, samples
from tests.clusters import oracle
from tests.ragged import oracle as ragged


@pytest.fixture
def many_cells(monkeypatch):
    """A set this small would otherwise need no grid."""
    monkeypatch.setattr(SignGrid, "cheapest", lambda grid, *_: (grid.shapes[3], 1e9))


def whole_window(values, transform):
    """Its values, and their correlations."""
    window = ragged.prepared(values, transform, (len(values) - (transform != "none")) // 10)
    return window, ragged.correlations(window)


@pytest.mark.parametrize("seed", range(18))
def test_every_cut_equals_scipy(seed):
    random = np.random.default_rng(seed)
    series, sign = [7, 64, 65, 300, 700, 1300][seed % 6], ["both", "positive", "negative"][seed // 6]
    transform = random.choice(["none", "diff"])
    values = samples.grouped(random, random.integers(20, 70), series, random.choice([1, 5, 90]), walk=seed % 4 == 0)
    values = samples.roughened(random, values)
    window, matrix = whole_window(values, transform)
    given = {"sign": sign, "matrix": matrix}
    comove.set_threads(1 + seed % 3)
    found = find_clusters(values, 0.9, transform=transform, sign=sign)
    columns, linkage = oracle.dendrogram(window, **given)
    assert found.tree.members.tolist() == columns.tolist()
    np.testing.assert_allclose(1 - found.tree.strength, linkage[:, 2], rtol=0, atol=1e-12)
    expected = matrix[found.tree.a, found.tree.b]
    np.testing.assert_allclose(found.tree.correlation, expected, rtol=0, atol=1e-12)
    assert oracle.as_sets(found.cluster) == oracle.clusters(window, 0.9, **given)
    assert (np.diff(found.sizes) <= 0).all()
    for threshold in (0.3, 0.75, 0.97):
        assert oracle.as_sets(found.cut(threshold).cluster) == oracle.clusters(window, threshold, **given)
    for count in (1, 2, len(columns) // 2 + 1):
        assert oracle.as_sets(found.cut(count=count).cluster) == oracle.clusters(window, count=count, **given)


@pytest.mark.parametrize("noise", [1e-2, 1e-4])
def test_links_too_alike_for_float32_are_ranked_exactly(monkeypatch, noise):
    monkeypatch.setattr(tree, "_WAITING_EDGES_PER_SERIES", 1)
    random = np.random.default_rng(0)
    values = random.standard_normal((30, 1)) + noise * random.standard_normal((30, 600))
    found = find_clusters(values, count=40)
    np.testing.assert_allclose(1 - found.tree.strength, oracle.dendrogram(values)[1][:, 2], rtol=0, atol=1e-14)
    assert oracle.as_sets(found.cluster) == oracle.clusters(values, count=40)


def test_ties_do_not_depend_on_threads():
    values = np.random.default_rng(0).integers(2, size=(12, 1500))
    trees = []
    for threads in (1, 3):
        comove.set_threads(threads)
        found = find_clusters(values, count=700)
        trees.append((found.tree.a.tolist(), found.tree.b.tolist(), found.cluster.tolist()))
    assert len(found.sizes) == 700
    assert trees[0] == trees[1]


@pytest.mark.parametrize("method", ["exact", "sketch"])
def test_copies_are_one_cluster_in_bounded_memory(many_cells, method):
    values = np.random.default_rng(0).standard_normal((20, 1)) * np.linspace(-5, 5, 4000)
    comove.set_threads(2)
    find_clusters(values[:, :100], 0.9, method=method)
    tracemalloc.start()
    found = find_clusters(values, 0.9, method=method)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found.sizes.tolist() == [4000]
    assert peak < 4000**2 / 2 * 2


@pytest.mark.parametrize("method", ["exact", "sketch"])
@pytest.mark.parametrize("scale", [1, 1e90, 1e-90])
def test_a_link_at_the_threshold_is_settled_exactly(many_cells, method, scale):
    values = (1e9 + np.array([[1, 1], [2, 3], [3, 2], [4, 4]])) * 2.0 ** round(np.log2(scale))
    assert find_clusters(values, 0.8 - 1e-12, method=method).cluster.tolist() == [0, 0]
    assert find_clusters(values, 0.8 + 1e-12, method=method).cluster.tolist() == [0, 1]


@pytest.mark.parametrize("method", ["exact", "sketch"])
def test_constant_series_sit_out(many_cells, method):
    values = np.tile([0.3, 1.81], (1000, 1))
    found = find_clusters(values, 0.5, method=method)
    assert found.cluster.tolist() == [-1, -1]
    assert found.attendance.constant.tolist() == [1, 1]
    found = find_clusters(np.column_stack([values, np.arange(1000)]), 0.5, method=method)
    assert {name: column.tolist() for name, column in found.to_dict().items()} == {"series": [2], "cluster": [0]}


@pytest.mark.parametrize("sign", ["both", "positive", "negative"])
def test_a_sketch_equals_scipy_on_groups(many_cells, sign):
    random = np.random.default_rng(3)
    values = samples.roughened(random, samples.grouped(random, 64, 1500, groups=100))
    found = find_clusters(values, 0.85, sign=sign, method="sketch", recall=0.99999)
    window, matrix = whole_window(values, "none")
    assert oracle.as_sets(found.cluster) == oracle.clusters(window, 0.85, sign=sign, matrix=matrix)


def test_a_sketch_keeps_its_recall_at_the_threshold(monkeypatch):
    monkeypatch.setattr(sketch, "_BEARABLE_COST", 0)
    pairs, random = 10_000, np.random.default_rng(0)
    first, noise = (oracles.standardised(random.standard_normal((64, pairs))) for _ in range(2))
    noise = oracles.standardised(noise - first * (first * noise).sum(axis=0))
    found = find_clusters(np.hstack([first, 0.9001 * first + np.sqrt(1 - 0.9001**2) * noise]), 0.9, recall=0.99)
    assert found.tree is None
    assert found.sizes.max() == 2
    assert np.mean(found.cluster[:pairs] == found.cluster[pairs:]) >= 0.99
    with pytest.raises(InputError, match="no tree"):
        found.cut(0.95)


@pytest.mark.parametrize(("sign", "others"), [("both", 700), ("positive", 1), ("negative", 300)])
def test_best_matches_equal_brute_force(sign, others):
    random = np.random.default_rng(4)
    values = samples.grouped(random, 40, 400 + others)
    values[:, :400] = samples.roughened(random, values[:, :400])
    matrix = whole_window(values, "none")[1][:400, 400:]
    matches = find_clusters(values[:, :400], count=3, match=values[:, 400:], sign=sign).matches
    present = ~np.isnan(matrix[:, 0])
    assert matches.column.tolist() == np.where(present, oracles.strength(matrix, sign).argmax(axis=1), -1).tolist()
    np.testing.assert_allclose(matches.correlation, matrix[np.arange(400), matches.column], atol=1e-12)


@pytest.mark.parametrize(("remove", "method"), [("mean", "exact"), (3, "exact"), ("mean", "sketch")])
def test_clusters_of_residuals_equal_scipy(many_cells, remove, method):
    random = np.random.default_rng(0)
    values = samples.with_market(random, samples.grouped(random, 60, 300, groups=30), 5)
    values[20:, :2] = np.nan
    found = find_clusters(values, 0.9, remove=remove, method=method)
    assert oracle.as_sets(found.cluster) == oracle.clusters(values, 0.9, remove=remove)
    assert len(found.sizes) > 30
    if found.tree:
        expected = oracles.correlations(values, remove)[found.tree.a, found.tree.b]
        np.testing.assert_allclose(found.tree.correlation, expected, rtol=0, atol=1e-12)


def test_a_second_set_loses_the_factor_of_the_first():
    random = np.random.default_rng(0)
    values = samples.with_market(random, samples.grouped(random, 40, 50), 3)
    matrix = oracles.correlations(np.column_stack([values, values[:, :30].mean(axis=1)]), 50)[:30, 30:50]
    matches = find_clusters(values[:, :30], 0.9, match=values[:, 30:], remove="mean").matches
    np.testing.assert_allclose(matches.correlation, matrix[np.arange(30), np.abs(matrix).argmax(axis=1)], atol=1e-12)


def test_a_second_set_is_matched_by_time():
    days = pd.date_range("2020-01-01", periods=60)
    first = pd.DataFrame(np.random.default_rng(0).standard_normal((60, 2)), days, ["a", "b"])
    second = pl.DataFrame({"day": days.to_numpy(), "B": first["b"].to_numpy(), "A": first["a"].to_numpy()})
    found = find_clusters(first, 0.9, match=pl.concat([second[:30], second[31:]])).to_dict()
    assert found["match"].tolist() == ["A", "B"]
    assert (found["correlation"] > 0.9).all()


VALUES = samples.grouped(np.random.default_rng(0), 20, 4)


def dated(start):
    return pd.DataFrame(VALUES, pd.date_range(start, periods=20))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "either a threshold or a count"),
        ({"threshold": 0.9, "count": 2}, "either a threshold or a count"),
        ({"threshold": 0}, "threshold must be"),
        ({"count": 0}, "count must be"),
        ({"count": 5}, "only 4 take part"),
        ({"count": 2, "method": "sketch"}, "needs a threshold"),
        ({"count": 2, "match": VALUES[:-1]}, "same rows, not 20 and 19"),
        ({"count": 2, "match": np.ones(20)}, "second set sits out"),
        ({"count": 2, "match": dated("2020")}, "second has dates"),
        ({"count": 2, "data": dated("2019"), "match": dated("2020")}, "no time in common"),
        ({"count": 2, "data": dated("2020"), "match": dated("2020").iloc[[0, 1, 1]]}, "repeated"),
    ],
)
def test_bad_input_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        find_clusters(**{"data": VALUES} | settings)


@pytest.mark.parametrize("transform", ["none", "returns"])
def test_stocks_in_a_crash_equal_scipy(data, transform):
    frame = pl.read_parquet(data / "us_stocks_daily/adj_close_all_2018_2022.parquet")
    values = frame.select(pl.selectors.numeric()).to_numpy()[500:600, ::2].astype(float)
    (window, matrix), found = whole_window(values, transform), find_clusters(values, 0.9, transform=transform)
    linkage = oracle.dendrogram(window, matrix=matrix)[1]
    np.testing.assert_allclose(1 - found.tree.strength, linkage[:, 2], rtol=0, atol=1e-12)
    assert oracle.as_sets(found.cluster) == oracle.clusters(window, 0.9, matrix=matrix)
