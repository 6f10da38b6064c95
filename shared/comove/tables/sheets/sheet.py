"""What every file and frame is, once it is open."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from comove.base.arrays import Floats
from comove.base.errors import InputError
from comove.tables.sheets.layout import Layout
from comove.tables.sheets.notes import listed, quoted
from comove.tables.sheets.numbers import NumberParser

SAMPLE_CELLS = 50_000


class Sheet(ABC):
    """Columns of cells. `texts` are those that are mostly not numbers, and `rows` is a guess.

    Under a header of several rows, `levels` has each column's names, from the top.
    """

    names: list[str]
    texts: list[int]
    rows: int
    has_header = True
    levels: Sequence[tuple[str, ...]] = ()

    @abstractmethod
    def sample(self, column: int) -> pl.Series:
        """The column's first cells."""

    @abstractmethod
    def pieces(self, labels: Sequence[int], numbers: Sequence[int]) -> Iterator[tuple[list[pl.Series], Floats]]:
        """Some rows at a time, from the start: the cells of `labels`, and the values of `numbers`."""

    def find(self, name: str) -> list[int]:
        """The column of this name, or else those of several names with commas between them."""
        for spelled in (str, str.casefold):
            if len(found := [at for at, own in enumerate(self.names) if spelled(own) == spelled(name)]) == 1:
                return found
        if "," in name:
            return [column for part in name.split(",") for column in self.find(part)]
        raise InputError(f"there is no one column {quoted(name)}; there are {listed(self.names, 12)}")


class TypedSheet(Sheet):
    """A frame, or Parquet. `spelled` are the columns whose type is not a number's, though their text may be numbers."""

    def __init__(self, names: list[str], spelled: list[int], rows: int, layout: Layout) -> None:
        self.names, self.rows, self._spelled, self._parser = names, rows, set(spelled), NumberParser(layout)
        self._samples = dict(zip(spelled, self._read(spelled, 0, SAMPLE_CELLS // 4), strict=True))
        self.texts = [
            at for at, cells in self._samples.items() if cells.dtype != pl.String or self._parser.texts(cells, [at])
        ]

    @abstractmethod
    def _read(self, columns: Sequence[int], top: int, rows: int) -> list[pl.Series]: ...

    def sample(self, column: int) -> pl.Series:
        if column not in self._samples:
            [self._samples[column]] = self._read([column], 0, SAMPLE_CELLS // 4)
        return self._samples[column]

    def _values(self, columns: Sequence[int], top: int, rows: int) -> Floats:
        cells = self._read(columns, top, rows)
        for place, column in enumerate(columns):
            if column in self._spelled:
                values = self._parser.read(cells[place].cast(pl.String), [column], self.names, top)
                cells[place] = pl.Series(cells[place].name, values[:, 0])
        frame = pl.DataFrame(cells)
        if set(map(type, frame.dtypes)) - {pl.Float32, pl.Float64}:
            frame = frame.cast(pl.Float64)
        return np.asarray(frame.to_numpy(order="c", writable=True), np.float64).reshape(rows, len(columns))


def in_zone(utc: pl.Series, zone: str) -> pl.Series:
    """Polars has no zone for an offset such as +05:30, so such times are spelled out."""
    times = utc.to_physical().cast(pl.Datetime(getattr(utc.dtype, "time_unit", "ns")))
    if (offset := zone.removeprefix("UTC"))[:1] not in ("+", "-"):
        return times.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return times.dt.offset_by(f"{offset[:3].lstrip('+')}h{offset[4:6]}m").dt.to_string(f"%FT%T%.f{offset}")
