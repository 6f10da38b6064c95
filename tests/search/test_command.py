import io
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from comove import InputError
from comove_cli.main import comove


def run(line):
    return CliRunner().invoke(comove, line, catch_exceptions=False)


def rows(line):
    return pl.read_csv(io.StringIO(run(line).stdout))[:, :3].with_columns(pl.selectors.float().round(6)).rows()


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = np.exp(np.random.default_rng(0).standard_normal((2, 50)))
    days = np.datetime64("2020-01-01") + np.arange(50)
    wide = pl.DataFrame({"day": days, "x": x, "y": y, "flat": 1 + 0 * x, "double": 2 * x, "late": np.roll(x, 2)})
    wide.write_csv("wide.csv")
    wide.unpivot(index="day", variable_name="ticker", value_name="price").write_parquet("long.parquet")
    wide.select("day", square=pl.col("y") ** 2, minus=-pl.col("y")).write_csv("more.csv")
    wide.select(date="day", mine=3 * pl.col("y"), empty=None)[5:].reverse().write_csv("mine.csv")
    np.save("array.npy", np.column_stack([x, y, x]))


def test_a_file_is_searched_by_name_or_with_a_query():
    result = run("search wide.csv --like x --top 1")
    assert result.stdout == "series,correlation,shift,overlap\ndouble,1.0,0,50\n"
    assert "sat out as constant: flat" in result.stderr
    assert sorted(rows("search wide.csv --like x --top 2 --max-shift 3")) == [("double", 1, 0), ("late", 1, 2)]
    assert rows("search long.parquet --stream ticker --value price --query mine.csv --top 1") == [("y", 1, 0)]
    assert rows("search wide.csv --query more.csv --column minus --order opposed --top 1") == [("y", -1, 0)]
    assert "over 18 steps" in run("search wide.csv --like x --hold-out 2020-01 --hold-out 2020-02-19..2020-03").stderr


def test_an_index_is_built_extended_and_searched_with_its_transform():
    assert "1 left out as constant: flat" in run("index wide.csv -o a.index --transform log-returns").stderr
    assert rows("search a.index --query mine.csv") == rows("search wide.csv --query mine.csv --transform log-returns")
    run("index more.csv -o b.index --transform log-returns")
    assert rows("search a.index --part b.index --like y --top 1") == [("square", 1, 0)]
    assert "holds 5 series of 49 steps, 1 of them new" in run("index more.csv -o a.index --extend").stderr
    assert rows("search a.index --like y --top 1") == [("square", 1, 0)]
    with pytest.raises(InputError, match="built with transform 'log-returns'"):
        run("search a.index --like y --transform diff")


def test_an_array_is_indexed_and_its_series_are_numbered():
    run("index array.npy -o array.index")
    assert rows("search array.index --like 0 --top 1") == [(2, 1, 0)]


def test_mistakes_get_a_message():
    assert "either --like or --query" in run("search wide.csv").stderr
    for line, message in (
        ("search wide.csv --query more.csv", "--column: square, minus"),
        ("search none.index --like x", "cannot read none.index"),
        ("index wide.csv -o wide.csv", "not a comove index"),
    ):
        with pytest.raises(InputError, match=message):
            run(line)


@pytest.mark.parametrize(
    "text",
    ["day,y\n01/02/2020,1\n01/03/2020,2\n01/04/2020,4\n", "day,y\n2020-01-01,1\n2020-01-02,oops\n2020-01-03,4\n"],
)
def test_a_bad_query_file_suggests_no_option_of_the_other_file(text):
    Path("bad.csv").write_text(text)
    with pytest.raises(InputError, match=r"in bad\.csv: \w") as refusal:
        run("search wide.csv --query bad.csv")
    assert re.findall(r"--[\w-]+", str(refusal.value)) == ["--column"]


def test_a_query_file_may_be_spelled_its_own_way_or_as_the_first_is():
    Path("many.csv").write_text("day;a;b\n01/02/2020;1,5;3\n01/03/2020;2,5;1\n01/04/2020;4,5;2\n")
    Path("alike.csv").write_text("day;q\n01/02/2020;1,5\n01/03/2020;2,5\n01/04/2020;4,5\n")
    Path("plain.csv").write_text("date,q\n2020-02-01,1.125\n2020-03-01,2.125\n2020-04-01,4.125\n")
    spelling = "--time-format %d/%m/%Y --separator ; --decimal-comma"
    for query in ("alike.csv", "plain.csv"):
        assert rows(f"search many.csv {spelling} --query {query} --top 1") == [("a", 1, 0)]
