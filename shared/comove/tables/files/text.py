"""Delimited text as a sheet."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO

import numpy as np
import polars as pl

from comove.base.arrays import Floats
from comove.base.errors import InputError
from comove.tables.files.cells import MOST_READ_BY_COLUMN, Cells, cells_of, plain_numbers, split
from comove.tables.files.head import Head, read_head
from comove.tables.files.layout import Layout
from comove.tables.files.notes import Notes, quoted
from comove.tables.files.numbers import DATE, as_numbers, decimal_mark, not_a_number
from comove.tables.files.sheet import SAMPLE_CELLS, Sheet

PIECE_CHARACTERS = 1 << 22
_HEAD_LINES, _HEAD_CHARACTERS, _LEAST_LINES = 100, 1 << 16, 8
_LONGEST_LINE, _MOST_BLANKS = 1 << 24, 1 << 20
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|average|avg|mean)\W*", re.IGNORECASE)


class TextSheet:
    """`file` can seek, and has about `size` characters."""

    def __init__(self, file: IO[str], size: int, layout: Layout, notes: Notes, like: Sheet | None = None) -> None:
        self._file, self._notes = file, notes
        lines = [line.rstrip("\n") for line in self._first_lines(layout)]
        if lines and re.match(r'\s*(\{\s*("|$)|\[\s*([\[{]|$)|\[.*,.*\]$(?<=[\d"]\]))', lines[0]):
            raise InputError("the file is JSON; save it as CSV or Parquet")
        if not (isinstance(like, TextSheet) and like.has_header and like._above == lines[: len(like._above)]):
            like = None
        self._head: Head = like._head if like else read_head(lines, layout, notes)
        self._above: list[str] = lines[: self._head.lines]
        width, names = self._head.width, self._head.names
        self.has_header: bool = names is not None
        self.names = [unicodedata.normalize("NFC", name) for name in names or map(str, range(width))]
        # In a single column a blank line is a gap, unless it comes before the values or after every one.
        filled = "".join("x" if line.strip() else " " for line in lines[self._head.lines :])
        self._first_line = self._head.lines + (len(filled) - len(filled.lstrip())) * (width == 1)
        self._is_spaced = width == 1 and "x x x" in filled and "xx" not in filled
        text = next(self._texts(), "")
        self._opening = cells_of(text, self._head.separator, width, 0)
        self._is_short = len(text) < PIECE_CHARACTERS // 2
        self.rows = self._opening.rows * max(1, size // max(1, len(text)))
        self._sample_rows = min(self._opening.rows, max(_LEAST_LINES, SAMPLE_CELLS // width))
        self._mark: str | None
        self.texts: list[int]
        self._mark, self.texts = (like._mark, like.texts) if like else self._judge(layout)
        if not self.has_header and width > 1 and not self.sample(width - 1).count():
            self.names[-1] = ""  # No column, but a separator at the end of each line.

    def _line(self) -> str:
        if len(line := self._file.readline(_LONGEST_LINE)) == _LONGEST_LINE:
            raise InputError(f"a line is over {_LONGEST_LINE:,} characters long; save so wide a table as Parquet")
        return line

    def _first_lines(self, layout: Layout) -> Iterator[str]:
        skipped, size = layout.skip_rows or 0, 0
        for number, line in enumerate(islice(iter(self._line, ""), skipped + _HEAD_LINES)):
            yield line
            size += len(line)
            if size > _HEAD_CHARACTERS and number >= skipped + _LEAST_LINES:
                return

    def _judge(self, layout: Layout) -> tuple[str | None, list[int]]:
        """The decimal mark, and the columns of text."""
        width = self._head.width
        cells = self._opening.head(self._sample_rows, width)
        if layout.decimal_comma is not None:
            mark: str | None = "," if layout.decimal_comma else "."
        elif (mark := decimal_mark(cells, width, self._head.separator)) == ",":
            self._notes.say("decimal commas")
        values, wrong = as_numbers(cells, mark)
        numbers = np.count_nonzero(~np.isnan(values.reshape(-1, width)), axis=0)
        return mark, np.flatnonzero(np.bincount(wrong % width, minlength=width) > numbers).tolist()

    def sample(self, column: int) -> pl.Series:
        cells = self._opening.column(column).head(self._sample_rows)
        return self._label(cells, column).str.strip_chars().replace("", None)

    def _label(self, cells: pl.Series, column: int) -> pl.Series:
        if self._mark == "," and column not in self.texts:
            cells = cells.str.replace(",", ".", literal=True)
        return cells.alias(self.names[column])

    def pieces(self, labels: Sequence[int], numbers: Sequence[int]) -> Iterator[tuple[list[pl.Series], Floats]]:
        done = 0
        for text in [""] if self._is_short else self._texts():
            if done and (plain := self._plain(text, labels, numbers)):
                cells, values = plain
            else:
                cells = cells_of(text, *self._head[:2], done) if done or not self._opening.rows else self._opening
                values, wrong = cells.numbers(numbers, self._mark)
                for row, column in wrong:
                    raise not_a_number(self.names[column], cells.cell(row, column), done + row, self._mark)
            yield [self._label(cells.column(column), column) for column in labels], values
            done += cells.rows

    def _plain(self, text: str, labels: Sequence[int], numbers: Sequence[int]) -> tuple[Cells, Floats] | None:
        if self._mark == "," or self._head.separator == " " or len(numbers) <= MOST_READ_BY_COLUMN:
            return None
        lead = self._head.width - len(numbers)
        return plain_numbers(text, self._head.separator, lead, len(numbers)) if numbers[0] == lead else None

    def _texts(self) -> Iterator[str]:
        """Whole rows of data. The last few lines stay together, so that a footer is seen as one."""
        self._file.seek(0)
        for _ in range(self._first_line):
            self._line()
        text = self._rows(0, _LEAST_LINES)
        while text:
            text += self._rows(PIECE_CHARACTERS, 1)
            ahead = self._rows(0, _LEAST_LINES)
            if not (beyond := self._rows(0, _LEAST_LINES)):
                yield self._closed_up(self._without_footer(text + ahead))
                return
            yield self._closed_up(text)
            text = ahead + beyond

    def _closed_up(self, text: str) -> str:
        return re.sub(r"^\s*\n", "", text, flags=re.MULTILINE) if self._is_spaced else text

    def _rows(self, characters: int, lines: int) -> str:
        text = self._file.read(characters) + "".join(self._line() for _ in range(lines))
        if any(text[end - _MOST_BLANKS : end].isspace() for end in range(_MOST_BLANKS, len(text), _MOST_BLANKS)):
            raise InputError("the file has over a million blank lines or spaces in a row; delete them")
        if '"' in text and text.count('"') % 2:  # A quoted cell goes on, or else this is a stray quote.
            for line in islice(iter(self._line, ""), _HEAD_LINES):
                text += line
                if line.count('"') % 2:
                    break
        return text

    def _without_footer(self, text: str) -> str:
        """Less blank lines, totals and remarks at the end."""
        lines = text.rstrip("\n").rsplit("\n", 2 * _LEAST_LINES)
        while len(lines) > 1:
            row = [cell.strip() for cell in next(split(lines[-1:], self._head.separator))]
            cells = [cell for cell in row if cell]
            if cells and not _is_footer(row, self._head.width):
                break
            if cells:
                self._notes.say(f"left out the line {quoted(' '.join(cells))} below the data")
            lines.pop()
        return "\n".join(lines) + "\n"


def _is_footer(row: list[str], width: int) -> bool:
    if any(map(_TOTAL.fullmatch, [*row[:3], row[-1]])):  # Unless it is a tick of a stream with such a name.
        is_timed = any(re.search(rf"{DATE}|^\d{{10,}}$", cell) for cell in row[:8])
        return not is_timed and not (row[0].isdigit() and any(map(_TOTAL.fullmatch, row[1:-1])))
    is_prose = width > 1 and not any(row[1:]) and re.match(r"\W*[^\W\d]{4}", row[0])
    return bool(is_prose) or row[0].startswith(("```", "# "))
