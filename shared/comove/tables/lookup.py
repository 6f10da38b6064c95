"""From a user's settings to places in a table: a series by its name, a window, and another table's steps."""

import fnmatch
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from comove.base.arrays import Array, Ints
from comove.base.errors import InputError, require_count
from comove.tables.table import Table
from comove.windows.settings import Remove, as_tuple, removed_name
from comove.windows.transforms import Transform, steps_used


def name_as_text(name: Any) -> str:
    """A name of several levels is written as a file's header would be read.

    >>> name_as_text(("Close", "AA")), name_as_text(7)
    ('Close AA', '7')
    """
    return " ".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


def position_of(names: Array, name: Any) -> int | None:
    """A series is found by its name, or by that name as it is printed."""
    if isinstance(name, bool) or not isinstance(name, Hashable):
        return None
    text = name_as_text(name)
    if names.dtype.kind in "iu":
        same = names == (int(text) if text.isdecimal() else -1)
    elif names.dtype.kind == "U":
        same = names == text
    elif name in (listed := names.tolist()):
        return int(listed.index(name))
    else:
        same = np.array([name_as_text(each) == text for each in listed])
    return int(same.argmax()) if same.any() else None


def unknown_series(name: Any, names: Array) -> InputError:
    return InputError(f"there is no series {name!r}; the first ones are {', '.join(map(name_as_text, names[:5]))}")


def window_for(table: Table, window: int | None, every: int, transform: Transform, max_lag: int = 0) -> tuple[int, int]:
    """`window` and `every` for a table, all of which is one window unless `window` says otherwise."""
    steps, series = table.values.shape
    require_count("max_lag", max_lag, 0)
    usable = steps - steps_used(transform) - max_lag
    if series < 2:
        raise InputError(f"at least two series are needed, one per column; found {series}")
    if usable < (window or 2):
        after = f", and the transform '{transform}' uses up one" if steps_used(transform) else ""
        after += f", and lags use up {max_lag}" if max_lag else ""
        raise InputError(f"a window needs {window or 'at least 2'} steps; there are only {steps}{after}")
    return (usable, usable) if window is None else (window, every)


def column_of(table: Table, name: Any) -> int:
    if (column := position_of(table.names, name)) is None:
        raise unknown_series(name, table.names)
    return column


def columns_of_pairs(table: Table, pairs: Iterable[Any], what: str) -> Ints:
    found = []
    for pair in pairs:
        is_pair = isinstance(pair, Sequence | np.ndarray) and not isinstance(pair, str) and len(pair) == 2
        if not is_pair or len(set(columns := [column_of(table, name) for name in pair])) < 2:
            raise InputError(f"{what} needs the names of two different series, not {pair!r}")
        found.append(columns)
    return np.array(found, np.int64).reshape(-1, 2)


def removal_for(table: Table, remove: Any) -> Remove:
    """`remove` as a monitor takes it, with a column in place of a name."""
    names = ((removed_name(factor), factor) for factor in names_in(table, remove))
    return tuple(
        factor if name is None and isinstance(factor, str) else column_of(table, name) for name, factor in names
    )


def names_in(table: Table, given: Any) -> tuple[Any, ...]:
    """One name or several. A tuple may be either."""
    is_name = isinstance(given, tuple) and len(given) > 1 and all(isinstance(level, Hashable) for level in given)
    return (given,) if is_name and given in table.names.tolist() else as_tuple(given)


def columns_matching(table: Table, setting: str, patterns: Any) -> list[int]:
    """Those of the series that have one of these names, or else fit it as a shell-style pattern."""
    columns: set[int] = set()
    for pattern in names_in(table, patterns):
        if (column := position_of(table.names, pattern)) is not None:
            columns.add(column)
            continue
        fits = re.compile(fnmatch.translate(pattern)).match if isinstance(pattern, str) else lambda _: None
        if not (found := [column for column, name in enumerate(table.names) if fits(name_as_text(name))]):
            raise InputError(f"{setting}: {unknown_series(pattern, table.names)}")
        columns.update(found)
    return sorted(columns)


def on_steps_of(table: Table, other: Table) -> Table:
    """`other` at the times of `table`, with NaN where it has no row."""
    if _kind_of_time(table) != _kind_of_time(other):
        raise InputError(f"the first set has {_kind_of_time(table)}, but the second has {_kind_of_time(other)}")
    if np.array_equal(table.times, other.times):
        return replace(other, opens=table.opens, elapsed=table.elapsed)
    if table.times.dtype.kind == "i" and table.times[0] == other.times[0] == 0 and table.times[-1] != other.times[-1]:
        raise InputError(
            f"without times, the two sets need the same rows, not {table.times[-1] + 1} and {other.times[-1] + 1}"
        )
    if any(len(np.unique(times)) < len(times) for times in (table.times, other.times)):
        raise InputError("the two sets cannot be matched by time, because a time is repeated")
    shared, steps, other_steps = np.intersect1d(table.times, other.times, assume_unique=True, return_indices=True)
    if not len(shared):
        raise InputError("the two sets have no time in common")
    values = np.full((len(table.times), other.values.shape[1]), np.nan)
    values[steps] = other.values[other_steps]
    return replace(other, values=values, times=table.times, opens=table.opens, elapsed=table.elapsed)


def _kind_of_time(table: Table) -> str:
    if not len(table.times):
        return "no steps"
    if table.zone:
        return "dates with a time zone"
    return {"M": "dates", "O": "labelled rows"}.get(table.times.dtype.kind, "numbered rows")
