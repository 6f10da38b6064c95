import gzip
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

from comove import InputError
from comove.base import errors
from comove.tables.files import batches
from comove.tables.files.read import read_table, tick_pieces
from comove.tables.sheets.layout import Layout
from comove.tables.steps import Grid, Ticks
from comove_cli.main import comove

STEPS = 100


def market(series=9):
    random = np.random.default_rng(0)
    values = (random.standard_normal((STEPS, series)) + random.standard_normal((STEPS, 1))).round(3)
    values[:, 1:][random.random((STEPS, series - 1)) < 0.05] = np.nan
    times = pd.Index(np.datetime64("2020-01-01", "ns") + np.arange(STEPS) * np.timedelta64(6, "h"), name="time")
    return pd.DataFrame(values, times, [f"s{n:02}" for n in range(series)])


def save(shape, form, folder):
    """A file, its options, and what pandas says that it holds."""
    wide = expected = market(70 if shape == "broad" else 9)
    long = wide.reset_index().melt("time", var_name="stream").sample(frac=1, random_state=0)
    frame, layout = wide.reset_index(), {}
    if shape == "newest-first":
        frame = frame[::-1]
    elif shape == "shuffled":
        frame = frame.sample(frac=1, random_state=0)
    elif shape == "untimed":
        frame = expected = wide.reset_index(drop=True)
    elif shape == "across":
        frame = wide.rename(index=str).T.reset_index(names="name")
    elif shape == "long":
        frame = long
    elif shape in ("last", "mean", "sum"):
        frame, layout = long if shape != "sum" else frame, {"step": "5d", "aggregate": shape}
        expected = wide.groupby(wide.index.floor("5D")).agg(shape)
    path = folder / f"{shape}.{form}"
    if form == "folder":
        path.mkdir()
        for name in wide:
            wide[[name]].set_axis(["close"], axis=1).to_csv(path / f"{name}.csv")
    else:
        frame.to_parquet(path, index=False) if form == "parquet" else frame.to_csv(path, index=False)
    return str(path), Layout(**layout), expected


SHAPES = ["wide", "broad", "newest-first", "shuffled", "untimed", "across", "long", "last", "mean", "sum"]
FILES = [*((shape, form) for shape in SHAPES for form in ("csv", "parquet")), ("long", "csv.gz"), ("wide", "folder")]


@pytest.mark.parametrize(("shape", "form"), FILES)
def test_pieces_make_the_whole(shape, form, tmp_path, shrink):
    path, layout, expected = save(shape, form, tmp_path)
    whole = read_table(path, layout)
    shrink()
    parts = list(batches.file_batches(path, layout, tmp_path))
    for tables in [whole], [read_table(path, layout)], [read_table(path, layout, tmp_path)], parts:
        assert np.concatenate([table.names for table in tables]).tolist() == list(expected)
        assert all(np.array_equal(table.times, expected.index) for table in tables)
        np.testing.assert_allclose(np.hstack([table.values for table in tables]), expected, atol=1e-12)
    assert len(parts) > 1 or layout.step
    assert [file.name for file in tmp_path.iterdir()] == [f"{shape}.{form}"]


@pytest.mark.parametrize("shape", ["newest-first", "long"])
def test_ticks_come_in_order_in_small_pieces(shape, tmp_path, shrink):
    path, layout, expected = save(shape, "csv", tmp_path)
    shrink()
    names, pieces = zip(*tick_pieces(path, layout, Grid(1)), strict=True)
    assert max(len(piece.times) for piece in pieces) <= 200
    ticks = Ticks.joined(pieces)
    assert (np.diff(ticks.times) >= 0).all()
    found = zip(pd.to_datetime(ticks.times), names[-1][ticks.streams], strict=True)
    assert dict(zip(found, ticks.values, strict=True)) == expected.stack().dropna().to_dict()


def test_ties_go_to_the_later_row_across_pieces(read, shrink):
    shrink()
    table = read("ts,stream,value\n" + "".join(f"{-n % 3},a,{n}\n" for n in range(900)))
    assert table.values.ravel().tolist() == [897, 899, 898]


def test_a_late_row_settles_the_order_of_dates(read, shrink):
    shrink()
    times = pd.date_range("2024-02-01", "2024-02-13", freq="h")
    table = read(pd.Series(1.0, times, name="x").to_csv(date_format="%d/%m/%Y %H:%M"))
    assert np.array_equal(table.times, times)


@pytest.mark.parametrize("series", [9, 70])
def test_a_late_fault_is_placed(read, shrink, series):
    shrink()
    lines = market(series).to_csv().splitlines()
    time, _, rest = lines[90].split(",", 2)
    for row, message in ((f"{time},1.5x,{rest}", "'1.5x' in data row 90"), (f"{time},{rest}", "data row 90, ")):
        with pytest.raises(InputError, match=message):
            read("\n".join([*lines[:90], row, *lines[91:]]))
    with pytest.raises(InputError, match="data row 90, "):
        read("\n".join([*lines[:90], f"{time},{rest}", lines[91] + ",1", *lines[92:]]))


@pytest.mark.parametrize(
    "command",
    [
        "pairs --window 20 --every 3 --threshold 0.6 --transform diff --hours 00:00-13:00 --step 1h",
        "entropy --window 20 --threshold 0.6",
        "outliers --window 20 --top 2",
        "discords --window 40 --length 10",
    ],
)
def test_a_sliding_command_gives_the_same_in_pieces(command, tmp_path, shrink, monkeypatch):
    path, _, _ = save("long", "csv", tmp_path)
    whole = CliRunner().invoke(comove, [*command.split(), path], catch_exceptions=False)
    shrink()
    monkeypatch.setattr("comove_cli.common.output._BATCH_ROWS", 100)
    arguments = [*command.split(), "-", "--output", str(tmp_path / "out.parquet")]
    with open(path, "rb") as file:
        pieces = CliRunner().invoke(comove, arguments, gzip.compress(file.read()), catch_exceptions=False)
    expected = pl.read_csv(io.StringIO(whole.stdout), try_parse_dates=True)
    assert len(expected) > 20
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == expected.rows()
    assert pieces.stderr.splitlines()[-3:] == whole.stderr.replace(path, "standard input").splitlines()[-3:]


def test_what_cannot_fit_is_refused_with_its_size(read, monkeypatch):
    ticks = "ts,stream,value\n" + "".join(f"{n},s{n},1\n" for n in range(12_000))
    with pytest.raises(InputError, match=r"1.2 GB and be almost all gaps; pass --step"):
        read(ticks)
    monkeypatch.setattr(errors, "memory_limit", lambda: 10**9)
    with pytest.raises(InputError, match=r"12,000 steps of 12,000 series .* would need 2.3 GB"):
        read(ticks, step="1ms")
