"""The first lines of a text file: what separates the fields, which line has the names, and where the data start.

Dialect sniffers do not do this job: they take a title for the header, or a minus sign for the separator.
"""

import csv
import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from comove.base.errors import InputError
from comove.tables.files.columns import TIME_NAME, are_years
from comove.tables.files.layout import Layout
from comove.tables.files.notes import Notes, quoted
from comove.tables.files.numbers import DATE, MISSING, NEARLY_A_NUMBER

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_EMPTY, _NUMBER, _DATE, _TEXT = range(4)
_KINDS = [
    (_DATE, re.compile(DATE)),
    (_TEXT, re.compile(r"^\d+\.?[A-Za-z]+$")),
    (_NUMBER, re.compile(NEARLY_A_NUMBER + r"|(?i:^[-+]?inf(inity)?$)")),
]
_COLUMNS_JUDGED = 40
_SPLIT_AT_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|\d{1,3}([.\s]\d{3})+)(,\d+)?")


class Head(NamedTuple):
    """`lines` are above the data. `names` is None where there is no header."""

    separator: str
    width: int
    names: list[str] | None
    lines: int


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_head(lines: list[str], layout: Layout, notes: Notes) -> Head:
    skipped = layout.skip_rows or 0
    separator = (layout.separator or "").replace("\\t", "\t")
    if lines[skipped:] and (said := re.fullmatch(r'"?sep=(.)"?\W*', lines[skipped], re.IGNORECASE)):
        separator, skipped = separator or said[1], skipped + 1
    if not any(map(str.strip, lines := lines[skipped:])):
        raise InputError("the file is empty" + " below the lines skipped" * bool(skipped))
    if len(separator.encode()) > 1 or separator == '"':
        raise InputError(f"--separator must be one plain character, not {separator!r}")
    chosen = separator or _separator(lines, layout)
    rows = _split(lines, chosen)
    width = _usual_width(rows)[0]
    if not separator and chosen != "," and width > 1:
        notes.say(f"{_SEPARATORS[chosen]} between fields")
    names, above = _header(rows, width, layout, notes)
    if not separator and (chosen, width, names) == (",", 2, None):
        _refuse_split_numbers(lines[above:])
    return Head(chosen, width, names, skipped + above)


def _split(lines: list[str], separator: str) -> list[_Row]:
    bare = (line.removeprefix("# ") if ": " not in line else line for line in lines)  # As NumPy writes a header.
    reader = csv.reader(
        ((" ".join(line.split()) if separator == " " else line) + "\n" for line in bare),
        delimiter=separator,
        skipinitialspace=True,
    )
    rows, line = [], 0
    for cells in reader:
        rows.append(_Row(line, [cell.strip() for cell in cells]))
        line = reader.line_num
    return [*rows, _Row(line, [])]


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The number of fields that most later rows have, and how many rows have it."""
    widths = [len(row.cells) for row in rows if any(row.cells)] or [1]
    later = Counter(widths[len(widths) // 2 :])
    width = max(later, key=lambda width: (later[width], widths.count(width), width))
    return width, widths.count(width)


def _separator(lines: list[str], layout: Layout) -> str:
    """The one that cuts the most lines into the same number of fields."""
    agreeing: dict[str, int] = {}
    for choice in _SEPARATORS:
        if any(choice in line for line in lines) and not (choice == " " and agreeing):
            with suppress(csv.Error):
                width, count = _usual_width(_split(lines, choice))
                if width > 1 and not (
                    choice == "," and layout.decimal_comma and not any('"' in line for line in lines)
                ):
                    agreeing[choice] = count
    if list(agreeing) == [" "] and re.fullmatch(r"\S+\s\D{1,4}|[^ \t]*|\S+ \d\d?:\d\d\S*", lines[-1].strip()):
        return ";"  # One column, with a unit, thousands or a time of day.
    return max(agreeing, key=agreeing.__getitem__, default=";")


def _kind(cell: str) -> int:
    return _EMPTY if cell in MISSING else next((kind for kind, form in _KINDS if form.search(cell)), _TEXT)


def _header(rows: list[_Row], width: int, layout: Layout, notes: Notes) -> tuple[list[str] | None, int]:
    """The names, and the line of the first data. Above that, the row with the most names is the header."""
    filled = [row for row in rows if any(row.cells)]
    if not filled:
        raise InputError("the file has no values")
    whole = [row.cells for row in filled if len(row.cells) == width]
    later = whole[max(len(whole) // 2, len(whole) - 9) :]
    usual = {
        column: Counter(filter(None, (_kind(cells[column]) for cells in later))).most_common(1) or [(_NUMBER, 0)]
        for column in {*range(min(width, _COLUMNS_JUDGED)), width - 1}
    }
    kinds = {column: counts[0][0] for column, counts in sorted(usual.items())}
    candidates = filled[_numbers_columns(filled[0].cells) :]
    first = next((row for row in candidates if len(row.cells) == width and _is_data(row.cells, kinds)), None)
    if layout.header is None and first and first is filled[0]:
        _refuse_numeric_names(first.cells, whole[1:])
    above = [row for row in filled if row.line < (first or filled[0]).line] or filled[: layout.header or not first]
    if layout.skip_rows is not None and not layout.header:
        above = above[:1] + [row for row in above[1:] if len(row.cells) == width]
    fitted = {row.line: names for row in above if (names := _fitted(row.cells, width, later))}
    if layout.header is False or not fitted:
        if layout.header is not False and above and len(above[-1].cells) > 1 and ": " not in above[-1].cells[0]:
            raise InputError(
                f"line {above[-1].line + 1} has {len(above[-1].cells)} fields, but the data have {width}; if it is not "
                "the header, pass --no-header, and otherwise check --separator and --decimal-comma"
            )
        if layout.header is None:
            notes.say("no header")
        # In one column, an empty cell in quotes is a gap.
        start = next(row for row in rows if row.cells).line if width == 1 and not above else (first or filled[0]).line
        names, used = None, list[int]()
    else:
        names, used = _names(fitted, rows, layout)
        below = [row for row in rows if row.line > used[-1]]
        remarks = [row for row in above if row.line > used[-1] and _is_remark(row.cells)]
        start = next(row.line for row in below if row not in remarks)
    if left_out := [row for row in filled if row.line < start and row.line not in used]:
        more = f" and {len(left_out) - 1} more above the data" * (len(left_out) > 1)
        notes.say(f"left out the line {quoted(' '.join(filter(None, left_out[0].cells)))}{more}")
    return names, start


def _numbers_columns(cells: list[str]) -> bool:
    """As pandas names an array's columns, or as a person does after a word."""
    counting = [str(position) for position in range(len(cells))]
    if len(cells) > 3 and _kind(cells[0]) == _TEXT:
        return cells[1:] in (counting[1:], counting[:-1])
    return len(cells) > 1 and cells in (counting, ["", *counting[:-1]])


def _is_data(cells: list[str], kinds: dict[int, int]) -> bool:
    found = Counter((usual, _kind(cells[column])) for column, usual in kinds.items())
    if _DATE in kinds.values():
        return found[_DATE, _DATE] > 0
    if are_years(cells[-3:]) or any(TIME_NAME.fullmatch(cells[column]) for column in kinds):
        return False
    words = found[_NUMBER, _TEXT] + found[_NUMBER, _DATE]
    if not words:
        return _NUMBER in kinds.values()
    return (
        found[_NUMBER, _NUMBER] > words
        and (kinds[0], _kind(cells[0])) != (_NUMBER, _TEXT)
        and all(not cell.isdigit() for cell in cells)
    )


def _is_remark(cells: list[str]) -> bool:
    """Such as a row of units."""
    return all(_kind(cell) in (_EMPTY, _TEXT) for cell in cells[:_COLUMNS_JUDGED])


def _fitted(cells: list[str], width: int, data: list[list[str]]) -> list[str] | None:
    """The row as a name for each column, if it could be that."""
    if len(cells) == width - 1 > 1 and data:
        # R gives the row names no heading, and some exports end only the data with a separator.
        return ["", *cells] if any(row[-1] for row in data) else [*cells, ""]
    if len(cells) < width or any(cells[width:]) or cells[0].startswith(("```", "# ")):
        return None
    return cells[:width]


def _names(fitted: dict[int, list[str]], rows: list[_Row], layout: Layout) -> tuple[list[str], list[int]]:
    """The names, and the lines they come from: two, where a row of groups is what tells them apart."""
    last_blank = max((row.line for row in rows if not any(row.cells) and row.line < max(fitted)), default=-1)

    def merit(line: int) -> tuple[bool, bool, int]:
        return (
            line > last_blank,
            bool(TIME_NAME.fullmatch(fitted[line][0])) and all(fitted[line]),
            len(set(fitted[line]) - {""}),
        )

    line = min(fitted) if layout.skip_rows is not None else max(fitted, key=merit)
    names = fitted[line]
    if len(set(filter(None, names))) < sum(map(bool, names)):
        for top in (line - 1, line):
            if top in fitted and top + 1 in fitted:
                joined = [f"{group} {name}".strip() for group, name in zip(fitted[top], fitted[top + 1], strict=True)]
                if len(set(joined)) == len(joined):
                    return joined, [top, top + 1]
    return names, [line]


def _refuse_numeric_names(first: list[str], data: list[list[str]]) -> None:
    def all_whole(cells: list[str]) -> bool:
        return all(cell.lstrip("-").isdigit() or cell in MISSING for cell in cells)

    codes = all(re.fullmatch(r"\d{3,}|NA", cell) for cell in first) and len(set(first)) == len(first) > 1
    if codes and len(data) > 2 and not any(map(all_whole, data)):
        raise InputError(
            f"the first line, {quoted(' '.join(first))}, could be names or values; pass --header or --no-header"
        )


def _refuse_split_numbers(lines: list[str]) -> None:
    lines = [line.strip() for line in lines if line.strip()]
    if all(map(_SPLIT_AT_DECIMAL_COMMA.fullmatch, lines)):
        firsts = [int(re.sub(r"[.\s]|,.*", "", line)) for line in lines]
        if firsts != sorted(set(firsts)):
            raise InputError(
                f"{quoted(lines[0])} could be two values, or one with a decimal comma; "
                "pass --separator , or --decimal-comma"
            )
