"""Lines of delimited text as cells."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np
import polars as pl

from comove.base.arrays import Floats, Ints
from comove.base.errors import InputError
from comove.tables.files.notes import quoted
from comove.tables.files.numbers import as_numbers

MOST_READ_BY_COLUMN = 64
# Put after each row, to show that it has as many cells as the others.
_END_OF_ROW, _END_OF_NUMBERS = "\x1e", -7e300
_UNUSED = "\x1f"


class Cells:
    """Text cells in one series, row after row or column after column, so that no call is made for each column."""

    def __init__(self, cells: pl.Series, rows: int, by_column: bool = False) -> None:
        self._cells, self._by_column, self.rows = cells, by_column, rows
        self._width = len(cells) // max(1, rows)

    def column(self, column: int) -> pl.Series:
        if self._by_column or not self.rows:
            return self._cells.slice(column * self.rows, self.rows)
        return self._cells.gather_every(self._width, column)

    def cell(self, row: int, column: int) -> str:
        return str(self.column(column)[row])

    def head(self, rows: int, width: int) -> pl.Series:
        """The first rows, one after another."""
        row, column = np.divmod(np.arange(min(rows, self.rows) * width), width)
        return self._cells.gather(column * self.rows + row if self._by_column else row * self._width + column)

    def numbers(self, columns: Sequence[int], mark: str | None) -> tuple[Floats, list[tuple[int, int]]]:
        """Rows x columns, and the row and column of the first cell that is no number, if there is one."""
        if self._by_column or len(columns) < MOST_READ_BY_COLUMN:
            values, wrong = as_numbers(pl.concat([self._cells.clear(), *map(self.column, columns)]), mark)
            place, row = np.divmod(wrong, max(1, self.rows))
            return values.reshape(len(columns), self.rows).T, _first(row, np.array(columns, int)[place])
        values, wrong = as_numbers(self._cells, mark)
        row, column = np.divmod(wrong, self._width)
        wanted = np.isin(column, columns)
        return values.reshape(self.rows, -1).take(columns, axis=1), _first(row[wanted], column[wanted])


def _first(rows: Ints, columns: Ints) -> list[tuple[int, int]]:
    return [(int(rows[place]), int(columns[place])) for place in np.argsort(rows, kind="stable")[:1]]


def split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def cells_of(text: str, separator: str, width: int, rows_before: int) -> Cells:
    if separator == " ":
        text = "".join(" ".join(line.split()) + "\n" for line in text.split("\n")[:-1])
    is_plain = width == 1 or f"\n{separator * (width - 1)}\n" not in text
    if is_plain and text.strip() and not ('"' in text and f'{separator} "' in text):
        with suppress(pl.exceptions.PolarsError):
            cells = (_by_column if width <= MOST_READ_BY_COLUMN else _by_row)(text, separator, width)
            if cells:
                return cells
    return _one_by_one(text, separator, width, rows_before)


def _by_column(text: str, separator: str, width: int) -> Cells | None:
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    frame = pl.read_csv(text.encode(), has_header=False, separator=separator, schema=schema)
    cells = pl.concat(frame.get_columns())
    # Polars fills a short row with nulls, which may not be the cells that it lacks.
    if frame[:, -1].null_count() and width > 1:
        in_cells = int(cells.str.count_matches(separator, literal=True).sum()) if '"' in text else 0
        if text.count(separator) - in_cells != len(frame) * (width - 1):
            return None
    return Cells(cells, len(frame), by_column=True) if len(frame) == text.count("\n") else None


def _by_row(text: str, separator: str, width: int) -> Cells | None:
    width, rows = width + 1, text.count("\n")
    cells = _as_lines(text.replace("\n", separator + _END_OF_ROW + separator).encode(), separator, pl.String)
    if len(cells) == rows * width and (cells.gather_every(width, width - 1) == _END_OF_ROW).sum() == rows:
        return Cells(cells, rows)
    return None


def _one_by_one(text: str, separator: str, width: int, rows_before: int) -> Cells:
    """For blank or uneven rows, and stray quotes."""
    rows = [row or [""] for row in split(io.StringIO(text), separator) if width == 1 or any(map(str.strip, row))]
    for number, row in enumerate(rows, rows_before + 1):
        if len(row) != width and (len(row) < width or any(map(str.strip, row[width:]))):
            raise InputError(
                f"data row {number}, {quoted(separator.join(row))}, has {len(row)} fields where the "
                f"others have {width}; correct it, or check --separator and --decimal-comma"
            )
    cells = pl.Series(list(chain.from_iterable(row[:width] for row in rows)), dtype=pl.String)
    return Cells(cells.replace("", None), len(rows))


def plain_numbers(text: str, separator: str, lead: int, numbers: int) -> tuple[Cells, Floats] | None:
    """The first `lead` columns as text and the rest as numbers, if all of those are plain: the usual wide file."""
    rows = [line.split(separator, lead) for line in text.split("\n")[:-1]]
    if not all(len(row) > lead and row[0].strip(separator) for row in rows):
        return None
    flat = f"{separator}{_END_OF_NUMBERS}{separator}".join([*(row[-1] for row in rows), ""]).encode()
    labels = "".join(separator.join([*row[:lead], "."]) + "\n" for row in rows)
    try:
        values = _as_lines(flat, separator, pl.Float64).to_numpy().reshape(len(rows), numbers + 1)
        cells = cells_of(labels, separator, lead + 1, 0)
    except (pl.exceptions.PolarsError, ValueError):
        return None
    return (cells, values[:, :-1]) if cells.rows == len(rows) and (values[:, -1] == _END_OF_NUMBERS).all() else None


def _as_lines(cells: bytes, separator: str, kind: type[pl.DataType]) -> pl.Series:
    """Polars is far faster on one long column than on thousands, so each cell is given to it as a line."""
    return pl.read_csv(cells, has_header=False, separator=_UNUSED, eol_char=separator, schema={"": kind}).to_series()
