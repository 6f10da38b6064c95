"""Which columns are the time, and which others only count the rows. A name alone never decides."""

import re

import numpy as np
import polars as pl

from comove.base.arrays import Floats
from comove.base.errors import InputError
from comove.tables.sheets.columns import TIME_NAME, TIMELY, Columns, is_ordered, is_steady, is_whole
from comove.tables.sheets.times import LEAST_EPOCH, MIDNIGHT, digits_format

Time = dict[str, int]
"""The column of each part, as a `TimeParser` names them."""

# Each part's names, its least and greatest value, and the parts that it may follow.
_PARTS = {
    "year": ("year|yr|yy|yyyy", 1678, 2261, ""),
    "month": ("month|mon|mo|mm", 1, 12, "year"),
    "quarter": ("quarter|qtr", 1, 4, "year"),
    "day": ("day|dy|dd|da", 1, 31, "month"),
    "doy": ("doy|day.?of.?year|[jy]?.?day", 1, 366, "year"),
    "week": ("week|wk", 0, 53, "year"),
    "hour": ("hour|hr|hh|hour.?ending", 0, 24, "time day doy"),
    "minute": ("minute|min|mn|mi|mm", 0, 59, "hour"),
    "second": ("second|sec|ss", 0, 60, "minute"),
    "weekday": ("weekday|dow|day.?of.?week", 0, 7, ""),
}
_IN_ORDER = ["year", "month", "day", "hour", "minute", "second"]
_PART = re.compile(rf"\W*({'|'.join(part[0] for part in _PARTS.values())})\W*", re.IGNORECASE)
_SPAN = re.compile(r"(year|quarter|month|week|day|hour|minute|second|step|sample|period)s?", re.IGNORECASE)
_COUNTER = re.compile(
    r"\W*(index|idx|id|row|line|rec|record|seq|sequence|scan|sample|step|frame|count|counter|obs|n|no|nr|#)"
    r"\W?_?(n[or]|num\w*|id|index)?\W*|.*[\W_](id|n[or]|number)\W*",
    re.IGNORECASE,
)
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


def times_of(columns: Columns, is_long: bool) -> list[Time]:
    """None, one, or one for each block of columns that has its own."""
    told, sheet = columns.layout.time, columns.sheet
    if told and (told not in ("none", "each") or told in sheet.names):
        first, *others = found = sheet.find(told)
        parts = ["time", "clock" if found[-1] in sheet.texts else "digits"]
        time = dict(zip(_IN_ORDER if others and _fits(columns, first, "year") else parts, found, strict=False))
    elif told == "none":
        return []
    elif len(moments := _moments(columns, is_long)) > 1 and (told or (not is_long and _are_blocks(columns, moments))):
        columns.notes.say("each series matched by the time beside it")
        return [{"time": column} for column in columns.take(moments)]
    elif moments:
        time = {"time": min(moments, key=lambda column: not TIME_NAME.fullmatch(sheet.names[column]))}
        columns.take(set(moments) - set(columns.dated))
    elif len(time := _split_date(columns)) < 2 and not (time := _counted(columns, is_long)):
        return []
    columns.take(time.values())
    [first, *others] = columns.take((time := _with_clock(columns, time)).values())
    if others or not (
        told or ((first in columns.dated or TIME_NAME.fullmatch(sheet.names[first])) and len(columns.dated) < 2)
    ):
        columns.notes.say(f"time from {sheet.listed(first, *others)}")
    return [time]


def is_epoch(numbers: Floats) -> bool:
    """Whether they are in order, and could be times since 2001."""
    return is_ordered(numbers, 0.9) and all(
        re.fullmatch(r"(1\d|2[01])\d{8}(\d{3})*", f"{n:.0f}") for n in numbers[[0, -1]]
    )


def _is_clock(columns: Columns, column: int) -> bool:
    cells = columns.sheet.sample(column)
    is_date = cells.dtype in (pl.Date, pl.Datetime)
    return not is_date and bool(re.match(r"\s*\d\d?:\d\d", str(cells.drop_nulls().head(3).last())))


def _moments(columns: Columns, is_long: bool) -> list[int]:
    """Columns of dates, or else of numbers that are moments. A date that never changes counts only if it is alone."""
    sheet, dated = columns.sheet, [at for at in columns.dated if at in columns.free and not _is_clock(columns, at)]
    named, found = columns.named(TIMELY) if sheet.has_header else columns.numeric[:16] * (not dated), []
    for column in dict.fromkeys([*named, *columns.numeric[: not dated]]) if len(sheet.names) > 1 else ():
        numbers, is_sure = (
            sheet.numbers(column),
            sheet.has_header and (is_long or TIME_NAME.fullmatch(sheet.names[column])),
        )
        is_time = column in named and (
            is_epoch(numbers) or (is_sure and len(numbers) and np.median(numbers) >= LEAST_EPOCH)
        )
        if is_time or (is_whole(numbers, 1.9e7, 2.1e13) and digits_format(pl.Series(numbers.astype(int).astype(str)))):
            found.append(column)
    if len(found) > 1 and not sheet.has_header:
        choices = " or ".join(f"--time {sheet.option(column)}" for column in reversed(found))
        raise InputError(f"more than one column could be the time; pass {choices}")
    columns.take(found if dated else ())
    rising = [at for at in named if sheet.has_header and not dated + found and is_ordered(sheet.numbers(at))]
    is_each = len(rising) > 1 and len({sheet.names[column] for column in rising}) == 1
    return [column for column in dated if sheet.varies(column)] or found or dated or rising * is_each


def _are_blocks(columns: Columns, moments: list[int]) -> bool:
    """Whether each time has its own series. It does if the times differ in name only as their series do."""
    numeric = set(columns.numeric) - set(moments)
    side = -1 if numeric == {column - 1 for column in moments} else 1
    if side * (min(numeric, default=-1) - moments[0]) < 0 or not all(column + side in numeric for column in moments):
        return False
    words = [set(re.findall(r"[^\W\d_]+", name.lower())) - {"unnamed"} for name in columns.names]
    if len({frozenset(words[column] - words[column + side]) for column in moments}) > 1:
        raise InputError(
            f"{columns.sheet.listed(*moments)} hold times; if each series has its own beside it pass "
            f"--time 'each', and otherwise --time {columns.sheet.option(moments[0])}"
        )
    return True


def _fits(columns: Columns, column: int, part: str) -> bool:
    is_spelled = part in ("month", "quarter") and column in columns.words
    return is_spelled or is_whole(np.floor(columns.sheet.numbers(column)), *_PARTS[part][1:3])


def _with_parts(columns: Columns, time: Time) -> Time:
    """With each part that can follow the last, if a column has its name and its range."""
    for part, (names, _, _, follows) in _PARTS.items():
        for column in columns.named(_PART) if (list(time)[-1] in follows if time else part == "year") else ():
            is_named = re.fullmatch(rf"\W*({names})\W*", columns.names[column], re.IGNORECASE)
            if is_named and column not in time.values() and _fits(columns, column, part):
                time = time | {part: column}
    return time


def _split_date(columns: Columns) -> Time:
    """A year and what follows it: by their names, or else by their places, if they count up and tell rows apart."""
    time: Time = {}
    first = list(columns.free)[:-1][:6]
    if len(first) > 2 and _fits(columns, first[0], "day") and _fits(columns, first[2], "year"):
        first[:3] = first[2::-1]
    for part, column in zip(_IN_ORDER, first, strict=False):
        if not _fits(columns, column, part) or (time and not is_steady(columns.sheet.numbers(column), or_still=True)):
            break
        if columns.sheet.distinct(*(time := time | {part: column}).values()) == 1:
            return max(_with_parts(columns, {}), time, key=len)
    return _with_parts(columns, {})


def _with_clock(columns: Columns, time: Time) -> Time:
    """With the time of day, if the date lacks it and other columns have it."""
    sheet, first = columns.sheet, next(iter(time.values()))
    dated = [column for column in columns.dated if column in columns.free]
    if sheet.has_header and not (dated or columns.named(TIMELY) or columns.named(_PART)):
        return time
    days = re.sub(MIDNIGHT, "", " ".join(sheet.sample(first).drop_nulls().head(500).cast(pl.String)))
    if time.keys() & {"clock", "digits", "hour"} or re.search(r":|\d{9}", days):
        return time
    for column in (at for at in dated if _is_clock(columns, at)):
        return time | {"clock": column}
    if sheet.distinct(*time.values()) == 1 or not (len(time) > 1 or re.match(r"\d{8}|\w+[-/. ]\w+[-/., ]", days)):
        return time
    for column in columns.named(TIMELY) if sheet.has_header else {first + 1} & set(columns.free):
        numbers = sheet.numbers(column) // (1000 if sheet.numbers(column).max(initial=0) > 240_000 else 1)
        is_digits = is_whole(numbers, 0, 240_000) and ((numbers % 100 < 60) & (numbers % 10_000 < 6000)).all()
        if is_digits and columns.has_spare and (sheet.has_header or numbers.max() > 99):
            return time | {"digits": column}
    return _with_parts(columns, time)


def _counted(columns: Columns, is_long: bool) -> Time:
    """A time that is no date: a clock, text to be spelled out, or numbers whose name and order both say so."""
    sheet, first, plain = columns.sheet, next(iter(columns.free), -1), columns.named(TIME_NAME)
    told = [*columns.words, first] if columns.layout.time_format else []
    for column in [*(at for at in columns.dated if at in columns.free), *set(plain) & set(columns.words), *told]:
        return {"time": column}
    if not columns.has_spare:
        return {}
    for column in plain + columns.named(_SPAN) + columns.named(TIMELY):
        distinct = np.unique(numbers := sheet.numbers(column))
        is_all = (is_long or len(distinct) == len(numbers)) and len(columns.named(_PART)) < 2
        is_rising = is_ordered(numbers, 0.9) and (column in (first, *plain) or is_steady(distinct, 1))
        is_rising = is_rising and (is_all or not _SPAN.fullmatch(sheet.names[column]))
        if is_rising or (is_all and len(distinct) > 2 and is_steady(distinct, 1)) or (is_long and column in plain):
            return {"time": column}
        if column == first and column in plain and len(distinct) > 1:
            raise InputError(
                f"column {sheet.listed(column)} is named like a time, but is in no order; "
                f"if it is the time pass --time {sheet.option(column)}, and otherwise --time 'none'"
            )
    for column in [*columns.named(_UNNAMED), *columns.named(_COUNTER), first] if not is_long else ():
        numbers, is_hinted = (
            sheet.numbers(column),
            any(form.fullmatch(sheet.names[column]) for form in (_UNNAMED, _COUNTER)),
        )
        is_count = (is_steady(numbers, 1) and (is_hinted or len(numbers) >= 10)) or (
            is_ordered(numbers) and not sheet.names[column]
        )
        if is_count and (is_hinted or not sheet.has_header):
            return {"time": column}
        if is_count or (len(numbers) >= 10 and is_epoch(numbers)):
            columns.notes.say(f"{sheet.listed(column)} as a series, though it could be the time (--time says so)")
    return {}


def counters_of(columns: Columns, is_timed: bool) -> list[int]:
    """Columns of numbers that only count the rows, or go round the calendar."""
    found, numbers = [], columns.sheet.numbers
    for column in columns.named(_UNNAMED):  # A frame's index, in any order, or nothing but a separator.
        is_index = is_whole(numbers(column)) and (column == 0 or columns.names[column].startswith("_"))
        found += [column] * (is_index or is_ordered(numbers(column)) or not columns.sheet.sample(column).count())
    for column in columns.named(_COUNTER):
        is_key = re.search("(?i)id|index|row|record", columns.names[column]) and (np.diff(numbers(column)) > 0).all()
        found += [column] * (is_whole(numbers(column)) and bool(is_steady(numbers(column)) or is_key))
    parts = [at for at in columns.named(_PART) if is_whole(numbers(at)) and is_steady(numbers(at), or_still=True)]
    found += parts if len(parts) + is_timed > 1 else []
    if is_timed and len(numeric := columns.numeric) > 2:  # Under any name, if it leads and the next ones do not count.
        first, *others = map(numbers, numeric[:3])
        is_count = len(first) > 7 and is_whole(first) and set(np.diff(first)) in ({1}, {-1})
        found += numeric[: is_count and not any(is_steady(other, 1) for other in others)]
    kept = columns.names if columns.layout.time == "none" else columns.layout.select
    return columns.take(column for column in dict.fromkeys(found) if columns.names[column] not in kept)
