import gzip

import numpy as np
import polars as pl
import pytest

from comove.files import batches, pieces
from comove.files.layout import Layout
from comove.files.read import read_table


def write(kind, folder):
    random = np.random.default_rng(0)
    values = np.where(random.random((30, 9)) < 0.1, np.nan, random.random((30, 9)))
    bare = pl.DataFrame(values, schema=list("abcdefghi")).fill_nan(None)
    wide = bare.insert_column(0, pl.Series("day", np.datetime64("2020-01-01") + np.arange(30)))
    long = wide.unpivot(index="day", variable_name="stream").sample(fraction=1, shuffle=True, seed=0)
    frame, layout = {
        "wide": (wide, Layout()),
        "ignoring": (wide, Layout(ignore=("c",))),
        "untimed": (wide.drop("day"), Layout()),
        "headless": (wide.drop("day"), Layout()),
        "long": (long, Layout()),
        "weekly": (long, Layout(step="7d", aggregate="mean")),
    }[kind.split(".")[0]]
    path = folder / kind
    if kind.endswith(".parquet"):
        frame.write_parquet(path)
    else:
        text = frame.write_csv(include_header="headless" not in kind).encode()
        path.write_bytes(gzip.compress(text) if kind.endswith(".gz") else text)
    return str(path), layout


@pytest.mark.parametrize(
    "kind",
    [
        *(
            f"{shape}.{form}"
            for shape in ("wide", "ignoring", "untimed", "long", "weekly")
            for form in ("csv", "parquet")
        ),
        "headless.csv",
        "long.csv.gz",
    ],
)
def test_a_file_read_in_pieces_is_the_file_read_whole(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "LARGEST_READ_WHOLE", 0)
    monkeypatch.setattr(batches, "BATCH_VALUES", 20)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 900)
    path, layout = write(kind, tmp_path)
    whole, tables = read_table(path, layout), list(batches.file_batches(path, layout, tmp_path))
    assert len(tables) > 2
    assert all(np.array_equal(table.times, whole.times) for table in tables)
    names = np.concatenate([table.names for table in tables])
    assert sorted(names) == whole.names.tolist()
    np.testing.assert_allclose(np.hstack([table.values for table in tables])[:, np.argsort(names)], whole.values)
    assert [file.name for file in tmp_path.iterdir()] == [kind]
