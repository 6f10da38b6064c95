import gzip
import io
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from comove import InputError
from comove.tables.files.read import tick_pieces
from comove.tables.sheets.layout import Layout
from comove.tables.steps import Grid

CLEAN = "date,NA,007\n2024-01-12,1001.5,4\n2024-01-13,,5\n2024-01-14,3.5,-6\n"
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
BODY = "".join(ROWS)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
TICKS = (
    "2024-01-14,007,-6\n2024-01-12,NA,1001.5\n2024-01-12,007,9\n2024-01-12,007,4\n2024-01-13,007,5\n2024-01-14,NA,3.5"
)
DAYS = ["2024-01-12", "2024-01-13", "2024-01-14"]
VALUES = {"NA": [1001.5, np.nan, 3.5], "007": [4, 5, -6]}


def spelled(form):
    return HEADER + "".join(f'"{date.fromisoformat(row[:10]):{form}}"{row[10:]}' for row in ROWS)


def with_column(name, cells, first=False):
    lines = zip(CLEAN.splitlines(), [name, *cells], strict=True)
    return "".join(f"{cell},{line}\n" if first else f"{line},{cell}\n" for line, cell in lines)


def assert_clean(table):
    assert table.times.astype(str).tolist() == DAYS
    np.testing.assert_equal(dict(zip(table.names, table.values.T.tolist(), strict=True)), VALUES)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (CLEAN, ""),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), ""),
        (CLEAN.replace("\n", "\r"), ""),
        (CLEAN.replace(",", "\t").encode("utf-16"), "tabs"),
        (CLEAN.replace(",", ";"), "semicolons"),
        (CLEAN.replace(",,", ",NaN,").replace(",", "   "), "spaces"),
        ("sep=|\n" + CLEAN.replace(",", "|"), ""),
        (CLEAN.replace(",", ", "), ""),
        (CLEAN.replace(",,", ",null,").replace("4\n", "4\n\n  \n,,\n") + "\n,,\n", ""),
        (CLEAN.replace("\n", ",\n"), ""),
        (HEADER + BODY.replace("\n", ",\n"), ""),
        (EUROPEAN, "decimal commas"),
        (EUROPEAN.replace("1001", "1.001"), "decimal commas"),
        (EUROPEAN.replace("1001", "1\xa0001"), "decimal commas"),
        (CLEAN.replace("1001.5", '"$1,001.50"').replace("-6", "(6)").replace("3.5", "350%"), ""),
        ("Closing prices\n\n" + CLEAN, "left out the line 'Closing prices'"),
        ("Closing prices,,\nSource,Exchange,2024\n,,\n" + CLEAN, "and 1 more above the data"),
        ("# Exported: 2024-02-01\n" + CLEAN, "left out the line"),
        (HEADER + "UTC,USD,kg\n" + BODY, "left out the line 'UTC USD kg'"),
        (CLEAN + "Total,1005,3\n\nSource: the exchange\n", "'Total 1005 3' below the data"),
        (HEADER + "".join(reversed(ROWS)), "rows put in time order"),
        (spelled("%m/%d/%Y"), "month first"),
        (spelled("%d/%m/%y"), "day first"),
        (spelled("%d.%m.%Y"), "day first"),
        *((spelled(form), "") for form in ("%Y/%m/%d", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%Y%m%d")),
        (CLEAN.replace("2024-01-12", "45303").replace("2024-01-13", "45304").replace("2024-01-14", "45305"), "sheet's"),
        (with_column("note", ["ok", "", '"late, 5"" short\nagain"']), "left out 'note'"),
        (with_column("", "012", first=True), "left out 'column 1'"),
        (with_column("Unnamed: 0", "713", first=True), "left out 'Unnamed: 0'"),
        (with_column("id", "125", first=True), "left out 'id'"),
        (with_column("year", ["2024"] * 3), "left out 'year'"),
        (gzip.compress(CLEAN.encode(), mtime=0), ""),
        ("date,symbol,price\n" + TICKS, "a row per tick, of 'price' by 'symbol'"),
        ("kind,code,1/12/24,1/13/24,1/14/24\nx,NA,1001.5,,3.5\nx,007,4,5,-6\n", "per row"),
    ],
)
def test_forms_that_need_no_option(read, content, said):
    assert_clean(read(content))
    assert said in read.said
    assert bool(said) == bool(read.said)


@pytest.mark.parametrize(
    ("content", "layout"),
    [
        (EUROPEAN, {"decimal_comma": True, "separator": ";"}),
        (("Café\n" + CLEAN).encode("cp1252"), {"encoding": "cp1252"}),
        ("time,is,money\n" + CLEAN, {"skip_rows": 1}),
        (spelled("%d|%m|%Y"), {"time_format": "%d|%m|%Y"}),
        (with_column("flag", "010"), {"ignore": ("FLAG",)}),
        ("t,who,x\n" + TICKS, {"stream": "who"}),
    ],
)
def test_forms_that_need_an_option(read, content, layout):
    assert_clean(read(content, **layout))


def lines(header, row, count=12):
    return header + "".join(f"\n{row(n)}" for n in range(count)) + "\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("date,a,b\n", "no values"),
        (CLEAN.replace("3.5", "#DIV/0!"), "'#DIV/0!' in data row 3"),
        ("#DIV/0!\n1\n2\n", "'#DIV/0!' in data row 1"),
        (CLEAN.replace("1001.5", "about 1001.5"), "in data row 1"),
        (CLEAN.replace("2024-01-12", "yesterday"), "'yesterday' in data row 1"),
        (with_column("mass", ["1.5 kg", "2 kg", "3 g"]), "'3 g' in data row 3.* one unit"),
        (with_column("load", ["offline", "offline", "3"]), "the number 3 in data row 3"),
        ('date,a\n2024-01-01,"1,234"\n2024-01-02,5\n', "--decimal-comma or --decimal-point"),
        ("date;a\n2024-01-01;1.234\n2024-01-02;987\n", "--decimal-comma or --decimal-point"),
        (lines("date;a", lambda n: f"2024-01-{n + 1};1.{n:03}", 28).replace("1.007", "1,7"), "'1,7' in data row 8"),
        ("12,5\n3,25\n7,1\n", "--separator ',' or --decimal-comma"),
        (lines("7203,6758", lambda n: f"{n * n}.5,{n % 3}.25"), "--header or --no-header"),
        (CLEAN.replace("NA", "007"), "two columns are named '007'"),
        (CLEAN + ",5,3\n", "no time"),
        (HEADER + ",5,3\n" + BODY, "data row 1 has a value but no time"),
        (CLEAN.replace(",,", ","), "data row 2, .* has 2 fields"),
        (CLEAN.replace(",,", ",1,2,"), "data row 2, .* has 4 fields"),
        ("date,a\n01/02/2024,1\n01/03/2024,2\n", "--time-format '%m/%d/%Y' or --time-format '%d/%m/%Y'"),
        ("ts,a\n2024-01-01T10:00:00Z,1\n2024-01-01T11:00:00,2\n", "data row 2"),
        ("ts,a\n1500-01-01 10:00,1\n1500-01-01 11:00,2\n", "1678 to 2261"),
        ("time,a\n15:59,1\n09:30,2\n09:31,3\n", "start again"),
        (lines("date,code,x", lambda n: f"2024-01-0{1 + n // 3},{600 + n % 3},{n}.5"), "--stream 'code'"),
        (lines("ts,who,x", lambda n: f"{n},{'ab'[n % 2]},{n}.5"), "--stream 'who'"),
        (
            lines("date,symbol,bid,ask", lambda n: f"2024-01-0{1 + n // 2},{'ab'[n % 2]},1,2"),
            "--value 'bid' or --value 'ask'",
        ),
        (lines("ts,symbol,field,value", lambda n: f"{n // 4},{'ab'[n % 2]},{'xxyy'[n % 4]},1"), "differ in 'field'"),
        (lines("a,b", lambda n: f"{n * n},{n % 3}") + "506,12\n", "the sum of the others"),
        (lines("date,a", lambda n: f"24-01-{10 + n},1"), "'%y-%m-%d' or --time-format '%d-%m-%y'"),
        (lines("date,sensor,x", lambda n: f"2024-01-{10 + n},{n % 2},1.5"), "--stream 'sensor'"),
        ("who,one,two\nx,1,2\ny,3,5\n", "--series-in 'rows'"),
        (("Café\n" + CLEAN).encode("cp1252"), "--encoding cp1252"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cannot read"),
        (b"PK\x03\x04 and no more", "cannot read the workbook"),
    ],
)
def test_the_cause_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_what_a_message_offers_settles_it(read):
    either = 'date,a\n01/02/2024,"1,234"\n01/03/2024,5\n'
    table = read(either, decimal_comma=True, time_format="%d/%m/%Y")
    assert (table.values.ravel().tolist(), str(table.times[0])) == ([1.234, 5], "2024-02-01")
    table = read(either, decimal_comma=False, time_format="%m/%d/%Y")
    assert (table.values.ravel().tolist(), str(table.times[0])) == ([1234, 5], "2024-01-02")
    assert read("12,5\n3,25\n", decimal_comma=True).values.tolist() == [[12.5], [3.25]]
    assert read("12,5\n3,25\n", separator=",").values.tolist() == [[12, 5], [3, 25]]
    assert read("7203,6758\n1.5,2.5\n", header=True).names.tolist() == ["7203", "6758"]
    assert read("a,b\n1,2\n3,4\n", header=True).values.tolist() == [[1, 2], [3, 4]]
    table = read("who,one,two\nx,1,2\ny,3,5\n", series_in="rows")
    assert (table.names.tolist(), table.values.tolist()) == (["x", "y"], [[1, 3], [2, 5]])


@pytest.mark.parametrize(
    "cell",
    [
        *("1700000000", "1700000000000", "1700000000000000000", "20231114221320"),
        *("2023-11-14T23:13:20+01:00", "2023-11-14 22:13:20", "2023-11-14T22:13:20.000Z", "2023-11-14 22:13:20 UTC"),
        *("11/14/2023 10:13:20 PM", "14.11.2023 22:13:20", '"Nov 14, 2023, 22:13:20"'),
    ],
)
def test_spellings_of_one_moment(tmp_path, cell):
    (tmp_path / "ticks.csv").write_text(f"stream,ts,value\na,{cell},1\n")
    [(names, ticks)] = tick_pieces(str(tmp_path / "ticks.csv"), Layout(), Grid(1))
    assert (names.tolist(), ticks.times.tolist()) == (["a"], [1_700_000_000 * 10**9])


@pytest.mark.parametrize(
    "content",
    [
        "time,a\n1/31/2024,1\n1/31/2024 0:01,2\n1/31/2024 0:01:30,3\n",
        "Date,Time,a\n2024-01-31,00:01:30,3\n2024-01-31,00:01:00,2\n2024-01-31,00:00:00,1\n",
    ],
)
def test_times_in_parts(read, content):
    table = read(content)
    assert ((table.times - np.datetime64("2024-01-31")) / np.timedelta64(1, "s")).tolist() == [0, 60, 90]
    assert table.values.ravel().tolist() == [1, 2, 3]


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_nanoseconds_decide_which_tick_is_last(tmp_path, read, form):
    times = pl.Series([1_700_000_000 * 10**9 + late for late in (2, 1, 60 * 10**9)]).cast(pl.Datetime("ns"))
    getattr(pl.DataFrame({"stream": list("aaa"), "ts": times, "value": [1, 2, 4]}), f"write_{form}")(tmp_path / "ticks")
    for aggregate, expected in (("last", [1, 4]), ("mean", [1.5, 4]), ("sum", [3, 4])):
        table = read(None, "ticks", step="1m", aggregate=aggregate)
        assert table.values[:, 0].tolist() == expected
        assert table.times.astype("M8[s]").astype(str).tolist() == ["2023-11-14T22:13:00", "2023-11-14T22:14:00"]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("1 2\n3 4\n", ["0", "1"]),
        ("0,1\n1,2\n3,4\n", ["0", "1"]),
        ("# x y\n1 2\n3 4\n", ["x", "y"]),
        (",x,y\n0,1,2\n1,3,4\n", ["x", "y"]),
        ('"x" "y"\n"0" 1 2\n"1" 3 4\n', ["x", "y"]),
        ("index,x,y\n0,1,2\n1,3,4\n", ["x", "y"]),
        ("10Y,7203.T\n1,2\n3,4\n", ["10Y", "7203.T"]),
        ("NA,TRUE\n1,2\n3,4\n", ["NA", "TRUE"]),
        ("step,600519,000001\n0,1,2\n1,3,4\n", ["600519", "000001"]),
        ("x,y,label\n1,2,a\n3,4,b\n4,6,Total\n", ["x", "y"]),
        ("step,Close,Close\n,A,B\n0,1,2\n1,3,4\n", ["Close A", "Close B"]),
    ],
)
def test_files_without_dates(read, content, names):
    table = read(content)
    assert (table.names.tolist(), table.times.tolist(), table.values.tolist()) == (names, [0, 1], [[1, 2], [3, 4]])


def test_a_counting_first_column_is_time_only_where_it_has_no_name(read):
    body = lines("", lambda n: f"{n / 4},{n % 5}.5")
    assert (read(body).times[-1], read(body).names.tolist()) == (2.75, ["1"])
    assert read(body, time="none").names.tolist() == ["0", "1"]
    assert read("x,y" + body).names.tolist() == ["x", "y"]
    assert "--time" in read.said


def test_series_named_like_times_stay_series(read):
    table = read(lines("response_time,index,t", lambda n: f"{n % 5}.5,{n * n % 7},{n % 3}"))
    assert table.names.tolist() == ["response_time", "index", "t"]
    assert read(lines("T,TS,DAY", lambda n: f"{n * n},{n % 5}.5,{n * 7 % 13}.5")).names.tolist() == ["T", "TS", "DAY"]
    table = read(lines("date,sensor,x", lambda n: f"2024-01-{10 + n},{n % 2},1.5"), series_in="columns")
    assert table.names.tolist() == ["sensor", "x"]
    table = read(lines("month,day,x", lambda n: f"{1 + n // 6},{1 + n % 6},{n}"))
    assert table.values.ravel().tolist() == list(range(12))


def test_a_long_file_is_known_by_its_repeated_times(read):
    table = read(lines("date,who,x", lambda n: f"2024-01-0{1 + n // 3},{'abc'[n % 3]},{n}"))
    assert (table.names.tolist(), table.values.ravel().tolist()) == (list("abc"), list(range(12)))


def test_years_across_the_header(read):
    table = read("Country,Code,1960,1961,1962\nAruba,ABW,1,2,3\nChad,TCD,4,5,7\n")
    assert (table.names.tolist(), table.times.tolist()) == (["Aruba", "Chad"], [1960, 1961, 1962])


def test_an_empty_row_of_one_series_is_a_gap(read):
    np.testing.assert_equal(read('x\n""\n1\n\n2\n\n\n').values.ravel(), [np.nan, 1, np.nan, 2])
    assert "2 empty rows as a gap" in read.said


def test_a_workbook(read):
    with xlsxwriter.Workbook(saved := io.BytesIO(), {"default_date_format": "dd/mm/yyyy"}) as book:
        sheet = book.add_worksheet("Prices")
        sheet.write_row(1, 1, ["Closing prices"])
        sheet.write_row(3, 1, ["date", *VALUES])
        for row, (day, *values) in enumerate(zip(DAYS, *VALUES.values(), strict=True), 4):
            sheet.write_row(row, 1, [date.fromisoformat(day), *(None if v != v else v for v in values)])
        sheet.write_row(7, 1, ["Total", 1005, 3])
        sheet = book.add_worksheet("Fine")
        for row, cells in enumerate([("time", "x"), *((datetime(2024, 1, 1, n), (n + 1) / 3e12) for n in range(2))]):
            sheet.write_row(row, 0, cells)
        sheet = book.add_worksheet("Broken")
        sheet.write_column(0, 0, ["x", 1, 2])
        sheet.write_formula(3, 0, "=1/0", value="#DIV/0!")
        sheet.write(4, 0, 4)
    with pytest.raises(InputError, match="--sheet 'Prices' or --sheet 'Fine'"):
        read(saved.getvalue())
    assert_clean(read(None, sheet="Prices"))
    assert_clean(read(None, sheet="Prices", skip_rows=3))
    table = read(None, sheet="Fine")
    assert table.values.ravel().tolist() == pytest.approx([1 / 3e12, 2 / 3e12], rel=1e-14, abs=0)
    assert table.times.astype("M8[m]").astype(str).tolist() == ["2024-01-01T00:00", "2024-01-01T01:00"]
    np.testing.assert_equal(read(None, sheet="Broken").values.ravel(), [1, 2, np.nan, 4])


def test_parquet_from_pandas(read):
    frame = pd.DataFrame({"date": list(map(date.fromisoformat, DAYS)), **VALUES, "note": list("xyz")}, index=[5, 2, 9])
    assert_clean(read(frame.astype({"007": str}).to_parquet()))
    assert_clean(read(gzip.compress(frame.to_parquet())))


def test_a_folder_is_matched_by_time(tmp_path, read):
    (folder := tmp_path / "stocks").mkdir()
    (folder / "NA.csv").write_text("Date,Open,Shut\n2024-01-14,0,3.5\n2024-01-12,0,1001.5\n")
    (folder / "README.txt").write_text("Two stocks")
    for form in ("%Y-%m-%d", "%d.%m.%Y"):
        rows = "".join(f"{date.fromisoformat(d):{form}},0,{v}\n" for d, v in zip(DAYS, VALUES["007"], strict=True))
        (folder / "007.csv.gz").write_bytes(gzip.compress(f"Date,Open,Shut\n{rows}".encode()))
        assert_clean(read(None, "stocks", value="Shut"))
    with pytest.raises(InputError, match=r"in .*007.csv.gz: say which column .* --value"):
        read(None, "stocks")
    (folder / "z.csv").write_text("Shut\n1\n2\n")
    with pytest.raises(InputError, match="different kinds of time"):
        read(None, "stocks", value="Shut")


@pytest.mark.parametrize(
    "text", ["x\n\n1\n2\n3\n4\n", "x\n\n1\n\n2\n\n3\n\n4\n\n", "x\r\r\n1\r\r\n2\r\r\n3\r\r\n4\r\r\n"]
)
def test_spacing_in_one_series_is_no_gap(read, text):
    assert read(text).values.ravel().tolist() == [1, 2, 3, 4]


def test_a_measurement_with_the_name_of_a_time_is_a_series(read):
    table = read("period,depth\n7.5,1\n6.25,2\n8.5,4\n")
    assert (table.names.tolist(), table.values[:, 0].tolist()) == (["period", "depth"], [7.5, 6.25, 8.5])
