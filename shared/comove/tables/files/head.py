"""The first lines of a text file: what separates the fields, which line has the names, and where the data start.

Dialect sniffers do not do this job: they take a title for the header, or a minus sign for the separator.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from comove.base.errors import InputError
from comove.tables.sheets.columns import TIME_NAME, TIMELY, are_years
from comove.tables.sheets.layout import Layout, Notes, quoted
from comove.tables.sheets.numbers import MISSING, NEARLY_A_NUMBER
from comove.tables.sheets.times import DATE

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_KINDS = {"date": DATE, "text": r"^\d+\.?[A-Za-z]+$", "number": NEARLY_A_NUMBER + r"|(?i:^[-+]?inf(inity)?$)"}
_COLUMNS_JUDGED = 40

Rows = dict[int, list[str]]
"""Cells by the number of their line."""


class Head(NamedTuple):
    """`lines` are above the data. `levels` has each column's names from the top, and is empty with no header."""

    separator: str
    width: int
    levels: list[tuple[str, ...]]
    lines: int


def read_head(lines: list[str], layout: Layout, notes: Notes) -> Head:
    skipped, told = layout.skip_rows or 0, (layout.separator or "").replace("\\t", "\t")
    if lines[skipped:] and (said := re.fullmatch(r'"?sep=(.)"?\W*', lines[skipped], re.IGNORECASE)):
        told, skipped = told or said[1], skipped + 1
    if len(told.encode()) > 1 or told == '"':
        raise InputError(f"--separator must be one plain character, not {told!r}")
    # Only the first table counts: rows that start with a digit, up to a blank line and one that starts with a word.
    starts = "".join(m[0] if (m := re.search(r"\w", line)) else " " for line in lines[skipped:])
    lines = lines[skipped:][: end.end() if (end := re.search(r"\d{4}(?= +[^\W\d])", starts)) else None]
    separator = told or _separator(lines, layout)
    rows = split(lines, separator)
    filled = {line: cells for line, cells in rows.items() if any(cells)}
    if not filled:
        raise InputError("the file is empty" + " below the lines skipped" * bool(skipped))
    width = _usual_width(filled)[0]
    if not told and separator != "," and width > 1:
        notes.say(f"{_SEPARATORS[separator]} between fields")
    first = _first_data(filled, width, layout)
    above = {line: cells for line, cells in filled.items() if line < first} or dict(
        [*filled.items()][: layout.header or 0]
    )
    data = [cells for line, cells in filled.items() if line >= first]
    header = {} if layout.header is False else _header(above, data, width, layout)
    if header:  # Below it come units and descriptions, which have no numbers, and then what may be faulty data.
        start = 1 + max(line for line in above if line in header or (line > min(header) and is_remark(above[line])))
    else:  # In one column, an empty cell in quotes is a gap.
        start = next(line for line, cells in rows.items() if cells) if width == 1 and not above else first
        _refuse_doubt(above, data, told or separator * 2, layout)
        notes.count("no header", layout.header is None)
    if left_out := [cells for line, cells in above.items() if line < start and line not in header]:
        more = f" and {len(left_out) - 1} more above the data" * (len(left_out) > 1)
        notes.say(f"left out the line {quoted(' '.join(filter(None, left_out[0])))}{more}")
    return Head(separator, width, list(zip(*header.values(), strict=True)), skipped + start)


def split(lines: Iterable[str], separator: str) -> Rows:
    bare = (line.removeprefix("# ") if ": " not in line else line for line in lines)  # As NumPy writes a header.
    spaced = ((" ".join(line.split()) if separator == " " else line) + "\n" for line in bare)
    reader, rows, line = csv.reader(spaced, delimiter=separator, skipinitialspace=True), {}, 0
    for cells in reader:
        rows[line], line = [*map(str.strip, cells)], reader.line_num
    return rows


def _usual_width(rows: Rows) -> tuple[int, int]:
    """The number of fields that most later rows have, and how many rows have it."""
    widths = [len(cells) for cells in rows.values() if any(cells)] or [1]
    later = Counter(widths[len(widths) // 2 :])
    width = max(later, key=lambda width: (later[width], widths.count(width), width))
    return width, widths.count(width)


def _separator(lines: list[str], layout: Layout) -> str:
    """The one that cuts the most lines into the same number of fields."""
    agreeing, text = dict[str, int](), "".join(lines)
    for choice in _SEPARATORS:
        is_decimal = choice == "," and layout.decimal_comma and '"' not in text
        if choice in text and not is_decimal and not (choice == " " and agreeing):
            with suppress(csv.Error):
                width, count = _usual_width(split(lines, choice))
                agreeing |= {choice: count} if width > 1 else {}
    if list(agreeing) == [" "] and re.fullmatch(r"\S+\s\D{1,6}|[^ \t]*|\S+ \d\d?:\d\d\S*", lines[-1].strip()):
        return ";"  # One column, with a unit, thousands or a time of day.
    return max(agreeing, key=agreeing.__getitem__, default=";")


def _kind(cell: str) -> str:
    return "" if cell in MISSING else next((kind for kind, form in _KINDS.items() if re.search(form, cell)), "text")


def is_remark(cells: list[str]) -> bool:
    return all(_kind(cell) in ("", "text") for cell in cells[:_COLUMNS_JUDGED])


def _first_data(rows: Rows, width: int, layout: Layout) -> int:
    """The first line whose cells are of the kinds that the later lines have."""
    whole = {line: cells for line, cells in rows.items() if len(cells) == width}
    later, kinds = list(whole.values())[max(len(whole) // 2, len(whole) - 9) :], {}
    for column in [*range(min(width, _COLUMNS_JUDGED)), width - 1]:
        counts = Counter(_kind(cells[column]) for cells in later if cells[column] not in layout.missing)
        kinds[column] = max(filter(None, counts), key=counts.__getitem__, default="number")
    counting = [str(position) for position in range(width)]
    for line, cells in whole.items():
        found = Counter((usual, _kind(cells[column])) for column, usual in kinds.items())
        words = found["number", "text"] + found["number", "date"]
        if "date" in kinds.values():
            is_data = (
                found["date", "date"] > 0
                and not cells[0].startswith("# ")
                and (any(cells[1:]) or cells[0][0].isdigit())
            )
        elif are_years([*filter(None, cells)][-3:]) or any(TIME_NAME.fullmatch(cells[column]) for column in kinds):
            is_data = False
        elif words:
            is_data = found["number", "number"] > words and (kinds[0], _kind(cells[0])) != ("number", "text")
            is_data = is_data and not any(map(str.isdigit, cells))
        else:  # pandas names an array's columns 0, 1, 2.
            is_data = "number" in kinds.values() and (line > min(rows) or cells not in (counting, ["", *counting[:-1]]))
            is_data = is_data or cells == ["0"]
        if is_data:
            return line
    return min(rows) + 1


def _header(above: Rows, data: list[list[str]], width: int, layout: Layout) -> Rows:
    """The row that names a time, or else has the most names; or the next rows too, if it takes them to differ."""
    rows = {}
    for line, cells in above.items():
        if len(cells) == width - 1 > 1:  # R gives row names no heading, and some exports end only data with a comma.
            rows[line] = ["", *cells] if any(row[-1] for row in data) else [*cells, ""]
        elif len(cells) >= width and not any(cells[width:]) and not cells[0].startswith(("```", "# ")):
            rows[line] = cells[:width]
    if not rows:
        return {}
    after_blank = max(line for line in above if line - 1 not in above and line <= max(rows))

    def merit(line: int) -> tuple[bool, bool, int]:
        return line >= after_blank, bool(TIMELY.fullmatch(rows[line][0])) and all(rows[line]), len({*rows[line], ""})

    best = min(rows) if layout.skip_rows is not None else max(rows, key=merit)
    series = [name for name in rows[best][1:] if not TIMELY.fullmatch(name)]
    for top, count in ((best - 1, 2), (best, 2), (best - 2, 3), (best - 1, 3), (best, 3)):
        if len(set(series) - {""}) < len(series) and all(line in rows for line in range(top, top + count)):
            # A merged cell has its text only in its first column.
            levels = {line: _spread(rows[line]) for line in range(top, top + count - 1)}
            levels[top + count - 1] = last = rows[top + count - 1]
            if all(last[1:-1]) and (last[-1] or width > 3) and len(set(zip(*levels.values(), strict=True))) == width:
                return levels
    return {best: rows[best]}


def _spread(cells: list[str]) -> list[str]:
    return list(accumulate(cells, lambda left, cell: cell or left, initial=""))[1:]


def _refuse_doubt(above: Rows, data: list[list[str]], separator: str, layout: Layout) -> None:
    """For a file that seems to have no header. `separator` is doubled if it was guessed."""
    if above and layout.header is None and len(cells := above[max(above)]) > 1 and ": " not in cells[0]:
        raise InputError(
            f"line {max(above) + 1} has {len(cells)} fields, but the data have {len(data[0]) if data else 'none'}; "
            "if it is not the header, pass --no-header, and otherwise check --separator and --decimal-comma"
        )
    lines = [",".join(cells) for cells in data]
    is_codes = layout.header is None and len(data) > 3 and re.fullmatch(r"(\d{3,}|NA)(,(\d{3,}|NA))+", lines[0])
    if is_codes and len(set(data[0])) == len(data[0]) and all("." in line for line in lines[1:]):
        raise InputError(f"the line {quoted(lines[0])} could be names or values; pass --header or --no-header")
    if separator == ",," and all(re.fullmatch(r"[-+]?(\d+|\d{1,3}([.\s]\d{3})+)(,\d+)?", line) for line in lines):
        firsts = [int(re.sub(r"[.\s]|,.*", "", line)) for line in lines]
        if firsts != sorted(set(firsts)):
            raise InputError(
                f"{quoted(lines[0])} could be two values, or one with a decimal comma; "
                "pass --separator ',' or --decimal-comma"
            )
