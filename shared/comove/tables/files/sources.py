"""Opening a file, whatever it holds: that is told by its first bytes, and not by its name."""

import codecs
import csv
import gzip
import io
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, cast

import polars as pl

from comove.base.errors import InputError
from comove.tables.files.layout import Layout
from comove.tables.files.notes import Notes, listed, quoted
from comove.tables.files.parquet import ParquetSheet
from comove.tables.files.sheet import Sheet
from comove.tables.files.text import TextSheet

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def open_sheet(
    path: str, layout: Layout, notes: Notes, scratch: Path | None, like: Sheet | None = None
) -> Iterator[Sheet]:
    """`path` may be `-`, for standard input. Text that starts as `like` does is taken to be spelled as it is."""
    with reading(path, layout), ExitStack() as stack:
        file: IO[bytes] = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        if path == "-" or not file.seekable():
            pipe, file = file, stack.enter_context(TemporaryFile(dir=scratch))
            shutil.copyfileobj(pipe, file)
        size = file.seek(0, io.SEEK_END)
        if _start(file).startswith(_GZIP):
            file = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb")))
        start = _start(file)
        if start == _PARQUET:
            is_plain = not isinstance(file, gzip.GzipFile)
            yield ParquetSheet(file if is_plain else io.BytesIO(file.read()), layout, scratch)
        elif start in _WORKBOOKS:
            text = _workbook_as_text(file.read(), layout, notes)
            yield TextSheet(io.StringIO(text, None), len(text), replace(layout, separator=","), notes)
        else:
            marked = "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
            yield TextSheet(io.TextIOWrapper(file, layout.encoding or marked), size, layout, notes, like)


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    return start


@contextmanager
def reading(path: str, layout: Layout) -> Iterator[None]:
    """Turn a failure to read into a message."""
    try:
        yield
    except (IndexError, KeyError):
        raise  # Not the LookupError of an unknown encoding.
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"the file is not {layout.encoding or 'UTF-8'} text ({error}); name its encoding, "
            "such as --encoding cp1252 for a CSV file from Excel on Windows"
        ) from error
    except (OSError, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or str(error).splitlines()[0]}"
        ) from error


def _workbook_as_text(content: bytes, layout: Layout, notes: Notes) -> str:
    """One sheet as CSV, so that titles, headers and totals are found as in any other file."""
    import fastexcel  # Here, since it takes as long to load as a small file takes to read.

    try:
        book = fastexcel.read_excel(content)
        if layout.sheet is not None and layout.sheet not in book.sheet_names:
            raise InputError(f"there is no sheet {quoted(layout.sheet)}; there are {listed(book.sheet_names, 12)}")
        names = [layout.sheet] if layout.sheet else book.sheet_names
        sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names]
        sheets = [sheet for sheet in sheets if sheet.height]
        if len(sheets) > 1:
            raise InputError(f"say which sheet to read with --sheet: {listed([sheet.name for sheet in sheets], 12)}")
        if not sheets:
            return ""
        if len(names) > 1:
            notes.say(f"the sheet {quoted(sheets[0].name)}")
        spelled = pl.DataFrame(sheets[0])
        exact = pl.DataFrame(book.load_sheet(sheets[0].name, header_row=None, skip_rows=0, dtypes="float"))
    except fastexcel.FastExcelError as error:
        raise InputError(f"cannot read the workbook: {str(error).splitlines()[0]}") from error
    # As text, a number is rounded to nine decimals.
    text, number = pl.col("text"), pl.col("number")
    cell = pl.when(text.cast(pl.Float64, strict=False) != number).then(number.cast(pl.String)).otherwise(text)
    cells = pl.DataFrame({"text": pl.concat(spelled.get_columns()), "number": pl.concat(exact.get_columns())})
    flat = cells.select(cell).to_series()
    if not flat.str.contains(r"^\d{4}-\d\d-\d\d (?:[^0]|0[^0]|00:(?:[^0]|0[^0]|00:(?:[^0]|0[^0])))").any():
        flat = flat.str.strip_suffix(" 00:00:00")
    columns = [flat.slice(at * len(spelled), len(spelled)).alias(str(at)) for at in range(spelled.width)]
    return pl.DataFrame(columns).write_csv(include_header=False)
