"""Delimited text as a sheet."""

import copy
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import IO

import numpy as np
import polars as pl

from comove.base.arrays import Array, Floats
from comove.base.errors import InputError
from comove.base.threads import read_ahead
from comove.tables.files.head import is_remark, read_head, split
from comove.tables.sheets.layout import Layout, Notes, quoted
from comove.tables.sheets.numbers import NumberParser, decimal_mark
from comove.tables.sheets.sheet import Sheet
from comove.tables.sheets.times import DATE

PIECE_CHARACTERS, SAMPLE_CHARACTERS = 1 << 22, 1 << 18
_HEAD_LINES, _HEAD_CHARACTERS, _LEAST_LINES = 100, 1 << 16, 8
_LONGEST_LINE, _MOST_BLANKS, _MOST_READ_BY_COLUMN = 1 << 24, 1 << 20, 64
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|average|avg|mean)\W*", re.IGNORECASE)
_END_OF_ROW = "\x1e"

Cells = tuple[pl.Series, Array]
"""All in one series, so that no call is made for each column; and the place in it of each row and column."""


class TextSheet(Sheet):
    """`file` can seek, and has about `size` characters."""

    def __init__(self, file: IO[str], size: int, layout: Layout, notes: Notes) -> None:
        self._file, self._notes, skipped = file, notes, layout.skip_rows or 0
        start = self._lines(0, skipped) + self._lines(_HEAD_CHARACTERS, _LEAST_LINES)
        lines = start.rstrip("\n").split("\n", skipped + _HEAD_LINES)[: skipped + _HEAD_LINES]
        self._separator, self._width, self.levels, top = read_head(lines, layout, notes)
        self._above, self.has_header = lines[:top], bool(self.levels)
        names = [" ".join(levels).strip() for levels in self.levels] or map(str, range(self._width))
        self.names = [unicodedata.normalize("NFC", name) for name in names]
        # In a single column a blank line is a gap, unless it comes after every value.
        filled = "".join("x" if line.strip() else " " for line in lines[top:])
        self._is_spaced = self._width == 1 and "x x x" in filled and "xx" not in filled
        self._repeatable = [self._spaced(line).rstrip("\n") for line in self._above if re.search(r"[^\W\d]", line)]
        self._open(size)
        cells = self._sample[0].gather(self._sample[1].ravel())
        mark = None if layout.decimal_comma is not None else decimal_mark(cells, self._width, self._separator)
        notes.count("decimal commas", mark == ",")
        self._parser = NumberParser(layout, mark)
        self.texts = self._parser.texts(*self._sample, range(self._width))
        if not self.has_header and self._width > 1 and not self.sample(self._width - 1).count():
            self.names[-1] = ""  # No column, but a separator at the end of each line.

    def _open(self, size: int) -> None:
        self._sample, self._is_whole = next(self._all_cells(SAMPLE_CHARACTERS))
        self._samples: dict[int, pl.Series] = {}
        self.rows = len(self._sample[1]) * (1 if self._is_whole else max(1, size // self._sampled))

    def for_file(self, file: IO[str], size: int) -> "TextSheet | None":
        """Another file, taken to be spelled as this one is, if it has the same header."""
        above = "".join(line + "\n" for line in self._above)
        if not self.has_header or file.read(len(above)) != above:
            file.seek(0)
            return None
        other = copy.copy(self)
        other._file = file
        other._open(size)
        return other

    def sample(self, column: int) -> pl.Series:
        if column not in self._samples:
            self._samples[column] = self._label(self._sample, column).str.strip_chars().replace("", None)
        return self._samples[column]

    def _label(self, cells: Cells, column: int) -> pl.Series:
        places = cells[1][:, column]
        is_run = len(places) and places[-1] - places[0] < len(places)
        found = self.named(cells[0].slice(places[0], len(places)) if is_run else cells[0].gather(places), column)
        return found.str.replace(",", ".") if self._parser.mark == "," and column not in self.texts else found

    def pieces(self, labels: Sequence[int], numbers: Sequence[int]) -> Iterator[tuple[list[pl.Series], Floats]]:
        parts = iter([(self._sample, True)]) if self._is_whole else self._all_cells(PIECE_CHARACTERS)
        done = 0
        # A look at labels alone may stop early, and must then leave no thread reading the file.
        for (cells, places), _ in read_ahead(parts) if numbers else parts:
            values = self._parser.read(cells, _of(places, numbers), numbers, self.names, done)
            yield [self._label((cells, places), column) for column in labels], values
            done += len(places)

    def _all_cells(self, characters: int) -> Iterator[tuple[Cells, bool]]:
        """Some rows at a time, and whether they are the last. The last few stay together, for a footer to be seen."""
        self._file.seek(0)
        self._lines(0, len(self._above))
        ahead, done, is_last = self._lines(0, _LEAST_LINES).lstrip(" \n"), 0, False
        while not is_last:
            text = ahead + self._lines(characters, 1)
            for _ in range(_HEAD_LINES if '"' in text and text.count('"') % 2 else 0):
                text += (line := self._line())  # A quoted cell goes on, or else this is a stray quote.
                if line.count('"') % 2:
                    break
            if is_last := (ahead := self._lines(0, 2 * _LEAST_LINES)).count("\n") < 2 * _LEAST_LINES:
                text = self._without_footer(text + ahead)
            if done and self._width > 1 and not text.strip(self._separator + "\n"):
                continue  # A spreadsheet may save a million empty rows.
            if not (cells := self._regular(text := self._spaced(text))):
                cells, is_ended = self._irregular(text, done)
                is_last |= is_ended
            self._sampled, done = len(text), done + len(cells[1])
            yield cells, is_last

    def _spaced(self, text: str) -> str:
        if self._separator != " " and not self._is_spaced:
            return text
        return "".join(" ".join(words) + "\n" for line in text.split("\n") if (words := line.split()))

    def _lines(self, characters: int, count: int) -> str:
        text = self._file.read(characters) + "".join(islice(iter(self._line, ""), count))
        if any(text[end - _MOST_BLANKS : end].isspace() for end in range(_MOST_BLANKS, len(text), _MOST_BLANKS)):
            raise InputError("the file has over a million blank lines or spaces in a row; delete them")
        return text

    def _line(self) -> str:
        if len(line := self._file.readline(_LONGEST_LINE)) == _LONGEST_LINE:
            raise InputError(f"a line is over {_LONGEST_LINE:,} characters long; save so wide a table as Parquet")
        return line

    def _regular(self, text: str) -> Cells | None:
        """The usual case, which Polars reads: every line is a row of data, with all of its fields."""
        separator, width = self._separator, self._width
        if ('"' in text and f'{separator} "' in text) or any(
            f"{line}\n"[:200] in text for line in self._repeatable[-1:]
        ):
            return None
        with suppress(pl.exceptions.PolarsError):
            if width <= _MOST_READ_BY_COLUMN:
                schema = dict.fromkeys(map(str, range(width)), pl.String)
                frame = pl.read_csv(text.encode(), has_header=False, separator=separator, schema=schema)
                # Polars fills a short row with nulls, so only the other way can tell it from a row with gaps.
                if width == 1 or not frame[:, -1].null_count():
                    return pl.concat(frame.get_columns()), np.arange(width * len(frame)).reshape(width, -1).T
            # Polars is far faster on one long column than on thousands, so it gets each cell as a line.
            lines = text.replace("\n", separator + _END_OF_ROW + separator)
            cells = pl.read_csv(
                lines.encode(), has_header=False, separator="\x1f", eol_char=separator, schema={"": pl.String}
            ).to_series()
            rows, ends = (len(lines) - len(text)) // 2, cells.gather_every(width + 1, width)
            is_whole = len(cells) == rows * (width + 1) and (ends == _END_OF_ROW).sum() == rows
            if is_whole and (not cells.null_count() or f"\n{separator * (width - 1)}\n" not in text):
                return cells, np.arange(len(cells)).reshape(rows, -1)[:, :width]
        return None

    def _irregular(self, text: str, rows_before: int) -> tuple[Cells, bool]:
        """Without blank rows, or the header where it comes again; and whether another table follows."""
        lines, width, is_apart, is_ended = text.split("\n")[:-1], self._width, False, False
        rows, kept = split(lines, self._separator), list[list[str]]()
        for line, row in rows.items():
            if width > 1 and not any(row):
                is_apart = True
            elif lines[line].removeprefix("\ufeff") not in self._repeatable:
                heads = (rows.get(line + down, []) for down in range(5 * is_apart))
                if any(is_remark(head) and sum(map(bool, head)) > 1 for head in heads) and not re.match(
                    r"\W*\d", row[0]
                ):
                    self._notes.say(f"only the first table, which ends before {quoted(lines[line].strip())}")
                    is_ended = True
                    break
                if len(row := row or [""]) < width or any(row[width:]):
                    raise InputError(
                        f"data row {rows_before + len(kept) + 1}, {quoted(lines[line])}, has {len(row)} fields where "
                        f"the others have {width}; correct it, or check --separator and --decimal-comma"
                    )
                kept.append(row[:width])
                is_apart = False
        cells = pl.Series(list(chain.from_iterable(kept)), dtype=pl.String).replace("", None)
        return (cells, np.arange(len(cells)).reshape(-1, width)), is_ended

    def _without_footer(self, text: str) -> str:
        """Less blank lines, totals and remarks at the end."""
        lines = text.rstrip("\n").rsplit("\n", 2 * _LEAST_LINES)
        while len(lines) > 1:
            row = split(lines[-1:], self._separator)[0]
            if any(row) and not lines[-1].startswith(("```", "# ")) and not _is_footer(row, self._width):
                break
            if any(row):
                self._notes.say(f"left out the line {quoted(' '.join(filter(None, row)))} below the data")
            lines.pop()
        return "\n".join(lines) + "\n"


def _of(places: Array, columns: Sequence[int]) -> Array:
    """The same as `places[:, columns]`, which is three times as slow."""
    return np.asarray(places[:, :1] + places[:1].take(np.array(columns, int), axis=1))


def _is_footer(row: list[str], width: int) -> bool:
    if any(map(_TOTAL.fullmatch, [*row[:3], row[-1]])):  # Unless it is a tick of a stream with such a name.
        is_timed = any(re.search(rf"{DATE}|^\d{{10,}}$", cell) for cell in row[:8])
        return not is_timed and not (row[0].isdigit() and any(map(_TOTAL.fullmatch, row[1:-1])))
    return bool(width > 1 and not any(row[1:]) and re.match(r"\W*[^\W\d]{3}", row[0]))
