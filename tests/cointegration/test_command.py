import io

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from comove import find_cointegration
from comove_cli.main import comove
from tests.cointegration.test_find import market


def run(path, options=""):
    return CliRunner().invoke(comove, ["cointegration", str(path), *options.split()], catch_exceptions=False)


@pytest.fixture
def path(tmp_path):
    x, y, _, z = market(0, 1000, 4).T
    pl.DataFrame({"x": x, "y": y, "z": z, "copy": y, "flat": 0 * x}).write_csv(tmp_path / "prices.csv")
    return tmp_path / "prices.csv"


def test_every_pair_is_listed_as_the_library_gives_it(path):
    result = run(path, "--lags 2 --log")
    listed, expected = pl.read_csv(io.StringIO(result.stdout)), find_cointegration(pl.read_csv(path), lags=2, log=True)
    assert listed.columns == list(expected.to_dict())
    assert listed["a"].to_list() == expected.a.tolist()
    np.testing.assert_allclose(listed["p_value"].to_numpy(), expected.p_value)
    assert listed["degenerate"].to_list() == [False] * 5 + [True]
    assert "5 pairs tested; 1 cointegrated" in result.stderr
    assert "1 degenerate pair" in result.stderr
    assert "flat." in result.stderr


def test_a_screen_and_a_rate(path):
    result = run(path, "--threshold 0.9 --fdr 0.01 --lags 2")
    assert [set(row[:2]) for row in pl.read_csv(io.StringIO(result.stdout)).rows()] == [{"x", "z"}]
    assert "allows for all 5 pairs" in result.stderr


def test_no_rows_still_have_a_header(path):
    result = run(path, "--threshold 0.9999 --ignore copy")
    assert result.stdout.startswith("a,b,hedge_ratio,")
    assert result.stdout.count("\n") == 1
    assert "No pair reached the threshold" in result.stderr
