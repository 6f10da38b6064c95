import gzip

import numpy as np
import polars as pl
import pytest

from comove import InputError
from comove.files.layout import Layout
from comove.files.read import read_table, read_ticks

CLEAN = "date,NA,b\n2024-01-12,1.5,4\n2024-01-13,,5\n2024-01-14,3.5,-6\n"
DAYS = ["2024-01-12", "2024-01-13", "2024-01-14"]


def read(folder, content, name="file.csv", **layout):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(str(folder / name), Layout(**layout))


@pytest.mark.parametrize(
    ("content", "layout"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", ", "), {}),
        (CLEAN.replace(",,", ",null,") + "\n,,\n", {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal_comma": True}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        ("Closing prices\n\n" + CLEAN, {"skip_rows": 2}),
        (
            CLEAN.replace("2024-01-1", "01/1")
            .replace("2,", "2/2024,")
            .replace("3,", "3/2024,")
            .replace("14,", "14/2024,"),
            {},
        ),
        ("\n".join(CLEAN.splitlines()[:1] + CLEAN.splitlines()[:0:-1]), {}),
        (gzip.compress(CLEAN.encode()), {"name": "file.csv.gz"}),
        (
            "t,who,x\n2024-01-14,b,-6\n2024-01-12,NA,1.5\n2024-01-12,b,9\n2024-01-12,b,4\n2024-01-13,b,5\n2024-01-14,NA,3.5",
            {"stream": "who"},
        ),
    ],
)
def test_forms_of_one_table(tmp_path, content, layout):
    table = read(tmp_path, content, **layout)
    assert table.names.tolist() == ["NA", "b"]
    assert table.times.astype(str).tolist() == DAYS
    np.testing.assert_array_equal(table.values, [[1.5, 4], [np.nan, 5], [3.5, -6]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("date,a,b\n", "no values"),
        ("Prices,,\n" + CLEAN, "--skip-rows"),
        ("Prices\n" + CLEAN, "--skip-rows"),
        (CLEAN.replace("3.5", "#DIV/0!"), "'#DIV/0!' in data row 3"),
        ("#DIV/0!\n1\n2\n", "'#DIV/0!' in data row 1"),
        (CLEAN.replace("1.5", '"1,501.5"'), "thousands"),
        (CLEAN.replace(",", ";").replace(".", ","), "--decimal-comma"),
        (CLEAN.replace("NA", "b"), "two columns are named 'b'"),
        (CLEAN + "Total,5,3\n", "'Total' in data row 4"),
        (CLEAN + ",5,3\n", "no time"),
        ("date,a\n01/02/2024,1\n01/03/2024,2\n", "day or the month first"),
        ("ts,who,x\n1,a,1\n2,b,2\n", "--stream and --value"),
        (CLEAN.encode("utf-16"), "--encoding"),
    ],
)
def test_the_cause_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "spelled",
    ["1700000000", "1700000000000", "1700000000000000000", "2023-11-14T23:13:20+01:00", "2023-11-14 22:13:20"],
)
def test_spellings_of_one_moment(tmp_path, spelled):
    (tmp_path / "ticks.csv").write_text(f"stream,ts,value\na,{spelled},1\n")
    names, ticks = read_ticks(str(tmp_path / "ticks.csv"), Layout(), step=1)
    assert (names.tolist(), ticks.times.tolist()) == (["a"], [1_700_000_000 * 10**9])


def test_nanoseconds_decide_which_tick_is_last(tmp_path):
    times = [1_700_000_000 * 10**9 + late for late in (2, 1, 60 * 10**9)]
    pl.DataFrame({"stream": list("aaa"), "ts": times, "value": [1, 2, 4]}).write_parquet(tmp_path / "ticks.parquet")
    for aggregate, expected in (("last", [1, 4]), ("mean", [1.5, 4]), ("sum", [3, 4])):
        table = read_table(str(tmp_path / "ticks.parquet"), Layout(step="1m", aggregate=aggregate))
        assert table.values[:, 0].tolist() == expected
        assert table.times.astype("M8[s]").astype(str).tolist() == ["2023-11-14T22:13:00", "2023-11-14T22:14:00"]


@pytest.mark.parametrize(
    ("content", "names"), [("1 2\n3 4\n", "01"), ("0,1\n1,2\n3,4\n", "01"), (",x,y\n0,1,2\n1,3,4\n", "xy")]
)
def test_files_without_dates_or_names(tmp_path, content, names):
    table = read(tmp_path, content)
    assert (table.names.tolist(), table.times.tolist(), table.values.tolist()) == (
        list(names),
        [0, 1],
        [[1, 2], [3, 4]],
    )
