"""Which column is the time, and which others only number or date the rows."""

import re

import numpy as np

from comove.base.arrays import Floats
from comove.tables.files.columns import CALENDAR, INDEX, TIME_NAME, TIMELY, UNNAMED, Columns, is_dated
from comove.tables.files.notes import quoted
from comove.tables.files.times import LEAST_EPOCH

_ROWS_TO_TELL = 10


def time_columns(columns: Columns, is_long: bool) -> list[int]:
    """None, one, or a date and a time of day."""
    if columns.layout.time == "none" and "none" not in columns.names:
        return []
    dated = [column for column in columns.texts if is_dated(columns.sheet.sample(column))]
    clocks = [at for at in dated if re.match(r"\d\d?:\d\d", str(columns.sheet.sample(at).drop_nulls().first()))]
    time = columns.take(columns.layout.time)
    if time is None:
        named = [column for column in columns.named(TIME_NAME) if not _is_ticker(columns, column)]
        full = sorted((column for column in dated if column not in clocks), key=lambda column: column not in named)
        time = next(iter(full + sorted(named, key=lambda column: column in clocks) + clocks), None)
        if len(full) > 1 and time is not None:
            columns.notes.say(f"time from {quoted(columns.names[time])}")
    if time is None and columns.layout.time_format:
        time = next(iter(columns.texts or columns.free), None)
    if time is None and (time := _counted_time(columns, is_long)) is None:
        return []
    columns.free.pop(time, None)
    if clocks and time not in clocks and ":" not in str(columns.sheet.sample(time).drop_nulls().first()):
        del columns.free[clocks[0]]
        columns.notes.say(f"time from {quoted(columns.names[time])} and {quoted(columns.names[clocks[0]])}")
        return [time, clocks[0]]
    return [time]


def _is_ticker(columns: Columns, column: int) -> bool:
    """Such as TS, which is a stock."""
    numbers = columns.numbers(column)
    is_priced = (numbers % 1).any() and (numbers < LEAST_EPOCH).all() and not _is_ordered(numbers)
    return column > 0 and columns.names[column].isupper() and bool(is_priced)


def _counted_time(columns: Columns, is_long: bool) -> int | None:
    """A column of numbers that its name and its order show to be time, or without a header its even steps."""
    calendar = columns.named(CALENDAR)
    for column in calendar + columns.named(TIMELY) + columns.named(UNNAMED)[:1] + columns.named(INDEX):
        numbers = columns.numbers(column)
        if INDEX.fullmatch(columns.names[column]) or UNNAMED.fullmatch(columns.names[column]):
            fits = not is_long and (_is_even(numbers) or (not columns.names[column] and _is_ordered(numbers)))
        elif column in calendar:
            fits = calendar == [column] if is_long else len(np.unique(numbers)) == len(numbers)
            # A measurement may well be called `period` or `DAY`.
            fits = fits and (_is_ordered(numbers) or not (numbers % 1).any())
        else:
            fits = _is_ordered(numbers) or (is_long and bool((numbers >= LEAST_EPOCH).all()))
        if fits and len(numbers) and len(columns.free) + bool(columns.layout.value) > 1:
            columns.notes.say(f"time from {quoted(name) if (name := columns.names[column]) else 'the unnamed column'}")
            return column
    if 0 in columns.free and len(columns.names) > 1 and len(numbers := columns.numbers(0)) >= _ROWS_TO_TELL:
        is_epoch = _is_ordered(numbers) and bool(re.fullmatch(r"1\d{9}(\d{3})*", f"{numbers[0]:.0f}"))
        if not columns.sheet.has_header and (is_epoch or _is_even(numbers)):
            columns.notes.say("time from the first column (--time none keeps it as a series)")
            return 0
        if is_epoch or _is_even(numbers):
            columns.notes.say(f"{quoted(columns.names[0])} as a series, though it could be the time (--time says so)")
    return None


def counter_columns(columns: Columns) -> list[int]:
    """Columns of numbers that only number or date the rows."""
    if columns.layout.time == "none":
        return []
    found = columns.named(UNNAMED) + columns.named(TIME_NAME) + columns.named(CALENDAR) + columns.named(INDEX)
    counters = []
    for column in found:
        numbers, name = columns.numbers(column), columns.names[column]
        are_whole = len(numbers) > 0 and not (numbers % 1).any()
        if UNNAMED.fullmatch(name):  # A frame's index, in any order, or nothing but a separator.
            is_index = are_whole and (column == 0 or name.startswith("_"))
            fits = is_index or _is_ordered(numbers) or not columns.sheet.sample(column).count()
        else:
            fits = are_whole and (_is_ordered(numbers) or not INDEX.fullmatch(name))
        if fits:
            del columns.free[column]
            counters.append(column)
    return counters


def _is_ordered(numbers: Floats) -> bool:
    changes = np.diff(numbers)
    return bool(changes.any() and ((changes >= 0).all() or (changes <= 0).all()))


def _is_even(numbers: Floats) -> bool:
    changes = np.diff(numbers)
    return _is_ordered(numbers) and bool(np.abs(changes - changes[0]).max() <= 1e-4 * abs(changes[0]))
