import shutil

import numpy as np
import polars as pl
import pytest

import comove
from tests.release import FIXTURES

PRICES = pl.read_csv(FIXTURES / "prices.csv.gz", try_parse_dates=True)


@pytest.fixture(params=[("scanned.index", 50), ("quantised.index", 1000)], ids=lambda saved: saved[0])
def saved(request, tmp_path):
    """A copy of the index, and the prices that it was built from."""
    name, series = request.param
    return shutil.copy(FIXTURES / name, tmp_path), PRICES[:, : 1 + series]


def assert_searches_match_numpy(path, prices):
    index, names = comove.SearchIndex(path), np.array(prices.columns[1:])
    r = np.corrcoef(np.diff(prices[:, 1:].to_numpy(), axis=0).T)
    np.fill_diagonal(r, -np.inf)
    assert len(index) == len(names)
    columns, looked_up = [*range(25), *range(-25, 0)], 0
    for column in columns:
        best = np.argsort(-r[column])[:5]
        scanned = index.search(like=names[column], top=5, recall=1)
        assert scanned.series.tolist() == names[best].tolist()
        assert scanned.correlation == pytest.approx(r[column, best], abs=1e-5)
        looked_up += np.isin(index.search(like=names[column], top=5).series, names[best]).sum()
    assert looked_up >= 0.98 * 5 * len(columns)
    # Fewer dates than the index has, so this needs its stored dates and transform.
    found = index.search(query=prices[3:].select("date", "S7"), top=1)
    assert (found.series[0], found.correlation[0]) == ("S7", pytest.approx(1, abs=1e-5))


def test_a_released_index_is_searched(saved):
    assert_searches_match_numpy(*saved)


def test_a_released_index_is_extended(saved):
    path, prices = saved
    moves = np.random.default_rng(1).standard_normal((len(prices), 30))
    added = pl.DataFrame(prices[:, 1:31].to_numpy() + 5 * moves, schema=[f"new{number}" for number in range(30)])
    assert comove.extend_index(added.with_columns(prices["date"]), path).added == 30
    assert_searches_match_numpy(path, prices.hstack(added))
