import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import orthogonal_mp

from comove import Dictionary, InputError, SearchIndex, build_index, pursue
from comove_cli.main import comove
from tests.oracles import prepared, standardised
from tests.samples import grouped, roughened


def scikit_learn_picks(values, target, atoms):
    path = orthogonal_mp(standardised(values), standardised(target), n_nonzero_coefs=atoms, return_path=True)
    return np.argsort(-np.count_nonzero(path, axis=1), kind="stable")[:atoms].tolist()


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_orthogonal_pursuit_picks_as_scikit_learn_does(seed, exact):
    values = grouped(np.random.default_rng(seed), 80, 600, walk=seed % 2)
    found = pursue(values, like=599, atoms=25, exact=exact)
    assert found.series.tolist() == scikit_learn_picks(values[:, :599], values[:, 599], 25)
    design = np.column_stack([values[:, found.series.tolist()], np.ones(80)])
    np.testing.assert_allclose([*found.weight, found.intercept], np.linalg.lstsq(design, values[:, 599])[0], atol=1e-8)


def test_it_does_on_real_stocks_too(data):
    prices = pd.read_parquet(data / "us_stocks_daily/adj_close_top500_2000_2024.parquet").select_dtypes("number")
    values = prices.to_numpy(float)[-500:]
    returns = prepared(values, "returns")[1:]
    found = pursue(values, target=np.cumprod([1, *(1 + returns.mean(axis=1))]), transform="returns", atoms=30)
    assert found.series.tolist() == scikit_learn_picks(returns, returns.mean(axis=1), 30)


@pytest.mark.parametrize("seed", range(6))
def test_plain_pursuit_of_rough_data_follows_the_definition(seed):
    random = np.random.default_rng(seed)
    clean = grouped(random, 60, 13, walk=True)
    values, target = roughened(random, clean[:, 1:]), clean[:, 0]
    found = pursue(values, target=target, atoms=15, orthogonal=False, transform="diff")
    units, residual = np.nan_to_num(standardised(prepared(values, "diff", 5)[1:])), standardised(np.diff(target))
    assert len(found) == 15
    for pick, explained in zip(found.series, found.explained, strict=True):
        assert pick == np.abs(residual @ units).argmax()
        residual = residual - (residual @ units[:, pick]) * units[:, pick]
        assert explained == pytest.approx(1 - residual @ residual)
    np.testing.assert_allclose(standardised(found.residual), standardised(residual), atol=1e-6)


@pytest.mark.parametrize("orthogonal", [True, False])
@pytest.mark.parametrize("saved", [True, False])
def test_weights_rebuild_the_target_from_a_table_or_an_index(tmp_path, orthogonal, saved):
    values = grouped(np.random.default_rng(0), 50, 30) * np.arange(1, 31) + 100
    build_index(values, tmp_path / "a.index")
    found = pursue(SearchIndex(tmp_path / "a.index") if saved else values, like=0, orthogonal=orthogonal)
    assert found.series.tolist() == pursue(values, like=0, orthogonal=orthogonal, exact=True).series.tolist()
    rebuilt = found.intercept + values[:, found.series.tolist()] @ found.weight + found.residual
    np.testing.assert_allclose(rebuilt, values[:, 0], atol=1e-5)


def test_it_stops_when_enough_is_explained_or_nothing_more_can_be():
    x, y, z = np.random.default_rng(0).standard_normal((3, 200))
    dictionary = Dictionary(np.column_stack([x, x, y, -x]))
    assert len(dictionary.pursue(target=3 * x + y)) == len(dictionary.pursue(target=3 * x + y + z, atoms=10**9)) == 2
    assert len(dictionary.pursue(target=3 * x + y, explain=0.8)) == 1
    assert len(pursue(x, like=0)) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either like"),
        ({"like": 9}, "no series 9"),
        ({"like": 2}, "is constant"),
        ({"like": 0, "atoms": 0}, "atoms must"),
        ({"like": 0, "explain": 80}, "explain must"),
        ({"target": np.full(6, 0.3)}, "constant"),
        ({"target": [1, 2, np.nan, 4, 3, 1]}, "no usable value at 2"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        pursue(np.random.default_rng(0).random((6, 3)) * [1, 1, 0], **options)


def test_the_command_explains_a_shorter_target_with_a_gap(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(np.random.default_rng(0).random((60, 4)), pd.date_range("2020", periods=60), list("abcd"))
    frame.iloc[:10, 1], frame.iloc[30] = np.nan, frame.iloc[29]
    frame.to_csv("series.csv")
    (5 + 3 * frame.b - frame.d).drop(frame.index[30]).rename("index").to_csv("target.csv")
    result = CliRunner().invoke(comove, "pursuit series.csv --target target.csv -o out.csv", catch_exceptions=False)
    out = pd.read_csv("out.csv").round(6)
    assert (out.series.tolist(), out.weight.tolist(), out.explained.iloc[-1]) == (["b", "d"], [3, -1], 1)
    assert "over 50 steps is explained by 2 picks. The intercept is 5." in result.stderr
