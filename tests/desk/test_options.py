"""`against`, several factors, ranks, `top` and `min_lag`, together, against the oracles."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import comove
from comove.pairs import matrices, small_set
from comove.pairs import monitor as monitors
from comove.ragged import tiles
from tests import oracles, samples
from tests.ragged import oracle as ragged

pytestmark = pytest.mark.filterwarnings("ignore::comove.LeftOutWarning")
REMOVALS = [None, 3, "mean", [0, 1], [2, "mean", 1], [0, 1, 2, 0]]


def choices(random, series):
    max_lag = int(random.choice([0, 0, 2]))
    top = [None, None, 1, 3][random.integers(4)]
    return {
        "threshold": None if top and random.random() < 0.7 else 0.5501,
        "top": top,
        "against": random.permutation(series)[: random.choice([0, 0, 1, series // 2])].tolist(),
        "remove": REMOVALS[random.integers(len(REMOVALS))],
        "measure": str(random.choice(["pearson", "spearman"])),
        "sign": str(random.choice(["both", "positive", "negative"])),
        "max_lag": max_lag,
        "min_lag": int(random.integers(max_lag + 1)),
    }


def assert_listed(a, b, r, lags, by_lag, options):
    """`by_lag` is as from `oracles.lagged_correlations`. Ties may fall either way."""
    reach, series = len(by_lag) // 2, by_lag.shape[1]
    chosen = np.isin(np.arange(series), options["against"])
    allowed = chosen[:, None] != chosen if chosen.any() else ~np.eye(series, dtype=bool)
    sizes = np.nan_to_num(oracles.strength(by_lag, options["sign"]), nan=-3)
    sizes = np.where(allowed, sizes[abs(np.arange(-reach, reach + 1)) >= options["min_lag"]].max(axis=0), -3)
    sizes[sizes < (options["threshold"] or -2)] = -3
    np.testing.assert_allclose(r, by_lag[reach + lags, a, b], atol=1e-6)
    np.testing.assert_allclose(oracles.strength(r, options["sign"]), sizes[a, b], atol=1e-6)
    assert (abs(lags) >= options["min_lag"]).all()
    if options["top"]:
        best = -np.sort(-sizes)[:, : options["top"]]
        assert a.tolist() == np.nonzero(best > -3)[0].tolist()
        assert len({*zip(a, b, strict=True)}) == len(a)
        np.testing.assert_allclose(sizes[a, b], best[best > -3], atol=1e-6)
    else:
        np.testing.assert_array_equal([a, b], np.nonzero(np.triu(sizes > -3)))


@pytest.mark.parametrize("seed", range(80))
def test_the_options_combine_in_windows(seed, monkeypatch):
    random, series = np.random.default_rng(seed), 20
    options, every = choices(random, series), int(random.choice([1, 3, 20]))
    values = samples.delayed(random, samples.grouped(random, 70, series), options["max_lag"])
    values = samples.with_market(random, values, 0.7)
    if options["remove"] is None:
        values = samples.roughened(random, values.round(1))
    else:
        values = samples.coming_and_going(random, values) * random.choice([1e-90, 1, 1e90])
    if seed % 2:
        monkeypatch.setattr(monitors, "_SHORT_SIDE", 0)
        monkeypatch.setattr(small_set, "_MOST_AFRESH", 0)
        monkeypatch.setattr(matrices, "_MOST_IN_FLOAT64", 0)
        plain = options["top"] or options["against"]
        options["method"] = "auto" if plain else str(random.choice(["auto", "exact", "dense", "dft", "sketch"]))
    monitor = comove.PairMonitor(series, 24, every, watch=[(9, 5)], recall=0.999999, **options)
    found = [pairs for block in samples.in_blocks(random, values) for pairs in monitor.update(block)]
    given = {"remove": options["remove"], "measure": options["measure"]}
    expected = oracles.lagged_correlations(values, 24, options["max_lag"], every, **given)
    for pairs, (step, by_lag) in zip(found, expected, strict=True):
        assert pairs.step == step
        assert_listed(pairs.a, pairs.b, pairs.correlation, pairs.lag, by_lag, options)
        lag = pairs.watched_lag[0] or options["min_lag"]
        watched = by_lag[options["max_lag"] + lag, 9, 5]
        assert pairs.watched[0] == pytest.approx(watched, abs=1e-6, nan_ok=True)


@pytest.mark.parametrize("options", [{"measure": "spearman"}, {"remove": [0, 1]}, {"max_lag": 2, "min_lag": 1}])
def test_a_large_set_under_the_planner(options):
    random = np.random.default_rng(0)
    values = samples.delayed(random, samples.grouped(random, 140, 900, groups=200), options.get("max_lag", 0))
    options = (
        dict.fromkeys(["top", "remove"]) | {"threshold": 0.9, "against": [], "sign": "both", "min_lag": 0} | options
    )
    found = comove.PairMonitor(900, 128, recall=0.999999, **options).update(values)
    given = {"remove": options["remove"], "measure": options.get("measure", "pearson")}
    *_, (_, by_lag) = oracles.lagged_correlations(values, 128, options.get("max_lag", 0), len(found) - 1, **given)
    pairs = found[-1]
    assert len(pairs) > 20
    assert_listed(pairs.a, pairs.b, pairs.correlation, pairs.lag, by_lag, options)


@pytest.mark.parametrize("seed", range(30))
def test_the_options_combine_on_ragged_histories(seed, monkeypatch):
    monkeypatch.setattr(tiles, "_BAND", 5)
    random, series = np.random.default_rng(seed), 13
    options = choices(random, series)
    reach, remove = options["max_lag"], options["remove"]
    values = ragged.ragged(random, 60, series) + samples.with_market(random, np.zeros((60, series)), 0.7)
    values = values.round(1) if remove is None else values
    found = comove.find_pairs(values, max_gap=0, min_overlap=15, **options)
    factors = np.empty((60, 0)) if remove is None else ragged.factor_of(values, remove, 15)
    rows = [slice(reach - lag, 60 - lag) for lag in range(reach + 1)]
    frames = [
        pd.DataFrame(values[some] if remove is None else ragged.residuals(values[some], factors[some])) for some in rows
    ]
    by_lag = np.array(
        [
            pd.concat([frames[max(lag, 0)], frames[max(-lag, 0)]], axis=1)
            .corr(options["measure"], 15)
            .iloc[:series, series:]
            for lag in range(-reach, reach + 1)
        ]
    )
    named = [each for each in np.array(remove, object, ndmin=1) if isinstance(each, int)]
    by_lag[:, named] = by_lag[:, :, named] = np.nan
    lags = np.zeros(len(found), int) if found.lag is None else found.lag
    assert_listed(found.a, found.b, found.correlation, lags, by_lag, options)


@pytest.mark.parametrize("options", [{"measure": "spearman"}, {"remove": [0, "mean"]}, {"against": range(9)}])
def test_support_leaves_a_step_out_of_what_is_correlated(options):
    values = samples.grouped(np.random.default_rng(0), 20, 30)
    plain, found = (comove.find_pairs(values, 0.4, support=support, **options) for support in (False, True))
    units = oracles.residuals(values, options.get("remove"), options.get("measure"))
    pairs = zip(plain.a, plain.b, plain.correlation, strict=True)
    expected = [(a, b) for a, b, r in pairs if oracles.has_support(units, a, b, r, 0.35)]
    assert list(zip(found.a, found.b, strict=True)) == expected
    assert 0 < len(found) < len(plain)


@pytest.mark.parametrize("seed", range(8))
def test_the_matrix_has_every_r_and_least_squares_beta(seed):
    random = np.random.default_rng(seed)
    remove, measure = [[], [0], [0, 1]][seed % 3], ["pearson", "spearman"][seed % 2]
    values = samples.grouped(random, 60, 8) * 10.0 ** random.integers(-3, 4, 8)
    values[30:36, 5] = np.nan
    found = comove.find_matrix(values, 20, every=3, remove=remove, measure=measure, against=[6, 7] * (seed > 4))
    assert not {*found.a, *found.b} & {*remove}
    assert found.b.tolist() == [6, 7] if seed > 4 else found.a.tolist() == found.b.tolist()
    for time, r, beta, (step, window) in zip(
        found.time, found.correlation, found.beta, oracles.windows(values, 20, 3), strict=True
    ):
        assert time == step
        np.testing.assert_allclose(
            r, oracles.correlations(window, remove or None, measure)[found.a][:, found.b], atol=1e-9
        )
        design = np.column_stack([window[:, found.b[-1]], np.ones(20), window[:, remove]])
        np.testing.assert_allclose(beta[:, -1], (np.linalg.pinv(design) @ window[:, found.a])[0], rtol=1e-6)
    assert found.to_pandas().set_index(["time", "a", "b"]).loc[(19, 3, 7), "beta"] == found.beta[0, 3 - len(remove), -1]


@pytest.mark.parametrize("remove", [1, "mean", [1, 2, "mean"]])
def test_a_search_removes_factors_over_the_steps_compared(remove):
    random = np.random.default_rng(0)
    values = ragged.ragged(random, 120, 14) + samples.with_market(random, np.zeros((120, 14)), 1)
    query = np.where(np.arange(120) < 100, values[:, 0] + random.standard_normal(120), np.nan)
    options = {"remove": remove, "max_gap": 0, "min_overlap": 20, "hold_out": [(0, 9)], "top": 20}
    found = comove.find_similar(values, query=query, **options)
    left = ragged.residuals(np.column_stack([values, query])[10:100], ragged.factor_of(values, remove, 1)[10:100])
    expected = (
        pd.DataFrame(left).corr(min_periods=20)[14].drop([14, *{1, 2} & {*np.array(remove, object, ndmin=1)}]).dropna()
    )
    assert dict(zip(found.series, found.correlation, strict=True)) == pytest.approx(expected.to_dict())
    with pytest.raises(comove.InputError, match="both the query and a series to remove"):
        comove.find_similar(values, 1, remove=[1, 2])


@pytest.mark.parametrize("options", [{"remove": [0, "mean"]}, {"remove": [0, 1], "measure": "spearman"}])
def test_clusters_and_entropy_take_factors_and_ranks(options):
    random = np.random.default_rng(0)
    values = samples.with_market(random, samples.grouped(random, 50, 30), 2)
    matrix, found = oracles.correlations(values, **options), comove.find_clusters(values, 0.7, **options)
    np.testing.assert_allclose(found.tree.correlation, matrix[found.tree.a, found.tree.b], atol=1e-9)
    assert comove.find_entropy(values, 0.7, window=50, **options).clusters.tolist() == [len(found.sizes)]
    matches = comove.find_clusters(values, 0.7, match=-values[:, 10:], **options).matches
    np.testing.assert_allclose(matches.correlation[10:], -1)


@pytest.mark.parametrize("options", [{}, {"remove": 0}, {"remove": [0, 1], "measure": "spearman"}])
def test_entropy_has_its_share_and_the_mean_r(options):
    random = np.random.default_rng(0)
    values = 1e6 + samples.coming_and_going(random, samples.with_market(random, samples.grouped(random, 80, 12), 1))
    curve = comove.find_entropy(values, 0.7, window=20, every=3, **options)
    np.testing.assert_allclose(curve.share, curve.entropy / np.log2(np.where(curve.series, curve.series, np.nan)))
    for mean, (_, window) in zip(curve.mean_correlation, oracles.windows(values, 20, 3), strict=True):
        pairs = oracles.correlations(window, **options)[np.triu_indices(12, 1)]
        assert mean == pytest.approx(pd.Series(pairs).mean(), abs=1e-7, nan_ok=True)


def test_partners_too_alike_for_float32_are_ranked_exactly():
    random = np.random.default_rng(0)
    values = random.standard_normal((30, 1)) + 1e-4 * random.standard_normal((30, 600))
    expected = np.argsort(-(oracles.correlations(values) - np.eye(600)))[:, :3]
    assert comove.find_pairs(values, top=3).b.tolist() == expected.ravel().tolist()


@pytest.mark.parametrize("support", [False, True])
def test_a_few_hedges_are_followed_from_window_to_window(support):
    random = np.random.default_rng(0)
    values, options = samples.roughened(random, samples.grouped(random, 120, 30)), {"window": 40, "support": support}
    found = comove.find_pairs(values, 0.5, against=[3, 17], watch=[(17, 2)], **options)
    every = comove.find_pairs(values, 0.5, watch=[(17, 2)], **options)
    across = every.to_pandas().loc[lambda rows: rows.a.isin([3, 17]) != rows.b.isin([3, 17])]
    assert len(found) > 100
    pd.testing.assert_frame_equal(found.to_pandas(), across.reset_index(drop=True))
    np.testing.assert_allclose(found.watched.correlation, every.watched.correlation)


def test_a_monitor_of_ranks_is_searched_by_its_values():
    values = samples.grouped(np.random.default_rng(0), 47, 6)
    monitors = [comove.PairMonitor(6, 20, threshold=0.9, max_lag=1, measure=each) for each in ("pearson", "spearman")]
    for monitor in monitors:
        monitor.update(values)
    assert repr(monitors[0].search(query=values[-20:, 1])) == repr(monitors[1].search(query=values[-20:, 1]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give a threshold, or top"),
        ({"top": 1, "support": True}, "cannot go with top"),
        ({"top": 1, "method": "sketch"}, "takes no 'sketch'"),
        ({"top": 1, "against": "x*"}, "against: there is no series 'x"),
        ({"top": 1, "against": "*"}, "none is left"),
        ({"top": 1, "min_lag": 1}, "max_lag must be at least"),
        ({"top": 1, "remove": [0, 1], "window": 4}, "window of at least 5"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(comove.InputError, match=message):
        comove.find_pairs(np.eye(6), **options)


def test_real_stocks_with_their_gaps(data):
    prices = pd.read_parquet(data / "us_stocks_daily/adj_close_all_2018_2022.parquet").select_dtypes("number")
    prices = prices.iloc[:, ::120].assign(**prices[["JPM", "XOM"]]).astype(float).reset_index(drop=True)
    returns, options = prices.where(prices > 0).pct_change(), {"transform": "returns", "max_gap": 0}
    found = comove.find_pairs(prices, top=3, measure="spearman", **options).to_pandas()
    expected = (
        returns.corr("spearman", 250).stack().dropna().loc[lambda r: r < 1 - 1e-9].abs().groupby(level=0).nlargest(3)
    )
    np.testing.assert_allclose(found.set_index("a").sort_index(kind="stable").correlation.abs(), expected, atol=1e-6)

    rolling = comove.find_matrix(prices, 60, every=7, against="XOM", **options)
    expected = returns.rolling(60).cov(returns["XOM"]).div(returns["XOM"].rolling(60).var(), axis=0)
    beta, expected = rolling.beta[:, :, 0], expected.loc[rolling.time, rolling.a].to_numpy()
    np.testing.assert_allclose(np.where(abs(expected) < 1e-12, 0, beta), expected, atol=1e-6)

    found = comove.find_pairs(prices, 0.3, window=60, every=100, remove=["JPM", "XOM"], measure="spearman", **options)
    assert len(found) > 100
    for row in found.to_pandas()[::10].itertuples():
        window = returns.loc[row.time - 59 : row.time]
        left = ragged.residuals(window[[row.a, row.b]].to_numpy(), window[["JPM", "XOM"]].to_numpy())
        assert row.correlation == pytest.approx(spearmanr(left)[0], abs=1e-6)
