"""Opening a file, whatever it holds: that is told by its first bytes, and not by its name."""

import codecs
import csv
import gzip
import io
import json
import lzma
import re
import shutil
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import polars as pl

from comove.base.errors import InputError, require_memory
from comove.base.labels import metric_name
from comove.tables.files.parquet import ScanSheet
from comove.tables.files.text import TextSheet
from comove.tables.sheets.layout import Layout, Notes, quoted
from comove.tables.sheets.sheet import Sheet

Source = Path | zipfile.Path
_JSON = re.compile(rb'\s*(\{\s*"|\[\s*([\[{"]|[-\d.eE]+\s*,))')
_LARGEST_JSON, _MOST_EMPTY_CELLS = 1 << 26, 1 << 23
_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>/]*>')  # Unless it is empty.
_DAMAGE = (
    *(OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, csv.Error),
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
)


@contextmanager
def opened(
    path: Source, layout: Layout, notes: Notes, scratch: Path | None, like: TextSheet | None = None
) -> Iterator[Sheet | Source]:
    """A sheet, or a folder or a zip file's inside. `path` may be `-`, for standard input."""
    with reading(str(path), layout), ExitStack() as stack:
        if str(path) != "-" and path.is_dir():
            yield path
            return

        def copied(source: Any) -> IO[bytes]:
            shutil.copyfileobj(source, copy := stack.enter_context(TemporaryFile(dir=scratch)))
            return copy

        file: Any = copied(sys.stdin.buffer) if str(path) == "-" else stack.enter_context(path.open("rb"))
        file = file if file.seekable() else copied(file)
        size = 0 if isinstance(path, zipfile.Path) else file.seek(0, io.SEEK_END)
        if _start(file).startswith(b"\x1f\x8b"):
            file = stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb"))
        if (start := _start(file)).startswith(b"PAR1"):
            _start(file := copied(file) if isinstance(file, gzip.GzipFile | zipfile.ZipExtFile) else file)
            yield ScanSheet(pl.scan_parquet(file), layout, scratch)
        elif start.startswith(b"PK") and zipfile.is_zipfile(file) and not _is_workbook(zipfile.ZipFile(file)):
            yield zipfile.Path(file)
        elif start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            require_memory("the workbook, which is read whole,", 20 * file.seek(0, io.SEEK_END))
            _start(file)
            text = _workbook_as_text(file.read(), layout, notes)
            yield TextSheet(io.StringIO(text, None), len(text), replace(layout, separator=","), notes)
        elif _JSON.match(start):
            yield ScanSheet(_range_query(file.read(_LARGEST_JSON) if b'"result' in start else b""), layout, scratch)
        else:
            marked = "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
            lines = io.TextIOWrapper(file, layout.encoding or marked)
            yield (like and like.for_file(lines, size)) or TextSheet(lines, size, layout, notes)


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(1024)
    file.seek(0)
    return start


@contextmanager
def reading(path: str, layout: Layout) -> Iterator[None]:
    """Turn a failure to read into a message."""
    try:
        io.TextIOWrapper(io.BytesIO(), layout.encoding or "utf-8")
    except LookupError:
        raise InputError(f"--encoding must be a name such as cp1252 or utf-16, not {layout.encoding!r}") from None
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"the file is not {layout.encoding or 'UTF-8'} text ({error}); name its encoding, "
            "such as --encoding cp1252 for a CSV file from Excel on Windows"
        ) from error
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0] or "it ends too soon"
        raise InputError(f"cannot read {path}: {cause}") from error


def _range_query(content: bytes) -> pl.LazyFrame:
    """The answer of Prometheus, as ticks of streams named `name{key=value,...}`."""
    try:
        results = json.loads(content)["data"]["result"]
        names = [metric_name(each["metric"].pop("__name__", ""), each["metric"]) for each in results]
        ticks = [(name, *tick) for name, each in zip(names, results, strict=True) for tick in each["values"]]
        return pl.LazyFrame(ticks, {"stream": pl.String, "ts": pl.Float64, "value": pl.String}, orient="row")
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError("the file is JSON, but not a Prometheus range query of up to 64 MB; save it as CSV") from None


def _is_workbook(archive: zipfile.ZipFile) -> bool:
    if not {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        return False
    if min(part.header_offset for part in archive.infolist()):  # What was found is the end of a workbook within it.
        raise zipfile.BadZipFile("it ends too soon")
    require_memory("the workbook, which is read whole,", 4 * sum(part.file_size for part in archive.infolist()))
    # The reader makes room for every cell up to the farthest, and ends the process if there is none.
    for xml in (archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/")):
        columns, rows = zip((b"A", b"1"), *_CELL.findall(xml), strict=True)
        column, row = (max(set(part), key=lambda text: (len(text), text))[:12] for part in (columns, rows))
        width = sum(26**place * (letter - 64) for place, letter in enumerate(column[::-1]))
        if width * int(row) > _MOST_EMPTY_CELLS + 20 * len(rows):
            raise InputError("a sheet has a stray cell far from the others, where Ctrl+End leads; delete it")
    return True


def _workbook_as_text(content: bytes, layout: Layout, notes: Notes) -> str:
    """One sheet as CSV, so that titles, headers and totals are found as in any other file."""
    import fastexcel  # Here, since it takes as long to load as a small file takes to read.

    def cells(name: str, kind: Any) -> pl.DataFrame:
        return pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind))

    try:
        book = fastexcel.read_excel(content)
        sheets = {name: cells(name, "string") for name in book.sheet_names if layout.sheet in (None, name)}
        digits = {name: sum(column.str.contains(r"^\W*\d").sum() for column in sheets[name]) for name in sheets}
        names = [name for name in sheets if digits[name] > 2] or [name for name in sheets if digits[name]]
        if len(names := names or [*sheets]) != 1:
            choices = " or ".join(f"--sheet {name!r}" for name in (names or book.sheet_names)[:12])
            raise InputError(f"say which sheet has the numbers to read: {choices}")
        spelled, exact = sheets[names[0]], cells(names[0], "float")
    except fastexcel.FastExcelError as error:
        raise InputError(f"cannot read the workbook: {str(error).splitlines()[0]}") from error
    if len(sheets) > 1:
        notes.say(f"the sheet {quoted(names[0])}")
    # As text, a number is rounded to nine decimals, and a time of day is given a date.
    text, number = pl.concat(spelled.get_columns()), pl.concat(exact.get_columns())
    flat = number.cast(pl.String).zip_with((text.cast(pl.Float64, strict=False) != number).fill_null(False), text)
    flat = flat.str.strip_prefix("1899-12-31 ")
    columns = [flat.slice(at * len(spelled), len(spelled)).alias(str(at)) for at in range(spelled.width)]
    return pl.DataFrame(columns).write_csv(include_header=False)
