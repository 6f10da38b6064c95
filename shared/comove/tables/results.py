"""What every result can do once it has columns: become a frame, and print as a table."""

from importlib import import_module
from typing import Any

import numpy as np

from comove.base.arrays import Array
from comove.base.wording import counted
from comove.tables.lookup import name_as_text
from comove.tables.steps import on_the_clock

_MOST_PRINTED = 20


class Result:
    """Times are in UTC if there is a `zone`, and are shown in it. A dataclass needs `repr=False` to print this way."""

    zone: str | None = None

    def to_dict(self) -> dict[str, Array]:
        """The columns, as NumPy arrays."""
        raise NotImplementedError

    def __len__(self) -> int:
        return len(next(iter(self.to_dict().values())))

    def to_pandas(self) -> Any:
        """The columns as a `pandas.DataFrame`."""
        frame = import_module("pandas").DataFrame(self.to_dict())
        for name in frame.select_dtypes("datetime") if self.zone else ():
            frame[name] = frame[name].dt.tz_localize("UTC").dt.tz_convert(self.zone)
        return frame

    def to_polars(self) -> Any:
        """The columns as a `polars.DataFrame`, with null for NaN. A name of several levels becomes one text."""
        pl = import_module("polars")
        frame = pl.DataFrame({name: _for_polars(column) for name, column in self.to_dict().items()}, nan_to_null=True)
        return frame.with_columns(pl.selectors.datetime().dt.convert_time_zone(self.zone)) if self.zone else frame

    def __repr__(self) -> str:
        columns, count, half = self.to_dict(), len(self), _MOST_PRINTED // 2
        shown = np.arange(count) if count <= _MOST_PRINTED else np.r_[:half, count - half : count]
        rows = [tuple(columns), *zip(*(self._as_text(column[shown]) for column in columns.values()), strict=True)]
        if count > _MOST_PRINTED:
            rows.insert(1 + half, ("...",) * len(columns))
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        timed = self.zone and any(column.dtype.kind == "M" for column in columns.values())
        return "\n".join([*lines, f"({counted(count, 'row')}{f', times in {self.zone}' if timed else ''})"])

    def _as_text(self, cells: Array) -> list[str]:
        if cells.dtype.kind == "f":
            return [f"{cell:.15g}" if abs(cell) >= 1e5 else f"{cell:.6g}" for cell in cells]
        if cells.dtype.kind == "M":
            if self.zone:
                cells = on_the_clock(cells.astype("M8[ns]").view(np.int64), self.zone).view("M8[ns]")
            whole = (coarse for unit in ("D", "s", "ms") if ((coarse := cells.astype(f"M8[{unit}]")) == cells).all())
            return [str(time).replace("T", " ") for time in next(whole, cells)]
        return [text if text.isprintable() else repr(text) for text in map(name_as_text, cells)]


def _for_polars(column: Array) -> Any:
    if column.dtype.kind == "M" and np.datetime_data(column.dtype)[0] not in ("D", "ms", "us", "ns"):
        return column.astype("M8[ms]")
    if column.dtype != object:
        return column
    cells = column.tolist()
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) == 1 and kinds.pop().__name__ in ("str", "int", "float", "date", "datetime", "Timestamp"):
        return cells
    return import_module("polars").Series([cell if cell is None else name_as_text(cell) for cell in cells], dtype=str)
