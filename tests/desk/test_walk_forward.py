import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from statsmodels.tsa.stattools import coint

import comove
from comove_cli import main
from tests.samples import grouped

pytestmark = pytest.mark.filterwarnings("ignore::comove.LeftOutWarning")
NAMES = list("abcdef")


def prices(seed=0):
    values = 200 + grouped(np.random.default_rng(seed), 130, 6, groups=2, walk=True)
    values[70:72, 1] = values[:45, 2] = values[100:, 3] = np.nan
    return pd.DataFrame(values, pd.date_range("2024", periods=130, name="date"), NAMES)


def assert_walks(found, levels, window, every, filled=None):
    """Every test against statsmodels, and every z against least squares."""
    filled, spreads = levels if filled is None else filled, found.spreads.to_pandas()
    for test, row in enumerate(found.to_pandas().itertuples()):
        last = levels.index.get_loc(row.time)
        a, b = (filled[name].to_numpy()[last + 1 - window : last + 1] for name in (row.a, row.b))
        assert (row.statistic, row.p_value) == pytest.approx(coint(a, b)[:2], abs=1e-6)
        line, ahead = np.polyfit(b, a, 1), levels[last + 1 : last + 1 + every]
        assert (row.hedge_ratio, row.intercept) == pytest.approx(line)
        own = spreads[found.spreads.test == test]
        assert own.time.tolist() == ahead.index.tolist()
        assert (own.fitted == row.time).all()
        z = (ahead[row.a] - np.polyval(line, ahead[row.b])) / np.std(a - np.polyval(line, b), ddof=1)
        np.testing.assert_allclose(own.z, z, atol=1e-6)


@pytest.mark.parametrize("log", [False, True])
def test_listed_pairs_equal_statsmodels_in_every_window(log):
    frame = prices()
    found = comove.find_cointegration(
        frame, pairs=[("b", "a"), ("c", "d"), ("b", "a")], window=40, every="14d", log=log
    )
    assert sorted(zip(found.a, found.b, strict=True)) == [("b", "a")] * 7 + [("c", "d")]
    levels = np.log(frame) if log else frame
    assert_walks(found, levels, 40, 14, levels.ffill(limit=4))


@pytest.mark.parametrize("options", [{}, {"threshold": 0.7}, {"threshold": 0.6, "transform": "diff"}])
@pytest.mark.parametrize("pairs", [None, [("f", "a"), ("a", "b"), ("e", "a"), ("e", "f")]])
def test_a_window_gives_what_its_steps_alone_would(options, pairs):
    frame, options = prices(1), options | {"max_gap": 0, "pairs": pairs}
    found = comove.find_cointegration(frame, window=50, every=20, **options).to_pandas()
    assert found.time.nunique() > 2
    for time in frame.index[49::20]:
        alone = comove.find_cointegration(frame[:time][-50:], min_overlap=50, **options).to_pandas()
        own = found[found.time == time][alone.columns].reset_index(drop=True)
        pd.testing.assert_frame_equal(own, alone, check_dtype=False)


def test_nothing_depends_on_later_steps():
    frame = prices()
    whole, cut = (
        comove.find_cointegration(each, window=40, every=10).spreads.to_pandas() for each in (frame, frame[:71])
    )
    pd.testing.assert_frame_equal(whole[: len(cut)], cut)


def test_the_command_takes_the_pairs_that_another_listed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prices().to_csv("prices.csv")
    for line in (
        "pairs prices.csv --top 1 --transform diff -o pairs.csv",
        "cointegration prices.csv --pairs pairs.csv --pair a f --window 40d --every 30 "
        "--fdr 0.9 -o a.csv --spreads z.csv",
    ):
        assert CliRunner().invoke(main.comove, line, catch_exceptions=False).exit_code == 0
    pairs = [*pd.read_csv("pairs.csv")[["a", "b"]].to_numpy(), ("a", "f")]
    found = comove.find_cointegration(prices(), pairs=pairs, window=40, every=30)
    np.testing.assert_allclose(pd.read_csv("a.csv").statistic, found.statistic[found.q_value <= 0.9])
    written, expected = pd.read_csv("z.csv", parse_dates=["time", "fitted"]), found.spreads_of(found.q_value <= 0.9)
    assert 0 < len(expected) < len(found.spreads)
    pd.testing.assert_frame_equal(written, expected.to_pandas(), check_dtype=False)
    with pytest.raises(comove.InputError, match="with the columns a and b"):
        CliRunner().invoke(main.comove, "cointegration prices.csv --pairs z", catch_exceptions=False)


@pytest.mark.parametrize("text", ["a;b;r\nb;a;0,5\n", "A\tB\r\n b \ta\r\n\t\r\n", '\ufeff"a","b"\n"b","a"'])
def test_a_list_of_pairs_is_read_as_any_table_is(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    prices().to_csv("prices.csv")
    (tmp_path / "pairs.csv").write_text(text)
    listed, given = (
        CliRunner().invoke(main.comove, f"cointegration prices.csv {pairs}", catch_exceptions=False).stdout
        for pairs in ("--pairs pairs.csv", "--pair b a")
    )
    assert listed == given != ""


def test_real_stocks(data):
    names = ["XOM", "CVX", "KO", "PEP", "UBER", "LYFT"]
    frame = pd.read_parquet(data / "us_stocks_daily/adj_close_all_2018_2022.parquet")[names].reset_index(drop=True)
    found = comove.find_cointegration(frame, pairs=np.reshape(names, (3, 2)), window=250, every=120, log=True)
    assert 18 < len(found) < 27
    assert_walks(found, np.log(frame.astype(float)), 250, 120)
