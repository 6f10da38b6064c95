"""Clusters, search, cointegration and the report, on series with holes."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from statsmodels.tsa.stattools import coint

import comove
from comove.report.overview import overview
from comove.tables.table import as_table
from tests.oracles import strength
from tests.ragged import oracle


@pytest.mark.parametrize("seed", range(6))
def test_clusters_are_the_components_of_the_pairs(seed):
    sign, remove = ["both", "positive"][seed % 2], [None, "mean", 0][seed % 3]
    values = oracle.ragged(np.random.default_rng(seed), 80, 40)
    strengths = strength(oracle.matrix(values, 30, remove), sign)
    options = {"sign": sign, "remove": remove, "max_gap": 0}
    exact = comove.find_clusters(values, 0.5, **options)
    sketched = comove.find_clusters(values, 0.8, method="sketch", recall=0.999999, **options)
    for threshold, found in ((0.5, exact), (0.3, exact.cut(0.3)), (0.9, exact.cut(0.9)), (0.8, sketched)):
        members = found.order
        labels, expected = found.cluster[members], connected_components(strengths >= threshold)[1][members]
        np.testing.assert_array_equal(labels[:, None] == labels, expected[:, None] == expected)
        assert set(np.flatnonzero((~np.isnan(values)).sum(axis=0) >= 30)) - {remove} == set(members)


def test_series_that_never_meet_cannot_be_one_cluster():
    values = np.random.default_rng(0).standard_normal((100, 4))
    values[:50, :2] = values[50:, 2:] = np.nan
    assert comove.find_clusters(values, count=2).cluster.tolist() == [0, 0, 1, 1]
    with pytest.raises(comove.InputError, match="at least 2 clusters"):
        comove.find_clusters(values, count=1)
    assert sorted(np.concatenate(overview(as_table(values)).groups)) == [0, 1, 2, 3]


@pytest.mark.parametrize("remove", [None, 0])
def test_matches_are_over_shared_steps(remove):
    values = oracle.ragged(np.random.default_rng(0), 80, 40)
    values[:, -1] = np.random.default_rng(1).standard_normal(80)
    matches = comove.find_clusters(values[:, :20], 0.9, match=values[:, 20:], max_gap=0, remove=remove).matches
    for series, row in enumerate(oracle.matrix(values, 30, remove)[:20, 20:]):
        column = -1 if np.isnan(row).all() else np.nanargmax(np.abs(row))
        assert matches.column[series] == column
        assert matches.correlation[series] == pytest.approx(row[column], nan_ok=True)


@pytest.mark.parametrize("like", [0, 4, 7])
def test_a_search_is_over_shared_steps(like):
    values = oracle.ragged(np.random.default_rng(3), 120, 30, walk=True)
    found = comove.find_similar(values, like, top=30, max_shift=1, transform="diff", max_gap=2, min_overlap=20)
    changes, expected = oracle.prepared(values, "diff", 2), {}
    padded = np.pad(changes[:, like], 1, constant_values=np.nan)
    for series in set(range(30)) - {like}:
        tries = [(*oracle.correlation(changes[:, series], padded[1 - by :][:119], 20), by) for by in (0, 1, -1)]
        if tries := [each for each in tries if each[0] == each[0]]:
            expected[series] = max(tries)
    assert found.series.tolist() == sorted(expected, key=expected.get, reverse=True)
    np.testing.assert_allclose(
        np.column_stack([found.correlation, found.overlap, found.shift]), [expected[each] for each in found.series]
    )


@pytest.mark.parametrize("lags", ["aic", "bic", 2])
def test_cointegration_equals_statsmodels_on_shared_steps(lags):
    values = 1e3 + oracle.ragged(np.random.default_rng(1), 200, 10, walk=True)
    found = comove.find_cointegration(values, max_gap=0, direction="given", lags=lags)
    present = ~np.isnan(values)
    assert len(found) == found.tests == np.count_nonzero(np.triu(present.T.astype(int) @ present >= 50, 1))
    assert len(set(found.overlap)) > 3
    for row in found.to_pandas().itertuples():
        a, b = values[present[:, row.a] & present[:, row.b]][:, [row.a, row.b]].T
        rule = {"autolag": lags} if isinstance(lags, str) else {"autolag": None, "maxlag": lags}
        assert (row.statistic, row.p_value) == pytest.approx(coint(a, b, **rule)[:2], abs=1e-6)
        assert (row.hedge_ratio, row.intercept, row.overlap) == pytest.approx((*np.polyfit(b, a, 1), len(a)))


def test_a_holiday_row_at_the_start_costs_a_screen_no_pair():
    values = oracle.grouped(np.random.default_rng(0), 200, 12, walk=True)
    clean = comove.find_cointegration(values[1:], 0.5, transform="diff")
    values[0, 1:] = np.nan
    found = comove.find_cointegration(values, 0.5, transform="diff")
    assert len(clean) > 5
    for name, column in clean.to_dict().items():
        np.testing.assert_allclose(found.to_dict()[name].astype(float), column.astype(float), atol=1e-8)


def test_the_report_draws_each_pairs_own_r():
    values = oracle.ragged(np.random.default_rng(0), 100, 25)
    found = overview(as_table(values), "none")
    order, expected = np.concatenate(found.groups), oracle.matrix(oracle.prepared(values, "none", 10), 30)
    np.fill_diagonal(expected, 1)
    np.testing.assert_allclose(found.correlogram, expected[order][:, order], atol=1e-7)
    assert found.pairs.overlap.min() < 100
