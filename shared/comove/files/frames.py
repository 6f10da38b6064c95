"""A file as a Polars frame, with its number columns parsed."""

import csv
import gzip
import io
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import polars as pl

from comove.errors import InputError
from comove.files.layout import Layout

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "ND", "-", "."]
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
_DATE = re.compile(r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}")
# No one names a column so: it is a number gone wrong, and must be reported as one.
_SPOILED = re.compile(r"^#[A-Z/0]+[!?]$|(^|\s)[-+\u2212(]?\d+[.\uff0e]\d+[-)]?$")
_TIME_NAMES = {
    "time",
    "timestamp",
    "ts",
    "date",
    "datetime",
    "epoch",
    "day",
    "hour",
    "minute",
    "second",
    "step",
    "",
}
_SAMPLE_ROWS = 50


def read_frame(path: str, layout: Layout) -> pl.DataFrame:
    """`path` may be `-`, for standard input. Text leaves the time and stream columns as it spells them."""
    with reading(path, layout):
        if is_parquet(path):
            return pl.read_parquet(path, glob=False)
        content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        content = gzip.decompress(content) if path.lower().endswith(".gz") else content
        return parse(io.TextIOWrapper(io.BytesIO(content), layout.encoding).read(), layout)


def is_parquet(path: str) -> bool:
    return Path(path).suffix.lower() in (".parquet", ".pq")


@contextmanager
def reading(path: str, layout: Layout) -> Iterator[None]:
    """Turn a failure to read into a message."""
    try:
        yield
    except (IndexError, KeyError):
        raise  # Not the LookupError of an unknown encoding.
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"the file is not {layout.encoding} text ({error}); name its encoding with --encoding"
        ) from error
    except (OSError, EOFError, csv.Error, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or str(error).splitlines()[0]}"
        ) from error


def named_like_time(column: str) -> bool:
    return column.lower() in _TIME_NAMES or column == "Unnamed: 0"


def parse(text: str, layout: Layout) -> pl.DataFrame:
    text = text.split("\n", layout.skip_rows)[-1].strip("\n")
    head = [line for line in text[: 1 << 22].split("\n", _SAMPLE_ROWS)[:_SAMPLE_ROWS] if line.strip()]
    if not head:
        raise InputError("the file is empty")
    separator = (layout.separator or "").replace("\\t", "\t") or _separator(head, layout)
    if len(separator.encode()) != 1:
        raise InputError(f"--separator must be one plain character, not {separator!r}")
    if separator == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    rows = list(
        islice(csv.reader(io.StringIO(text[: 1 << 22]), delimiter=separator, skipinitialspace=True), _SAMPLE_ROWS)
    )
    first = [cell.strip() for cell in rows[0]]
    if (widest := max(map(len, rows))) > len(first):
        raise InputError(
            f"the first line has {len(first)} fields, but a later one has {widest}; "
            "pass --skip-rows for a title above the header, or --separator and --decimal-comma"
        )
    header = _is_header(first) if layout.header is None else layout.header
    filled = [row for row in rows[1:] if any(row)]
    if header and filled and not any(map(_has_digits, filled[0])) and not set(filled[0]) <= set(MISSING):
        raise InputError(f"the line {separator.join(filled[0])[:60]!r} is all text; for a title, pass --skip-rows")
    names = first if header else [str(position) for position in range(len(first))]
    if repeated := [name for name, count in Counter(names).items() if count > 1 and name]:
        raise InputError(f"two columns are named {repeated[0]!r}; rename one")
    names = [name or ("" if position == 0 else f"column {position + 1}") for position, name in enumerate(names)]
    spelled = {layout.time, layout.stream or "stream", *layout.ignore, *filter(named_like_time, names)}
    for row in rows[header : header + 3]:
        spelled.update(name for name, cell in zip(names, row, strict=False) if not _is_number(cell))

    def read(numbers: type[pl.DataType]) -> pl.DataFrame:
        return pl.read_csv(
            text.encode(),
            has_header=False,
            skip_rows=int(header),
            separator=separator,
            schema={name: pl.String if name in spelled else numbers for name in names},
            decimal_comma=layout.decimal_comma,
            raise_if_empty=False,
        )

    try:
        frame = read(pl.Float64)
    except pl.exceptions.ComputeError:
        # Missing-value marks or stray text: `as_values` tells them apart, and names the cell.
        frame = read(pl.String)
    unnamed = [name for name, cell in zip(names, first, strict=True) if header and not cell]
    return frame.drop(name for name in unnamed if frame[name].null_count() == len(frame))


def _separator(lines: list[str], layout: Layout) -> str:
    choices = ("" if layout.decimal_comma else ",") + ";\t|"
    most = max(choices, key=lambda choice: (min(line.count(choice) for line in lines[:2]), lines[-1].count(choice)))
    if ";" in lines[0] and ";" in lines[-1]:
        return ";"  # Its commas, however many, are decimal ones.
    if most in lines[-1]:
        return most
    return " " if len(lines[-1].split()) > 1 or lines[-1].startswith(" ") else ";"


def _is_number(cell: str) -> bool:
    return cell.strip() in MISSING or bool(_NUMBER.fullmatch(cell.strip()))


def _has_digits(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _is_header(cells: list[str]) -> bool:
    counting = [str(position) for position in range(len(cells))]
    if len(cells) > 1 and cells in (counting, ["", *counting[:-1]]):
        return True  # As pandas writes an array.
    return not all(_is_number(cell) or _DATE.match(cell) or _SPOILED.search(cell) for cell in cells)


def as_values(column: pl.Series, layout: Layout) -> pl.Series:
    """The column as numbers, or an error that shows the first cell that is not one."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return column if column.dtype == pl.Float64 else column.cast(pl.Float64)
    text = column.cast(pl.String, strict=False).str.strip_chars()
    numbers = (text.str.replace(",", ".", literal=True) if layout.decimal_comma else text).cast(
        pl.Float64, strict=False
    )
    wrong = (numbers.is_null() & ~text.is_in(MISSING)).arg_true()
    if not len(wrong):
        return numbers
    cell = text[wrong[0]]
    if _NUMBER.fullmatch(cell):
        advice = "pass --decimal-comma if that is a decimal comma"
    elif re.fullmatch(r"\W*\d[\d\W]*", cell) and not _DATE.match(cell):
        advice = "save it as a plain number, with no thousands separator, unit or brackets"
    elif numbers.null_count() == len(numbers):
        advice = f"pass --ignore {column.name!r}, or, if each row is a tick, name the columns with --stream and --value"
    else:
        advice = "correct it, or leave the cell empty"
    raise InputError(f"column {column.name!r} has {cell!r} in data row {wrong[0] + 1}, which is not a number; {advice}")
