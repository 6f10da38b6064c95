import pytest

from comove.tables import table
from comove.tables.files import batches, parquet, text
from comove.tables.files.read import read_table
from comove.tables.sheets import spill as tape
from comove.tables.sheets.layout import Layout


@pytest.fixture
def read(tmp_path):
    """Saves and reads a file, or a folder given as a dict. What was said about it is then in `read.said`."""

    def read(content, name="file.csv", **layout):
        files = (
            {f"{name}/{inner}": each for inner, each in content.items()}
            if isinstance(content, dict)
            else {name: content}
        )
        for path, each in files.items() if content is not None else ():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(each if isinstance(each, bytes) else each.encode())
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
        monkeypatch.setattr(text, "SAMPLE_CHARACTERS", 100)
        monkeypatch.setattr(tape, "PIECE_VALUES", 150)
        monkeypatch.setattr(tape, "HELD_BYTES", 100)
        monkeypatch.setattr(parquet, "BAND_ROWS", 45)
        monkeypatch.setattr(parquet, "TILE_VALUES", 200)
        monkeypatch.setattr(table, "BLOCK_VALUES", 70)
        monkeypatch.setattr(batches, "BATCH_VALUES", 200)

    return shrink
