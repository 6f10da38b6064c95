"""What each column of a sheet is: the time, the names of streams, a series, or none of these."""

import re
from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from comove.base.errors import InputError
from comove.tables.sheets.columns import Columns, is_whole
from comove.tables.sheets.layout import Layout
from comove.tables.sheets.notes import Notes, listed, quoted
from comove.tables.sheets.numbers import NEARLY_A_NUMBER, not_a_number
from comove.tables.sheets.sheet import Sheet
from comove.tables.sheets.time_columns import Time, counters_of, is_epoch, times_of

_STREAM = re.compile(
    r"\W*(stream|symbol|sym|ticker|series|instrument|sensor|station|device|metric|variable|item|unique|entity|host"
    r"|instance|tag)(.?(id|name)|s)?\W*|name",
    re.IGNORECASE,
)
_VALUES = [
    re.compile(rf"[\W_]*({words})[\W_]*", re.IGNORECASE)
    for words in ("value", "value|price|ltp|last|close|adj.?close", r"((price|last|clos(e|ing)|px)[\W_]*){2}")
]
_MOST_TICK_FIELDS, _MOST_TEXTS = 8, 2000


@dataclass
class Roles:
    """Positions of columns. `values` has each one's name, and `streams` are those that name the series in each row.

    `texts` are left out on the strength of the sample, so the rest of them is still to be checked.
    """

    times: list[Time]
    values: dict[int, str]
    streams: list[int] = field(default_factory=list)
    texts: list[int] = field(default_factory=list)


def roles_of(sheet: Sheet, layout: Layout, notes: Notes, one_series: bool = False) -> Roles:
    """A sheet that is `one_series` has one column of values, and is long only if its rows name several series."""
    if len(sheet.texts) > _MOST_TEXTS:
        raise InputError(f"{len(sheet.texts):,} columns hold text, so this is no table of series; check --separator")
    columns = Columns(sheet, layout, notes)
    streams = columns.take(sheet.find(layout.stream) if layout.stream else [])
    # Under a header of two rows, --value may name a field that each series has.
    field = {
        column: " ".join(level for level in levels if level != layout.value)
        for column, levels in enumerate(sheet.levels)
        if layout.value in levels and layout.value not in sheet.names and column in columns.free
    }
    values = columns.take(field or (sheet.find(layout.value) if layout.value else []))
    times = times_of(columns, is_long=bool(streams or (columns.words and len(columns.numeric) <= _MOST_TICK_FIELDS)))
    time = [column for each in times[:1] for column in each.values()]
    counters = counters_of(columns, bool(times))
    if not streams and not field and layout.series_in is None and len(times) < 2:
        streams = columns.take(_streams(columns, time, len(values), one_series))
    if streams and not time:
        raise InputError(
            f"column {columns.quoted(streams[0])} names the series, but there is no time column; "
            "name one with --time, or pass --series-in 'rows' if each row is a series"
        )
    if one_series and not time and layout.time is None:
        _refuse_unread_time(columns)
    if not values and (streams or one_series):
        values = columns.take([_value(columns)])
        if not streams:
            notes.say(f"values from {columns.quoted(values[0])}")
    if not streams:
        roles = Roles(times, field or {at: sheet.names[at] for at in values}) if values else _wide(columns, counters)
        roles.times = times
        return roles
    for column in _keys(columns, time + streams, columns.words):
        raise second_key([sheet.names[at] for at in streams], sheet.names[column])
    if not layout.stream and [sheet.names[at] for at in streams + values] != ["stream", "value"]:
        notes.say(f"a row per tick, of {columns.quoted(values[0])} by {columns.quoted(streams[0])}")
    return Roles(times, {values[0]: ""}, streams, [column for column in columns.words if not columns.varies(column)])


def second_key(streams: list[str], name: str) -> InputError:
    return InputError(
        f"rows with the same time and {listed(streams)} differ in {quoted(name)}; if they are different series pass "
        f"--stream {','.join([*streams, name])!r}, and otherwise --ignore {name!r}"
    )


def could_be_long(name: str, more: str = "") -> InputError:
    return InputError(
        f"{quoted(name)} could name a series in each row; if so pass --stream {name!r}, {more}and otherwise "
        f"--ignore {name!r} or --series-in 'columns'"
    )


def _keys(columns: Columns, key: list[int], choices: list[int]) -> list[int]:
    """If many rows repeat `key`, those of `choices` that tell them all apart."""
    if not key or not choices or (share := columns.distinct(*key)) > 2 / 3:
        return []
    is_one_time = share * columns.sheet.sample(key[0]).count() < 1.5
    return [at for at in choices if (is_one_time or columns.distinct(at) <= 0.5) and columns.distinct(*key, at) >= 0.99]


def _streams(columns: Columns, time: list[int], values: int, one_series: bool) -> list[int]:
    """The column that tells rows of equal time apart, or else one of text that is named as such columns are."""
    words, numeric, named = columns.words, columns.numeric, columns.named(_STREAM)
    others = len(numeric) + values
    codes = [at for at in (numeric if others <= _MOST_TICK_FIELDS else named) if others > 1]
    codes = [at for at in codes if is_whole(columns.numbers(at)) and columns.distinct(at) <= 0.5]
    keys = _keys(columns, time, words + codes)
    # A sensor may be a series of whole numbers, and a name may be anyone's.
    sure = [at for at in named if at in words and (columns.names[at].lower() != "name" or others == 1 or not time)]
    sure += [at for at in named if at in codes and re.search(r"stream|symbol|ticker|id$", columns.names[at].lower())]
    varying = [column for column in sure if columns.varies(column)]
    found = [at for at in named if at in keys] or varying or [at for at in keys if at in words]
    if found or one_series:
        return found[:1]
    doubtful = keys or ([] if sure else [column for column in named if column in codes])
    doubtful = doubtful or [at for at in words if others == 1 and not sure and is_categories(columns.sheet.sample(at))]
    for column in doubtful if time else ():
        more = f"if it is the time of day --time {columns.option([*time, column])}, " * (column in keys)
        raise could_be_long(columns.names[column], more)
    return sorted(sure, key=lambda column: columns.names[column].lower() == "name")[:1]


def is_categories(cells: pl.Series) -> bool:
    cells = cells.cast(pl.String).str.to_lowercase()
    is_words = not (cells.null_count() or cells.str.contains(r"^[\W\d]+$").any())
    return is_words and cells.n_unique() > 1 and not cells.is_in(["true", "false"]).all()


def _refuse_unread_time(columns: Columns) -> None:
    """Files are matched by row only if none has anything like a time."""
    for column in list(columns.free) if len(columns.free) + bool(columns.layout.value) > 1 else ():
        cells = columns.sheet.sample(column).cast(pl.String)
        is_spelled = column in columns.words and cells.str.contains(r"\d").all() and columns.distinct(column) > 0.5
        if is_spelled or is_epoch(columns, column):
            raise InputError(
                f"column {columns.quoted(column)} looks like a time; if it is one pass "
                f"--time {columns.option([column])}{' and its --time-format' * is_spelled}, "
                "and to match the files by row --time 'none'"
            )


def _value(columns: Columns) -> int:
    numeric = [at for at in columns.numeric if columns.sheet.sample(at).count()] or list(columns.free)
    for found in (*map(columns.named, _VALUES), numeric):
        if len(found) == 1:
            return found[0]
    choices = " or ".join(f"--value {columns.option([column])}" for column in numeric[:12])
    raise InputError(f"say which column holds the values: {choices}" if choices else "it has no values")


def _wide(columns: Columns, counters: list[int]) -> Roles:
    sheet, layout, words = columns.sheet, columns.layout, columns.words
    texts = [column for column in sheet.texts if column in columns.free]
    for column in words:
        cells, name = sheet.sample(column).cast(pl.String), columns.names[column]
        nearly = cells.str.contains(NEARLY_A_NUMBER).fill_null(False)
        if 2 * nearly.sum() > cells.count() and layout.selects(name):
            raise not_a_number(name, cells.filter(nearly)[0], nearly.arg_true()[0], None)
        is_untimed = len(columns.free) + len(counters) + len(layout.ignore) == len(sheet.names) and not layout.time
        if is_untimed and column == 0 and columns.distinct(column) == 1:
            raise InputError(
                f"column {quoted(name)} has {quoted(str(cells[0]))}, which is not a number or a known time; for times "
                f"give --time-format, if each row is a series pass --series-in 'rows', or pass --ignore {name!r}"
            )
    values = {column: columns.names[column] or f"column {column + 1}" for column in columns.numeric}
    if repeated := [name for name, count in Counter(values.values()).items() if count > 1]:
        raise InputError(f"two columns are named {quoted(repeated[0])}; rename one")
    left_out = [column for column in sorted(texts + counters) if sheet.sample(column).count()]
    if left_out:
        names = listed([columns.names[column] or f"column {column + 1}" for column in left_out])
        columns.notes.say(f"left out {names}, as not series")
    empty = [column for column in counters if column not in left_out]
    return Roles([], values, texts=[column for column in words if layout.selects(columns.names[column])] + empty)
