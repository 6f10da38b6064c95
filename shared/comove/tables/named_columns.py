"""The blocks that a monitor is fed. Those that have names are matched to its columns by name."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from comove.base.arrays import Array, Floats
from comove.base.errors import InputError
from comove.tables.absence import examples
from comove.tables.table import as_table
from comove.windows.gaps import BREAK, Rhythm, as_elapsed
from comove.windows.transforms import as_block, as_numbers

# The names, the values, and the steps' labels if they have any.
_Named: TypeAlias = tuple[list[Any], Floats, Array | None]


class NamedColumns:
    """The first frame names the columns. A later one may have them in any order, and lack some.

    A mapping, or a row of a pandas frame, is one step. An array goes by position.
    """

    def __init__(self) -> None:
        self._columns: dict[Any, int] = {}
        self._rhythm: Rhythm | None = None

    def names(self, series: int) -> Array:
        """Columns that no frame has named go by their numbers."""
        return np.fromiter([*self._columns, *range(len(self._columns), series)], object, series)

    def steps(
        self, data: Any, series: int, elapsed: ArrayLike | None = None, opens: ArrayLike | None = None
    ) -> tuple[Floats, Floats]:
        """Steps x series, and their `elapsed`, which by default comes from the dates of successive frames or rows."""
        named = None if type(data) is np.ndarray else self._named(data)
        values = self._by_name(*named[:2], series) if named else as_block(data, series)
        given, dates = as_elapsed(len(values), elapsed, opens), named[2] if named and elapsed is None else None
        if dates is None or dates.dtype.kind != "M" or np.isnat(dates).any():
            self._rhythm = None if len(values) else self._rhythm
            return values, given
        self._rhythm = self._rhythm or Rhythm()
        return values, np.maximum(self._rhythm.elapsed(dates, given == BREAK), np.where(given == BREAK, BREAK, 0))

    def _by_name(self, names: list[Any], values: Floats, series: int) -> Floats:
        if len(set(names)) < len(names):
            raise InputError("a block has two series of the same name")
        new = [name for name in names if name not in self._columns]
        if not self._columns and len(new) != series:
            raise InputError(f"the first block with names must have all {series:,} series, but has {len(new):,}")
        if len(self._columns) + len(new) > series:
            unknown = examples(np.fromiter(new, object, len(new)), np.arange(len(new)))
            raise InputError(f"the monitor's series were named by its first frame, which did not have {unknown}")
        self._columns |= {name: column for column, name in enumerate(new, len(self._columns))}
        if len(names) == series and names == list(self._columns):
            return values
        block = np.full((len(values), series), np.nan)
        block[:, [self._columns[name] for name in names]] = values
        return block

    def _named(self, data: Any) -> _Named | None:
        if not hasattr(type(data), "columns"):
            is_row = hasattr(data, "keys") and not hasattr(data.keys(), "tz")
            if not is_row:
                return None
            names = list(data.keys())
            values = as_block(list(data.values()) if isinstance(data, Mapping) else data.to_numpy(), len(names))
            date = getattr(getattr(data, "name", None), "asm8", None)
            return names, values, None if date is None else np.array([date])
        if (plain := self._plain(data, self._columns)) is not None:
            return plain
        table = as_table(data)
        return self._plain(data, dict.fromkeys(table.names)) or (table.names.tolist(), table.values, table.times)

    @staticmethod
    def _plain(frame: Any, known: Mapping[Any, Any]) -> _Named | None:
        """A frame of nothing but `known` series, in time order, is taken row for row, as an array is."""
        index = getattr(frame, "index", None)
        if hasattr(frame, "to_numpy") and not (hasattr(index, "tz") and not frame.index.is_monotonic_increasing):
            names = list(frame.columns)
            with suppress(InputError):
                if all(name in known for name in names):
                    return (
                        names,
                        as_numbers(frame.to_numpy()),
                        frame.index.to_numpy("M8[ns]") if hasattr(index, "tz") else None,
                    )
        return None
