"""Delimited text as a sheet."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from typing import IO

import numpy as np
import polars as pl

from comove.base.arrays import Floats
from comove.base.errors import InputError
from comove.tables.files.head import Head, is_remark, read_head, split
from comove.tables.sheets.layout import Layout
from comove.tables.sheets.notes import Notes, quoted
from comove.tables.sheets.numbers import NumberParser, decimal_mark
from comove.tables.sheets.sheet import SAMPLE_CELLS, Sheet
from comove.tables.sheets.times import DATE

PIECE_CHARACTERS = 1 << 22
_HEAD_LINES, _HEAD_CHARACTERS, _LEAST_LINES = 100, 1 << 16, 8
_LONGEST_LINE, _MOST_BLANKS = 1 << 24, 1 << 20
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|average|avg|mean)\W*", re.IGNORECASE)
_END_OF_ROW = "\x1e"


class TextSheet(Sheet):
    """`file` can seek, and has about `size` characters. If it starts as `like` does, it is spelled as that is."""

    def __init__(self, file: IO[str], size: int, layout: Layout, notes: Notes, like: Sheet | None = None) -> None:
        self._file, self._notes = file, notes
        start = self._rows(0, skipped := layout.skip_rows or 0) + self._rows(_HEAD_CHARACTERS, _LEAST_LINES)
        lines = start.rstrip("\n").split("\n", skipped + _HEAD_LINES)[: skipped + _HEAD_LINES]
        if not (isinstance(like, TextSheet) and like.has_header and like._above == lines[: len(like._above)]):
            like = None
        self._head: Head = like._head if like else read_head(lines, layout, notes)
        self._separator, self._width, self.levels, top = self._head
        self._above: list[str] = lines[:top]
        self.has_header = bool(self.levels)
        names = [" ".join(levels).strip() for levels in self.levels] or map(str, range(self._width))
        self.names = [unicodedata.normalize("NFC", name) for name in names]
        # In a single column a blank line is a gap, unless it comes before the values or after every one.
        filled = "".join("x" if line.strip() else " " for line in lines[top:])
        self._top = top + (len(filled) - len(filled.lstrip())) * (self._width == 1)
        self._is_spaced = self._width == 1 and "x x x" in filled and "xx" not in filled
        self._opening = next(texts := self._texts(), "")
        self._is_short = len(self._opening) < PIECE_CHARACTERS and next(texts, None) is None
        self.rows = self._opening.count("\n") * max(1, size // max(1, len(self._opening)))
        if like:
            self._parser: NumberParser = like._parser
            self.texts = like.texts
            return
        mark = None if layout.decimal_comma is not None else decimal_mark(self._sample, self._width, self._separator)
        notes.count("decimal commas", mark == ",")
        self._parser = NumberParser(layout, mark)
        self.texts = self._parser.texts(self._sample, range(self._width))
        if not self.has_header and self._width > 1 and not self.sample(self._width - 1).count():
            self.names[-1] = ""  # No column, but a separator at the end of each line.

    @cached_property
    def _sample(self) -> pl.Series:
        rest = self._opening.split("\n", max(_LEAST_LINES, SAMPLE_CELLS // self._width))[-1]
        text = self._opening[: len(self._opening) - len(rest)]
        return self._cells(self._opening if text.count('"') % 2 else text, 0)

    def sample(self, column: int) -> pl.Series:
        return self._label(self._sample.gather_every(self._width, column), column).str.strip_chars().replace("", None)

    def _label(self, cells: pl.Series, column: int) -> pl.Series:
        if self._parser.mark == "," and column not in self.texts:
            cells = cells.str.replace(",", ".", literal=True)
        return cells.alias(self.names[column])

    def pieces(self, labels: Sequence[int], numbers: Sequence[int]) -> Iterator[tuple[list[pl.Series], Floats]]:
        done, is_plain = 0, self._parser.mark != ","
        for text in [self._opening] if self._is_short else self._texts():
            if is_plain and (frame := self._plain(text, numbers)) is not None:
                columns, rows = frame.get_columns(), len(frame)
                found, values = (
                    [columns[at] for at in labels],
                    frame[:, list(numbers)].to_numpy(order="c", writable=True),
                )
            else:
                cells, is_plain = self._cells(text, done), False
                found, rows = [cells.gather_every(self._width, at) for at in labels], len(cells) // self._width
                wanted = cells.gather(np.add.outer(self._width * np.arange(rows), np.array(numbers, int)).ravel())
                values = self._parser.read(wanted, numbers, self.names, done) if numbers else np.empty(0)
            yield list(map(self._label, found, labels)), values.reshape(rows, len(numbers))
            done += rows

    def _plain(self, text: str, numbers: Sequence[int]) -> pl.DataFrame | None:
        """The usual case, which Polars reads at once: every row is whole, and every value is a plain number."""
        schema = dict.fromkeys(map(str, range(self._width)), pl.String) | dict.fromkeys(map(str, numbers), pl.Float64)
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(text.encode(), has_header=False, separator=self._separator, schema=schema)
            # Polars fills a short row with nulls, which may not be the cells that it lacks.
            is_whole = not frame[:, -1].null_count() or text.count(self._separator) == len(frame) * (self._width - 1)
            if is_whole and len(frame) == text.count("\n") and not ('"' in text and f'{self._separator} "' in text):
                return frame
        return None

    def _cells(self, text: str, rows_before: int) -> pl.Series:
        """Row after row. Polars is far faster on one long column than on many, so it gets each cell as a line."""
        separator, width, rows = self._separator, self._width, text.count("\n")
        with suppress(pl.exceptions.PolarsError):
            lines = text.replace("\n", separator + _END_OF_ROW + separator).encode()
            cells = pl.read_csv(lines, has_header=False, separator="\x1f", eol_char=separator, schema={"": pl.String})[
                ""
            ]
            is_whole = len(cells) == rows * (width + 1) and f'{separator} "' not in text
            if is_whole and (cells.gather_every(width + 1, width) == _END_OF_ROW).sum() == rows:
                return cells.filter(cells.ne_missing(_END_OF_ROW))
        uneven = [row or [""] for row in split(text.split("\n")[:-1], separator).values() if width == 1 or any(row)]
        for number, row in enumerate(uneven, rows_before + 1):
            if len(row) < width or any(row[width:]):
                raise InputError(
                    f"data row {number}, {quoted(separator.join(row))}, has {len(row)} fields where the "
                    f"others have {width}; correct it, or check --separator and --decimal-comma"
                )
        return pl.Series(list(chain.from_iterable(row[:width] for row in uneven)), dtype=pl.String).replace("", None)

    def _texts(self) -> Iterator[str]:
        """Whole rows of data. The last few lines stay together, so that a footer is seen as one."""
        self._file.seek(0)
        self._rows(0, self._top)
        text = self._rows(0, _LEAST_LINES)
        while text:
            text += self._rows(PIECE_CHARACTERS, 1)
            ahead, beyond = self._rows(0, _LEAST_LINES), self._rows(0, _LEAST_LINES)
            if (end := self._end_of_table(text + ahead, len(text))) or not beyond:
                yield self._tidied(self._without_footer((text + ahead)[:end]))
                return
            yield self._tidied(text)
            text = ahead + beyond

    def _rows(self, characters: int, count: int) -> str:
        text = self._file.read(characters) + "".join(islice(iter(self._line, ""), count))
        if any(text[end - _MOST_BLANKS : end].isspace() for end in range(_MOST_BLANKS, len(text), _MOST_BLANKS)):
            raise InputError("the file has over a million blank lines or spaces in a row; delete them")
        if characters and '"' in text and text.count('"') % 2:  # A quoted cell goes on, or else this is a stray quote.
            for line in islice(iter(self._line, ""), _HEAD_LINES):
                text += line
                if line.count('"') % 2:
                    break
        return text

    def _line(self) -> str:
        if len(line := self._file.readline(_LONGEST_LINE)) == _LONGEST_LINE:
            raise InputError(f"a line is over {_LONGEST_LINE:,} characters long; save so wide a table as Parquet")
        return line

    def _end_of_table(self, text: str, length: int) -> int | None:
        """Where a blank line, or one of separators, is followed by another title and header."""
        separator = self._separator
        for blank in ("\n\n", f"\n{separator * (self._width - 1)}\n"):
            for found in re.finditer(rf"{re.escape(blank)}(?!\n|\W*\d)", text) if blank in text else ():
                lines = [line for line in text[found.end() : found.end() + 2**16].split("\n")[:5] if line.strip()]
                rows = list(split(lines, separator).values())
                is_new = lines and lines[0] not in self._above[-1:] and not lines[0].startswith("#")
                is_new = is_new and (is_remark(rows[0]) or not any(rows[0][1:])) and found.start() < length
                if is_new and any(is_remark(row) and sum(map(bool, row)) > 1 for row in rows):
                    self._notes.say(f"only the first table, which ends before {quoted(lines[0].strip())}")
                    return found.start() + 1
        return None

    def _tidied(self, text: str) -> str:
        """Without the header where it comes again, as in files that were joined."""
        for line in self._above[-5:]:
            if re.search(r"[^\W\d]", line) and line + "\n" in text:
                text = re.sub(rf"(?m)^\ufeff?{re.escape(line)}\n", "", text)
        if self._separator == " ":
            return "".join(" ".join(cells) + "\n" for line in text.split("\n") if (cells := line.split()))
        return re.sub(r"(?m)^\s*\n", "", text) if self._is_spaced else text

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


def _is_footer(row: list[str], width: int) -> bool:
    if any(map(_TOTAL.fullmatch, [*row[:3], row[-1]])):  # Unless it is a tick of a stream with such a name.
        is_timed = any(re.search(rf"{DATE}|^\d{{10,}}$", cell) for cell in row[:8])
        return not is_timed and not (row[0].isdigit() and any(map(_TOTAL.fullmatch, row[1:-1])))
    return bool(width > 1 and not any(row[1:]) and re.match(r"\W*[^\W\d]{3}", row[0]))
