import pytest

from comove.tables import table
from comove.tables.files import batches, parquet, text
from comove.tables.files import spill as tape
from comove.tables.files.layout import Layout
from comove.tables.files.read import read_table


@pytest.fixture
def read(tmp_path):
    """Saves and reads a file. What was said about it is then in `read.said`."""

    def read(content, name="file.csv", **layout):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        said = []
        found = read_table(str(tmp_path / name), Layout(**layout, report=said.append))
        [read.said] = said or [""]
        return found

    return read


@pytest.fixture
def shrink(monkeypatch):
    """Makes every piece so small that a test's file takes many, and does not stay in memory."""

    def shrink():
        monkeypatch.setattr(text, "PIECE_CHARACTERS", 300)
        monkeypatch.setattr(tape, "PIECE_VALUES", 150)
        monkeypatch.setattr(tape, "HELD_BYTES", 100)
        monkeypatch.setattr(parquet, "BAND_ROWS", 45)
        monkeypatch.setattr(parquet, "TILE_VALUES", 200)
        monkeypatch.setattr(table, "BLOCK_VALUES", 70)
        monkeypatch.setattr(batches, "BATCH_VALUES", 200)

    return shrink
