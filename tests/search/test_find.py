import numpy as np
import pandas as pd
import pytest

from comove import InputError, find_similar
from tests.ragged.oracle import prepared
from tests.samples import grouped, roughened
from tests.search.oracle import MERITS, all_matches, assert_matches


@pytest.mark.parametrize("seed", range(24))
def test_rough_data_gives_the_oracles_answer(seed):
    random = np.random.default_rng(seed)
    clean = grouped(random, 60, 21, walk=seed % 2) + 100
    values, query = roughened(random, clean[:, 1:]), clean[:, 0] * random.choice([1, 1e200, 1e-200])
    query[random.random(60) < seed % 3 / 10] = np.nan
    transform, order = random.choice(["none", "diff", "log-returns"]), list(MERITS)[seed % 4]
    max_shift, top, used = int(random.choice([0, 2])), int(random.choice([3, 50])), int(transform != "none")
    held = range(20, 26) if seed % 5 < 2 else ()
    periods = [(20 + used, 25 + used)] if held else []
    values = np.asarray(values, order="CF"[seed // 12])
    options = {"order": order, "max_shift": max_shift, "min_overlap": 20}
    found = find_similar(values, query=query, top=top, hold_out=periods, transform=transform, max_gap=3, **options)
    values, query = prepared(values, transform, 3), prepared(query[:, None], transform)[:, 0]
    expected = all_matches(values, query, held=held, **options)
    assert_matches(found, expected, top, order)
    sat_out = found.attendance.with_holes + found.attendance.constant
    assert np.flatnonzero(sat_out == 0).tolist() == sorted(expected)


def test_a_follower_has_a_positive_shift_and_a_series_is_not_its_own_match():
    noise = np.random.default_rng(0).standard_normal(110)
    found = find_similar(np.column_stack([noise[5:105], noise[2:102], noise[7:107]]), like=0, max_shift=4)
    assert dict(zip(found.series, found.shift, strict=True)) == {1: 3, 2: -2}
    np.testing.assert_allclose(found.correlation, 1)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_query_is_matched_by_time_and_a_late_starter_takes_part(zone):
    values = np.random.default_rng(0).standard_normal((100, 3))
    frame = pd.DataFrame(values, pd.date_range("2020-01-01 12:00", periods=100, tz=zone), ["a", "b", "late"])
    frame.iloc[:40, 2] = np.nan
    query = frame["late"][50:].drop(frame.index[70])[::-1]
    query.iloc[-13:-9] = 1e6
    found = find_similar(frame, query=query, top=1, hold_out=[("2020-02", "2020-03-03")])
    assert (found.series[0], found.steps) == ("late", 36)
    assert found.correlation[0] == pytest.approx(1)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("extreme", [1e-200, 1e145, 1e200])
def test_clean_values_are_scanned_in_either_layout_at_any_scale(order, extreme):
    values = np.random.default_rng(0).standard_normal((30, 1100))
    expected = np.corrcoef(values, rowvar=False)[0]
    values[:, 600] *= extreme
    values[:, 601] = 0.3
    found = find_similar(np.asarray(values, order=order), like=0, top=2000)
    np.testing.assert_allclose(found.correlation, expected[found.series], atol=1e-12)
    assert (len(found), np.flatnonzero(found.attendance.constant).tolist()) == (1098, [601])
    assert (found.attendance.present == found.attendance.steps).all()


def test_a_high_level_costs_no_precision():
    found = find_similar(1e9 + np.array([[1, 1], [2, 3], [3, 2], [4, 4]]), like=0)
    assert found.correlation[0] == pytest.approx(0.8, abs=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either like"),
        ({"like": "x"}, "no series 'x'"),
        ({"like": 0, "top": 0}, "top must be"),
        ({"like": 0, "order": "best"}, "order must be"),
        ({"like": 0, "max_shift": 11}, "less than half"),
        ({"like": 0, "max_shift": 10**12}, "less than half"),
        ({"like": 0, "hold_out": [(30, 40)]}, "none of the steps"),
        ({"like": 0, "hold_out": [("May", "June")]}, "a first and a last"),
        ({"like": 0, "hold_out": [(0, 17)]}, "leaves 2 steps"),
        ({"query": np.full(20, 0.3)}, "constant"),
        ({"query": np.full(20, np.nan)}, "leaves 0 steps"),
        ({"query": np.arange(19)}, "same rows"),
        ({"query": np.ones((20, 2))}, "one series"),
    ],
)
def test_bad_questions_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        find_similar(np.random.default_rng(0).standard_normal((20, 3)), **options)
