import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests
from statsmodels.tsa.adfvalues import mackinnonp
from statsmodels.tsa.stattools import coint

import comove
from comove import find_cointegration
from comove.base.threads import serial_blas
from comove.cointegration import regressions
from comove.cointegration.significance import p_values, q_values
from tests import oracles

SETTINGS = [{"lags": "aic"}, {"lags": "bic"}, {"lags": "aic", "max_lags": 4}, {"lags": 0}, {"lags": 1}, {"lags": 7}]


def market(seed, steps=200, series=6):
    """Walks with momentum, of which the last two follow the first."""
    random = np.random.default_rng(seed)
    moves, noise = random.standard_normal((2, steps + 2, series))
    values = (moves[2:] + 0.5 * moves[1:-1] - 0.3 * moves[:-2]).cumsum(axis=0)
    values[:, -2:] = values[:, :1] * [2, -0.5] + (noise[2:] + 0.6 * noise[:-2])[:, :2]
    return 200 + values


def reference(a, b, lags="aic", max_lags=None):
    chosen = isinstance(lags, str)
    with serial_blas():
        return tuple(coint(a, b, maxlag=max_lags if chosen else lags, autolag=lags if chosen else None))[:2]


def assert_agrees(found, values, settings):
    assert len(found)
    expected = [reference(values[:, a], values[:, b], **settings) for a, b in zip(found.a, found.b, strict=True)]
    assert np.abs(np.column_stack([found.statistic, found.p_value]) - expected).max() < 1e-6


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("steps", [30, 61, 300])
def test_agrees_with_statsmodels(settings, steps):
    values = market(steps, steps, 5)
    found = find_cointegration(values, direction="given", **settings)
    assert len(found) == 10
    assert (found.a < found.b).all()
    assert_agrees(found, values, settings)


def test_agrees_with_statsmodels_on_real_stocks(data):
    stocks = pd.read_parquet(data / "us_stocks_daily/adj_close_all_2018_2022.parquet").select_dtypes("float")
    for seed, settings in enumerate(SETTINGS):
        values = stocks.dropna(axis=1).sample(5, axis=1, random_state=seed).to_numpy(float)
        assert_agrees(find_cointegration(values, **settings), values, settings)


def test_p_values_agree_over_the_whole_range():
    statistics = np.append(np.linspace(-20, 2, 200), [-18.86, -2.62, 0.92])
    expected = [mackinnonp(statistic, "c", 2) for statistic in statistics]
    np.testing.assert_allclose(p_values(statistics), expected, rtol=1e-10)


def test_the_line_and_the_half_life():
    values = market(1)
    found = find_cointegration(values, log=True)
    for index, (a, b) in enumerate(zip(np.log(values.T)[found.a], np.log(values.T)[found.b], strict=True)):
        line = np.polyfit(b, a, 1)
        spread = a - np.polyval(line, b)
        kept = spread[1:] @ spread[:-1] / (spread[:-1] @ spread[:-1])
        half_life = 0 if kept <= 0 else np.inf if kept >= 1 else np.log(0.5) / np.log(kept)
        actual = found.hedge_ratio[index], found.intercept[index], found.half_life[index]
        np.testing.assert_allclose(actual, [*line, half_life], rtol=1e-8)


def test_the_order_of_the_columns_does_not_matter(monkeypatch):
    monkeypatch.setattr(regressions, "_BATCH_WORK", 1)
    frame = pd.DataFrame(market(2, series=8), columns=list("stuvwxyz"))
    found, swapped = (pd.DataFrame(find_cointegration(f).to_dict()) for f in (frame, frame.iloc[:, ::-1]))
    pd.testing.assert_frame_equal(found, swapped)
    for row in found.iloc[::5].itertuples():
        assert row.statistic == pytest.approx(reference(frame[row.a], frame[row.b])[0])
        assert row.statistic > reference(frame[row.b], frame[row.a])[0]


def test_a_stationary_series_is_not_cointegrated_with_a_walk():
    random = np.random.default_rng(0)
    values = np.column_stack([random.standard_normal(500), random.standard_normal(500).cumsum()])
    assert (
        find_cointegration(values, direction="given").p_value[0] < 1e-6 < 0.05 < find_cointegration(values).p_value[0]
    )


@pytest.mark.parametrize("correction", ["bh", "by"])
def test_q_values_agree_with_statsmodels(correction):
    found = find_cointegration(market(3, 1000, 12), correction=correction)
    np.testing.assert_allclose(found.q_value, multipletests(found.p_value, method=f"fdr_{correction}")[1])
    assert {*found.a[found.q_value < 0.01], *found.b[found.q_value < 0.01]} == {0, 10, 11}
    few = np.array([1e-9, 1e-8])
    expected = multipletests(np.append(few, np.ones(200_000)), method=f"fdr_{correction}")[1][:2]
    np.testing.assert_allclose(q_values(few, 200_002, correction), expected)


@pytest.mark.parametrize("transform", ["none", "diff"])
def test_only_a_screen_on_levels_counts_the_pairs_it_left_out(transform):
    values = market(4, series=12)
    found = find_cointegration(values, 0.6, transform=transform)
    r = oracles.correlations(oracles.prepared(values, transform)[transform != "none" :])
    assert sorted(map(sorted, zip(found.a, found.b, strict=True))) == np.argwhere(np.triu(abs(r) >= 0.6, 1)).tolist()
    assert found.tests == (66 if transform == "none" else len(found))
    padded = np.append(found.p_value, np.ones(found.tests - len(found)))
    np.testing.assert_allclose(found.q_value, multipletests(padded, method="fdr_bh")[1][: len(found)])


def test_degenerate_pairs_are_flagged_and_are_no_discoveries():
    x, y = market(5)[:, :2].T
    found = find_cointegration(np.column_stack([x, y, x, 7 - 3 * x]))
    assert found.degenerate.tolist() == [False] * 3 + [True] * 3
    assert found.tests == 3
    np.testing.assert_allclose(found.hedge_ratio[3:], [1, -1 / 3, -1 / 3])
    assert np.isnan([found.statistic[3:], found.p_value[3:], found.q_value[3:], found.half_life[3:]]).all()
    angle = np.arange(200) / 7
    assert find_cointegration(np.column_stack([np.sin(angle), np.cos(angle)])).degenerate.all()


@pytest.mark.parametrize(("scale", "level"), [(1e90, 0), (1e-90, 0), (1, 1e9)])
def test_units_do_not_matter(scale, level):
    values = (market(6) * 1024).round() / 1024
    plain, moved = find_cointegration(values), find_cointegration(values * scale + level)
    np.testing.assert_allclose(moved.statistic, plain.statistic, atol=1e-9)
    np.testing.assert_allclose(moved.hedge_ratio, plain.hedge_ratio)


def test_short_gaps_are_filled_and_series_with_too_few_steps_sit_out():
    values = market(7, series=7)
    values[50:55, 0] = values[20:190, 1] = np.nan
    values[:, 2], values[9:, 3] = 0.3, -1
    found = find_cointegration(values, log=True, lags=2)
    assert {*found.a, *found.b} == {0, 4, 5, 6}
    assert found.attendance.with_holes.nonzero()[0].tolist() == [1, 3]
    assert_agrees(found, np.log(abs(oracles.prepared(values, max_gap=20))), {"lags": 2})
    assert len(find_cointegration(values[:, 1:3])) == len(find_cointegration(values[:, 1:3], 0.5)) == 0


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((20, 2), {}, "too short"),
        ((50, 1), {}, "two series"),
        ((50, 2), {"lags": 17}, "at most 16"),
        ((50, 2), {"lags": -1}, "whole number"),
        ((50, 2), {"lags": "hqic"}, "aic, bic"),
        ((50, 2), {"lags": 2, "max_lags": 3}, "fixed"),
        ((50, 2), {"transform": "returns"}, "needs a threshold"),
        ((50, 2), {"direction": "up"}, "direction"),
        ((30, 200_000), {}, "no threshold"),
    ],
)
def test_refusals(shape, settings, message):
    with pytest.raises(comove.InputError, match=message):
        find_cointegration(np.random.default_rng(0).random(shape), **settings)
