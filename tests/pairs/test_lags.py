from functools import lru_cache

import numpy as np
import pytest
from click.testing import CliRunner

import comove
from comove.pairs.filters.settings import METHODS
from comove_cli import main
from tests import oracles
from tests.samples import delayed, grouped, in_blocks, roughened

LAGGED_METHODS = [method for method in METHODS if method != "statstream"]


@lru_cache(maxsize=1)
def lagged_case(seed):
    random = np.random.default_rng(seed)
    series, max_lag = int(random.choice([2, 9, 40, 280])), int(random.choice([1, 3, 14]))
    shape = {
        "window": int(random.choice([8, 30, 70])),
        "every": int(random.choice([1, 3, 20] if series < 100 else [11, 40])),
        "transform": str(random.choice(["none", "diff"])),
        "max_lag": max_lag,
    }
    threshold, sign = random.choice([0.7, 0.9]), str(random.choice(["both", "positive", "negative"]))
    values = roughened(random, delayed(random, grouped(random, 160, series, walk=seed % 2), max_lag))
    return values, shape, threshold, sign, list(oracles.lagged_correlations(values, **shape))


@pytest.mark.parametrize("method", LAGGED_METHODS)
@pytest.mark.parametrize("seed", range(1, 7))
def test_each_pair_has_its_best_lag(method, seed):
    values, shape, threshold, sign, expected = lagged_case(seed)
    monitor = comove.PairMonitor(values.shape[1], threshold=threshold, sign=sign, method=method, **shape)
    found = [pairs for block in in_blocks(np.random.default_rng(seed), values) for pairs in monitor.update(block)]
    true, missed = oracles.compare_lagged(found, expected, threshold, sign)
    assert missed <= (0.001 * true + 1 if method in ("auto", "sketch") else 0)


def test_the_sign_of_a_lag_says_who_follows():
    x = np.random.default_rng(0).standard_normal(110)
    found = comove.find_pairs(np.column_stack([x[5:105], x[2:102], -x[7:107]]), 0.99, max_lag=5)
    assert list(zip(found.a, found.b, found.lag, strict=True)) == [(0, 1, 3), (0, 2, -2), (1, 2, -5)]
    assert found.to_dict()["correlation"] == pytest.approx([1, -1, -1])


def test_a_tie_goes_to_the_shortest_lag():
    wave = np.sin(np.arange(203) * np.pi / 4)
    found = comove.find_pairs(np.column_stack([wave[1:], wave[:-1]]), 0.9, window=40, max_lag=20)
    assert set(found.lag) == {1}


def test_the_command_adds_a_lag_column(tmp_path):
    x = np.random.default_rng(0).standard_normal(60)
    np.savetxt(tmp_path / "in.csv", np.column_stack([x[2:], x[:-2]]), delimiter=",", header="lead,follow", comments="")
    result = CliRunner().invoke(main.comove, ["pairs", str(tmp_path / "in.csv"), "--threshold=0.9", "--max-lag=4"])
    assert result.stdout.splitlines() == ["time,a,b,correlation,lag,overlap", "57,lead,follow,1.0,2,54"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_lag": -1}, "max_lag must be"),
        ({"max_lag": 9}, "lags use up 9"),
        ({"max_lag": 1, "method": "statstream"}, "takes no max_lag"),
    ],
)
def test_bad_lags_are_named(options, message):
    with pytest.raises(comove.InputError, match=message):
        comove.find_pairs(np.ones((10, 2)), 0.9, **options)
