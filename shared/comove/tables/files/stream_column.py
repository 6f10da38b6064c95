"""Whether a file is long, and which column then names the series."""

import re

import numpy as np
import polars as pl

from comove.base.errors import InputError
from comove.tables.files.columns import STREAM, Columns
from comove.tables.files.notes import listed, quoted

_MOST_TICK_FIELDS = 8


def _keys(columns: Columns, key: list[int], choices: list[int]) -> list[int]:
    """If most rows repeat `key`, those of `choices` that tell them all apart, with few values."""
    if not key or not choices:
        return []
    frame = pl.DataFrame([columns.sheet.sample(column).alias(str(column)) for column in key]).drop_nulls()
    if not 0 < 3 * frame.n_unique() <= 2 * len(frame):
        return []
    frame = pl.DataFrame([columns.sheet.sample(column).alias(str(column)) for column in key + choices])
    frame, own = frame.drop_nulls(str(key[0])), [str(column) for column in key]
    return [
        column
        for column in choices
        if frame[str(column)].n_unique() <= max(len(frame) // 2, frame.select(own).n_unique() == 1 and len(frame))
        and frame.select(*own, str(column)).n_unique() >= 0.99 * len(frame)
    ]


def stream_column(columns: Columns, time: list[int], value: int | None) -> int | None:
    """The column that its name, or else the repeated times, show to name a series in each row."""
    texts = [column for column in columns.texts if columns.is_words(column)]
    numeric = sorted(columns.free.keys() - columns.sheet.texts)
    others = len(numeric) + (value is not None)
    named = columns.named(STREAM)
    codes = [at for at in (numeric if others <= _MOST_TICK_FIELDS else named) if others > 1 and _is_codes(columns, at)]
    keys = _keys(columns, time, texts + codes)
    # A sensor may be a series of whole numbers, and a name may be anyone's.
    sure = [at for at in named if at in texts and (columns.names[at].lower() != "name" or others == 1 or not time)]
    sure += [at for at in named if at in codes and re.search(r"stream|symbol|ticker|id$", columns.names[at].lower())]
    found = [at for at in named if at in keys] or sure or [at for at in keys if at in texts]
    if len(found) == 1:
        del columns.free[found[0]]
        return found[0]
    if time and not found:
        found = keys or [column for column in named if column in codes]
        found = found or [column for column in texts if others == 1 and _is_categories(columns, column)]
    if found:
        name = columns.names[found[0]]
        raise InputError(
            f"{listed([columns.names[column] for column in found])} could name a series in each row; if so pass "
            f"--stream {name!r}, and otherwise pass --ignore {name!r} or --series-in columns"
        )
    return None


def _is_categories(columns: Columns, column: int) -> bool:
    cells = columns.sheet.sample(column).cast(pl.String).str.to_lowercase()
    return cells.n_unique() > 1 and not cells.null_count() and not cells.is_in(["true", "false"]).all()


def _is_codes(columns: Columns, column: int) -> bool:
    numbers = columns.numbers(column)
    return 0 < len(np.unique(numbers)) <= len(numbers) / 2 and not (numbers % 1).any()


def refuse_second_key(columns: Columns, time: list[int], stream: int) -> None:
    for column in _keys(columns, [*time, stream], [column for column in columns.texts if columns.is_words(column)]):
        raise InputError(
            f"rows with the same time and {quoted(columns.names[stream])} differ in {quoted(columns.names[column])}; "
            f"keep the rows of one, or if they are ticks of one series, pass --ignore {columns.names[column]!r}"
        )
