"""What each column of a sheet is: the time, the names of streams, a series, or none of these."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from comove.base.errors import InputError, require_choice
from comove.tables.sheets.columns import Columns, are_years, is_whole
from comove.tables.sheets.layout import Layout, Notes, quoted
from comove.tables.sheets.numbers import NEARLY_A_NUMBER, not_a_number
from comove.tables.sheets.sheet import Sheet, is_dated
from comove.tables.sheets.time_columns import Time, counters_of, is_epoch, times_of
from comove.tables.sheets.times import DATE

_STREAM = re.compile(
    r"\W*(stream|symbol|sym|ticker|series|instrument|sensor|station|device|metric|variable|item|unique|entity|host"
    r"|instance|tag)(.?(id|name)|s)?\W*|name",
    re.IGNORECASE,
)
_VALUES = [
    re.compile(rf"[\W_]*({words})[\W_]*", re.IGNORECASE)
    for words in (
        "value",
        r"value|price|ltp|last|close|adj\W*close",
        r"\d?([\W_]*(price|last|clos(e|ing)|px))+ ?(\(.*\))?",
    )
]
_MOST_TICK_FIELDS, _MOST_TEXTS = 8, 2000


class Roles(NamedTuple):
    """Positions of columns. `values` has each one's name, and `streams` are those that name the series in each row.

    `texts` are left out on the strength of the sample, so the rest of them is still to be checked.
    """

    times: list[Time]
    values: dict[int, str]
    streams: Sequence[int] = ()
    texts: Sequence[int] = ()


def steps_across(sheet: Sheet, layout: Layout) -> list[int]:
    """If each row is a series, the columns that are its steps."""
    require_choice("--series-in", layout.series_in or "columns", ("columns", "rows"))
    is_dated_down = layout.time or layout.value or any(is_dated(sheet.sample(at)) for at in sheet.texts[:1])
    if layout.series_in == "columns" or (layout.series_in is None and is_dated_down):
        return []
    told = {at for name in filter(None, (layout.stream, *layout.ignore)) for at in sheet.find(name)} | set(sheet.texts)
    free = [column for column, name in enumerate(sheet.names) if name and column not in told]
    years = [at for at in free if sheet.texts and re.fullmatch(r"(18|19|20)\d\d", sheet.names[at])]
    steps = [at for at in free if re.match(DATE, sheet.names[at])] or years * are_years(
        [sheet.names[at] for at in years]
    )
    return steps or free if layout.series_in else steps * (len(steps) >= max(3, len(free) / 2))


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
    values = columns.take(field or sorted(sheet.find(layout.value) if layout.value else []))
    times = times_of(columns, is_long=bool(streams or (columns.words and len(columns.numeric) <= _MOST_TICK_FIELDS)))
    time, counters = [column for each in times[:1] for column in each.values()], counters_of(columns, bool(times))
    if not streams and not field and layout.series_in is None and len(times) < 2:
        streams = columns.take(_streams(columns, time, len(values), one_series))
    if streams and not time and not layout.time:
        raise InputError(
            f"column {sheet.listed(*streams)} names the series, but there is no time column; "
            "name one with --time, or pass --time 'none' if each series' rows are its steps, "
            "or --series-in 'rows' if each row is a series"
        )
    if not time and layout.time is None:
        _refuse_unread_time(columns, one_series)
    if not values and (streams or one_series):
        values = columns.take([_value(columns, not streams)])
    if not streams and not values:
        return _wide(columns, times, counters)
    if keys := streams and _keys(sheet, time + streams, columns.words):
        raise could_be_long(sheet, streams, keys[:1])
    if not layout.stream and streams and [sheet.names[at] for at in streams + values] != ["stream", "value"]:
        notes.say(f"a row per tick, of {sheet.listed(*values)} by {sheet.listed(*streams)}")
    elif not streams and not layout.value:
        notes.say(f"values from {sheet.listed(*values)}")
    texts = [column for column in columns.words if streams and not sheet.varies(column)]
    return Roles(times, field or {at: sheet.names[at] for at in values[: 1 if streams else None]}, streams, texts)


def could_be_long(sheet: Sheet, streams: Sequence[int], keys: list[int], more: str = "") -> InputError:
    rows = f"rows of the same {sheet.listed(*streams)}" if streams else "the rows"
    return InputError(
        f"{rows} differ in {sheet.listed(*keys)}; if they are of different series pass --stream "
        f"{sheet.option(*streams, *keys)}, {more}and otherwise --ignore {sheet.option(*keys)}"
        + " or --series-in 'columns'"
        * (not streams)
    )


def _keys(sheet: Sheet, key: list[int], choices: list[int]) -> list[int]:
    """If many rows repeat `key`, those of `choices` that tell them all apart."""
    if not key or not choices or (share := sheet.distinct(*key)) > 2 / 3:
        return []
    is_one_time = share * sheet.sample(key[0]).count() < 1.5
    return [at for at in choices if (is_one_time or sheet.distinct(at) <= 0.5) and sheet.distinct(*key, at) >= 0.99]


def _streams(columns: Columns, time: list[int], values: int, one_series: bool) -> list[int]:
    """The column that tells rows of equal time apart, or else one that is named as such columns are."""
    sheet, words, named = columns.sheet, columns.words, columns.named(_STREAM)
    others, repeats = len(columns.numeric) + values, time and sheet.distinct(*time) <= 0.8
    codes = (columns.numeric if repeats and others <= _MOST_TICK_FIELDS else named) if others > 1 else []
    codes = [at for at in codes if is_whole(sheet.numbers(at)) and sheet.distinct(at) <= 0.5]
    keys = _keys(sheet, time, words + codes)
    # A sensor may be a series of whole numbers, and a name may be anyone's.
    sure = [at for at in named if at in words and (sheet.names[at].lower() != "name" or others == 1 or not time)]
    sure += [at for at in named if at in codes and re.search(r"stream|symbol|ticker|id$", sheet.names[at].lower())]
    found = [at for at in named if at in keys] or [*filter(sheet.varies, sure)] or [at for at in keys if at in words]
    if found or one_series:
        return found[:1]
    if time and keys:
        raise could_be_long(sheet, [], keys[:1], f"if it is the time of day --time {sheet.option(*time, keys[0])}, ")
    labels = [at for at in words if (repeats or others == 1) and _is_categories(sheet.sample(at))]
    if time and not sure and (doubtful := [column for column in named if column in codes] or labels):
        raise could_be_long(sheet, [], doubtful)
    return sorted(sure, key=lambda column: sheet.names[column].lower() == "name")[:1]


def _is_categories(cells: pl.Series) -> bool:
    is_other = cells.cast(pl.String).str.contains(rf"(?i:^([\W\d]+|true|false)$)|{NEARLY_A_NUMBER}").fill_null(True)
    return cells.n_unique() > 1 and not is_other.any()


def _refuse_unread_time(columns: Columns, is_matched: bool) -> None:
    """Files are matched by row only if none has anything like a time."""
    sheet = columns.sheet
    for column in list(columns.free)[: None if is_matched else 1] if columns.has_spare or columns.words else ():
        is_spelled = column in columns.words and sheet.distinct(column) > (0.5 if is_matched else 0.99)
        if is_spelled or (is_matched and is_epoch(sheet.numbers(column))):
            raise InputError(
                f"column {sheet.listed(column)} has {quoted(str(sheet.sample(column).drop_nulls().first()))}; if "
                f"that is a time pass --time {sheet.option(column)}{' and its --time-format' * is_spelled}, if each "
                "row is a series --series-in 'rows', and to take the rows as they come --time 'none'"
            )


def _value(columns: Columns, is_file: bool) -> int:
    numeric = [at for at in columns.numeric if columns.sheet.sample(at).count()] or list(columns.free)
    for found in (*map(columns.named, _VALUES), numeric):
        if len(found) == 1:
            return found[0]
    choices = " or ".join(f"--value {columns.sheet.option(column)}" for column in numeric[:12])
    choices += "; or if the files are parts of one table, pass --series-in 'columns'" * is_file
    raise InputError(f"say which column holds the values: {choices}" if numeric else "it has no values")


def _wide(columns: Columns, times: list[Time], counters: list[int]) -> Roles:
    sheet, texts = columns.sheet, [at for at in columns.words if columns.layout.selects(columns.names[at])]
    for cells in (sheet.sample(column).cast(pl.String) for column in texts):
        if 2 * (nearly := cells.str.contains(NEARLY_A_NUMBER).fill_null(False)).sum() > cells.count():
            raise not_a_number(cells.name, cells.filter(nearly)[0], nearly.arg_true()[0], None)
    values = {column: columns.names[column] or f"column {column + 1}" for column in columns.numeric}
    if not values:
        raise InputError("there are no values; it should be a table of numbers")
    if repeated := [name for name, count in Counter(values.values()).items() if count > 1]:
        raise InputError(f"two columns are named {quoted(repeated[0])}; rename one")
    if left_out := [at for at in sorted({*columns.free, *counters} - values.keys()) if sheet.sample(at).count()]:
        columns.notes.say(f"left out {sheet.listed(*left_out)}, as not series")
    return Roles(times, values, texts=texts + [column for column in counters if column not in left_out])
