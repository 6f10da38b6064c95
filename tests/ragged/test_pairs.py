import numpy as np
import pandas as pd
import pytest

import comove
from tests.oracles import strength
from tests.ragged import oracle
from tests.samples import delayed, roughened, with_market

NAN = np.nan


def compare(found, expected, threshold, sign="both"):
    lags = np.zeros(len(found), int) if found.lag is None else found.lag
    listed = {
        (a, b): rest for a, b, *rest in zip(found.a, found.b, found.correlation, lags, found.overlap, strict=True)
    }
    assert list(listed) == sorted(pair for pair, (r, *_) in expected.items() if strength(r, sign) >= threshold)
    for pair, entry in listed.items():
        assert entry == pytest.approx(expected[pair], abs=1e-7)


@pytest.mark.parametrize("seed", range(24))
def test_the_options_combine(seed):
    random = np.random.default_rng(seed)
    transform, sign = random.choice(["none", "diff", "returns"]), random.choice(["both", "positive", "negative"])
    max_gap, max_lag, remove = random.choice([0, 3]), random.choice([0, 2]), [None, "mean", 1, 5][seed % 4]
    values = 100 + oracle.ragged(random, 90, 20, walk=transform != "none")
    values = with_market(random, delayed(random, values, max_lag), 0.5)
    values[:, :3] = np.nan_to_num(values[:, :3], nan=100)
    expected = oracle.pairs(oracle.prepared(values, transform, max_gap), 12, sign, max_lag, remove)
    options = {"transform": transform, "sign": sign, "max_gap": max_gap, "max_lag": max_lag, "remove": remove}
    watch = [tuple(random.permutation(20)[:2]) for _ in range(15)]
    found = comove.find_pairs(values, 0.4, min_overlap=12, watch=watch, **options)
    compare(found, expected, 0.4, sign)
    for index, (a, b) in enumerate(watch):
        r, lag, overlap = expected.get((min(a, b), max(a, b)), (NAN, 0, found.watched.overlap[index]))
        assert found.watched.correlation[index] == pytest.approx(r, abs=1e-7, nan_ok=True)
        assert found.watched.overlap[index] == overlap
        assert not max_lag or found.watched.lag[index] == (lag if a < b else -lag)


@pytest.mark.parametrize("seed", range(8))
def test_offsets_scales_spikes_and_flat_stretches(seed):
    random = np.random.default_rng(seed)
    values = roughened(random, oracle.ragged(random, 60, 30))
    found = comove.find_pairs(values, 0.05, max_gap=0, min_overlap=5)
    compare(found, oracle.pairs(oracle.prepared(values), 5), 0.05)


@pytest.mark.parametrize(
    ("x", "y", "r"),
    [
        ([1e13, 1, 2, 3, 4, 7], [NAN, 1, 3, 2, 4, NAN], 0.8),
        ([1e200, 1, 2, 3, 4, -1e200], [NAN, 1, 3, 2, 4, NAN], 0.8),
        ([0, 1e9 + 1, 1e9 + 2, 1e9 + 3, 1e9 + 4], [NAN, 1e-90, 3e-90, 2e-90, 4e-90], 0.8),
        ([5, 0.3, 0.3, 0.3, 0.3], [NAN, 1, 3, 2, 4], NAN),
    ],
)
def test_what_lies_outside_the_overlap_has_no_effect(x, y, r):
    values = np.column_stack([x, y])
    found = comove.find_pairs(values, 0.01, watch=[(0, 1)])
    assert found.correlation.tolist() == pytest.approx([r] * (r == r))
    assert found.watched.correlation[0] == pytest.approx(r, nan_ok=True)
    assert comove.find_similar(values, 0).correlation.tolist() == pytest.approx([r] * (r == r))


@pytest.mark.parametrize("max_lag", [0, 1])
def test_a_pair_with_holes_needs_support_too(max_lag):
    random = np.random.default_rng(max_lag)
    values = oracle.ragged(random, 40, 16)
    values[20, 4:12] *= 10.0 ** random.integers(1, 14, 8)
    expected = oracle.pairs(values, 10, max_lag=max_lag)
    reaching = sum(abs(r) >= 0.7 for r, _, _ in expected.values())
    for (a, b), (r, lag, _) in list(expected.items()):
        x, y = (values[max_lag - back : 40 - back, column] for column, back in ((a, max(lag, 0)), (b, max(-lag, 0))))
        others = (oracle.correlation(np.delete(x, step), np.delete(y, step), 2)[0] for step in range(len(x)))
        if not all(np.sign(r) * each >= 0.65 for each in others):
            del expected[a, b]
    found = comove.find_pairs(values, 0.7, support=True, max_gap=0, min_overlap=10, max_lag=max_lag)
    compare(found, expected, 0.7)
    assert 0 < found.summary.unsupported == reaching - len(found) < reaching


def test_copies_reach_a_threshold_of_one():
    values = np.random.default_rng(0).standard_normal((50, 1)).repeat(20, axis=1)
    values[np.arange(19), np.arange(19)] = NAN
    assert len(comove.find_pairs(values, 1, max_gap=0)) == 190
    assert comove.find_clusters(values, 1, max_gap=0).sizes.tolist() == [20]


def test_only_a_gap_that_ends_in_time_is_filled():
    x = np.arange(100.0) ** 2
    frame = pd.DataFrame({"whole": x, "ends": x, "pauses": x, "skips": x})
    frame.loc[95:, "ends"] = frame.loc[20:49, "pauses"] = frame.loc[60, "skips"] = NAN
    found = comove.find_pairs(frame, 0.9)
    assert found.overlap[:3].tolist() == [95, 70, 100]
    assert found.correlation[:2] == pytest.approx(1)
    assert found.summary.attendance.carried.tolist() == [0, 0, 0, 1]


def test_the_strongest_is_named_when_no_pair_qualifies():
    values = oracle.ragged(np.random.default_rng(0), 80, 25)
    (a, b), (r, *_) = max(oracle.pairs(values, 30).items(), key=lambda entry: abs(entry[1][0]))
    assert comove.find_pairs(values, 1, max_gap=0).summary.strongest == pytest.approx((a, b, r))


@pytest.mark.parametrize("options", [{"min_overlap": 0}, {"min_overlap": 11}, {"min_overlap": 3, "window": 5}])
def test_an_overlap_that_cannot_apply_is_refused(options):
    with pytest.raises(comove.InputError, match="min_overlap"):
        comove.find_pairs(np.eye(10), 0.5, **options)


def test_real_stocks_equal_pandas(data, monkeypatch):
    monkeypatch.undo()
    prices = pd.read_parquet(data / "us_stocks_daily/adj_close_all_2018_2022.parquet").select_dtypes("number")
    prices = prices.iloc[:, ::10].astype(float)
    expected = prices.where(prices > 0).pct_change().corr(min_periods=250).to_numpy()
    found = comove.find_pairs(prices.to_numpy(), 0.1, transform="returns", max_gap=0)
    a, b = np.nonzero(np.triu(np.abs(expected) >= 0.1, 1))
    np.testing.assert_array_equal([found.a, found.b], [a, b])
    np.testing.assert_allclose(found.correlation, expected[a, b], atol=1e-6)
