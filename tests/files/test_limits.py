import gzip
import io
import json
import tracemalloc
import zipfile

import polars as pl
import pytest
import xlsxwriter

from comove import InputError
from tests.files.exports import AA, BB, assert_holds, text, wide


@pytest.mark.parametrize(
    ("start", "filler", "message"),
    [
        (b"", b"1", "characters long"),
        (b"a,b\n" + b"1,2\n" * 200, b"1,", "characters long"),
        (b"", b"\n", "empty"),
        (b"a,b\n1,2\n", b"\n", "blank lines"),
        (b"a\n1\n2\n", b" \r\n", "blank lines"),
    ],
    ids=["one line", "a late line", "blank", "blank below a table", "blank below one series"],
)
def test_a_small_gzip_of_a_gigabyte_is_refused_in_bounded_memory(read, start, filler, message):
    content = gzip.compress(start) + gzip.compress(filler * (2**20 // len(filler))) * 1024
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("content", [[{"a": 1.5, "b": "x"}] * 15_000, {"a": [1.5] * 60_000}, [1.5] * 60_000])
def test_json_is_not_taken_for_a_wide_table(read, content):
    with pytest.raises(InputError, match="JSON"):
        read(json.dumps(content))


def test_a_workbook_with_a_stray_cell_in_the_last_corner_is_refused(read):
    def saved(corner):
        with xlsxwriter.Workbook(sink := io.BytesIO()) as book:
            sheet = book.add_worksheet()
            sheet.write_column("A1", ["aa", *AA])
            sheet.write("XFD1048576", corner, book.add_format({"bold": True}))
        return sink.getvalue()

    with pytest.raises(InputError, match="stray cell"):
        read(saved(1))
    assert_holds(read(saved(None)), range(8), aa=AA)


def test_a_zip_that_is_cut_short_after_a_workbook_is_not_taken_for_that_workbook(read):
    with xlsxwriter.Workbook(sink := io.BytesIO()) as book:
        book.add_worksheet().write_column("A1", ["aa", *AA])
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in ("aa.xlsx", "bb.xlsx"):
            archive.writestr(name, sink.getvalue())
    with pytest.raises(InputError, match="ends too soon"):
        read(packed.getvalue()[: len(sink.getvalue()) + 500])


def test_a_time_of_day_that_is_never_given_is_no_crash(read):
    frame = pl.DataFrame({"date": ["2024-10-01", "2024-10-02"], "at": [False, False], "aa": [1.5, 2.5]})
    frame.write_parquet(sink := io.BytesIO())
    with pytest.raises(InputError, match="'at'"):
        read(sink.getvalue(), time="date,at")


def test_links_back_up_a_folder_are_not_followed(read, tmp_path):
    read({f"{name}/{name}.csv": text("date,close", "{t},{a}", a=a) for name, a in (("aa", AA), ("bb", BB))}, "all")
    for name in ("aa", "bb"):
        (tmp_path / "all" / name / "up").symlink_to("..")
    assert_holds(read(None, "all"))


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_damaged_zip_is_refused(read, method):
    with zipfile.ZipFile(sink := io.BytesIO(), "w", method) as archive:
        archive.writestr("a.csv", wide().to_csv())
    with pytest.raises(InputError, match="cannot read"):
        read(sink.getvalue()[:50] + b"\xff" * 9 + sink.getvalue()[59:])


def test_a_date_that_polars_cannot_spell_is_refused(read, tmp_path):
    pl.DataFrame({"date": pl.Series([2**30, 2**30 + 1]).cast(pl.Date), "a": [1, 2]}).write_parquet(tmp_path / "far")
    with pytest.raises(InputError, match="cannot read"):
        read(None, "far", stream="date", time="none")


def test_a_codec_that_is_not_for_text_is_refused(read):
    with pytest.raises(InputError, match="--encoding must be"):
        read("a\n1\n", encoding="hex")


@pytest.mark.parametrize("name", ["*", "^a.*$"])
def test_a_name_is_never_a_pattern(read, name):
    assert_holds(read(wide().rename_axis(name).to_csv()))
    assert_holds(read(wide().astype(str).rename(columns={"aa": name}).to_parquet()), **{name: AA, "bb": BB})


def test_infinity_is_no_time_and_no_step(read):
    with pytest.raises(InputError, match="'inf' in data row 3"):
        read("time,a\n1,5\n2,7\ninf,6\n", time="time")
    with pytest.raises(InputError, match="at most ten years"):
        read(wide().to_csv(), step="9" * 400 + "s")


def test_whole_pieces_of_empty_rows_are_passed_over(read, shrink):
    shrink()
    first, rest = wide().to_csv().split("2024-02-03")
    assert_holds(read(first + ",,\n" * 3000 + "2024-02-03" + rest + ",,\n" * 3000))
