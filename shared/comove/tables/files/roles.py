"""What each column of a sheet is: the time, the names of streams, a series, or none of these."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from comove.base.errors import InputError
from comove.tables.files.columns import VALUE, Columns, is_dated
from comove.tables.files.layout import Layout
from comove.tables.files.notes import Notes, listed, quoted
from comove.tables.files.numbers import NEARLY_A_NUMBER, not_a_number
from comove.tables.files.sheet import Sheet
from comove.tables.files.stream_column import refuse_second_key, stream_column
from comove.tables.files.time_column import counter_columns, time_columns


@dataclass
class Roles:
    """Positions of columns. `time` has two where the date and the time of day are apart.

    `texts` are left out of a wide file on the strength of the sample, so the rest of them is still to be checked.
    """

    time: list[int]
    values: list[int]
    stream: int | None = None
    texts: list[int] = field(default_factory=list)


def roles_of(sheet: Sheet, layout: Layout, notes: Notes, one_series: bool = False) -> Roles:
    columns = Columns(sheet, layout, notes)
    stream, value = columns.take(layout.stream), columns.take(layout.value)
    time = time_columns(columns, is_long=stream is not None or bool(columns.texts))
    counters = counter_columns(columns)
    if stream is None and not one_series and layout.series_in is None:
        stream = stream_column(columns, time, value)
    if stream is not None and not time:
        raise InputError(
            f"column {quoted(sheet.names[stream])} names the series, but there is no time column; "
            "name one with --time, or pass --series-in rows if each row is a series"
        )
    if value is None and (stream is not None or one_series):
        value = _value_column(columns)
    if value is None:
        return _wide(columns, time, counters)
    if stream is not None:
        refuse_second_key(columns, time, stream)
        if not layout.stream and (sheet.names[stream], sheet.names[value]) != ("stream", "value"):
            notes.say(f"a row per tick, of {quoted(sheet.names[value])} by {quoted(sheet.names[stream])}")
    elif layout.value is None:
        notes.say(f"values from {quoted(sheet.names[value])}")
    return Roles(time, [value], stream)


def _value_column(columns: Columns) -> int:
    numeric = [column for column in columns.free if column not in columns.sheet.texts] or list(columns.free)
    exact = [column for column in columns.free if columns.names[column].lower() == "value"]
    for found in (exact, columns.named(VALUE), numeric):
        if len(found) == 1:
            del columns.free[found[0]]
            return found[0]
    names = listed([columns.names[column] for column in numeric], 12)
    raise InputError(f"say which column holds the values with --value: {names}" if names else "it has no values")


def _wide(columns: Columns, time: list[int], counters: list[int]) -> Roles:
    texts = columns.texts
    for column in texts:
        cells, name = columns.sheet.sample(column), columns.names[column]
        if cells.dtype != pl.String or is_dated(cells):
            continue
        if 2 * (nearly := cells.str.contains(NEARLY_A_NUMBER).fill_null(False)).sum() > cells.count():
            raise not_a_number(name, cells.filter(nearly)[0], nearly.arg_true()[0], None)
        if not time and column == 0 and cells.n_unique() == len(cells) and columns.layout.time is None:
            raise InputError(
                f"column {quoted(name)} has {quoted(str(cells[0]))}, which is not a number or a known time; "
                "if each row is a series pass --series-in rows, for times give --time-format, "
                f"or pass --ignore {name!r}"
            )
    values = sorted(columns.free.keys() - texts)
    for column in values:
        columns.names[column] = columns.names[column] or f"column {column + 1}"
    if repeated := [name for name, count in Counter(columns.names[at] for at in values).items() if count > 1]:
        raise InputError(f"two columns are named {quoted(repeated[0])}; rename one")
    left_out = [at for at in sorted(texts + counters) if columns.sheet.sample(at).count()]
    if left_out:
        names = listed([columns.names[column] or f"column {column + 1}" for column in left_out])
        columns.notes.say(f"left out {names}, as not series")
    empty = [column for column in counters if column not in left_out]
    return Roles(time, values, texts=[column for column in texts if columns.is_words(column)] + empty)
