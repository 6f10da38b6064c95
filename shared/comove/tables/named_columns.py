"""The blocks that a monitor is fed. Those that have names are matched to its columns by name."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from comove.base.arrays import Array, Floats
from comove.base.errors import InputError
from comove.tables.absence import examples
from comove.tables.table import as_table
from comove.windows.transforms import as_block, as_numbers


class NamedColumns:
    """The first frame names the columns. A later one may have them in any order, and lack some.

    A mapping, or a row of a pandas frame, is one step. An array goes by position.
    """

    def __init__(self) -> None:
        self._columns: dict[Any, int] = {}

    def names(self, series: int) -> Array:
        """Columns that no frame has named go by their numbers."""
        return np.fromiter([*self._columns, *range(len(self._columns), series)], object, series)

    def block(self, data: Any, series: int) -> Floats:
        if type(data) is np.ndarray or (named := self._named(data)) is None:
            return as_block(data, series)
        names, values = named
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

    def _named(self, data: Any) -> tuple[list[Any], Floats] | None:
        if not hasattr(type(data), "columns"):
            is_row = hasattr(data, "keys") and not hasattr(data.keys(), "tz")
            if not is_row:
                return None
            names = list(data.keys())
            return names, as_block(list(data.values()) if isinstance(data, Mapping) else data.to_numpy(), len(names))
        if (plain := self._plain(data, self._columns)) is not None:
            return plain
        table = as_table(data)
        return self._plain(data, dict.fromkeys(table.names)) or (table.names.tolist(), table.values)

    @staticmethod
    def _plain(frame: Any, known: Mapping[Any, Any]) -> tuple[list[Any], Floats] | None:
        """A frame of nothing but `known` series, in time order, is taken row for row, as an array is."""
        index = getattr(frame, "index", None)
        if hasattr(frame, "to_numpy") and not (hasattr(index, "tz") and not frame.index.is_monotonic_increasing):
            names = list(frame.columns)
            with suppress(InputError):
                if all(name in known for name in names):
                    return names, as_numbers(frame.to_numpy())
        return None
