"""What every file and frame is, once it is open."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from comove.base.arrays import Floats
from comove.base.errors import InputError
from comove.tables.sheets.layout import Layout, listed, quoted
from comove.tables.sheets.numbers import NumberParser
from comove.tables.sheets.times import DATE

SAMPLE_ROWS = 12_500
# pandas stores a period as a count of these since 1970: NumPy's unit, how many of it, and where the count starts.
_PERIODS = {"D": ("D", 1, 0), "W": ("D", 7, -10), "M": ("M", 1, 0), "Q": ("M", 3, 0), "Y": ("Y", 1, 0)}
_PERIODS |= {"h": ("h", 1, 0), "min": ("m", 1, 0), "s": ("s", 1, 0)}

os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")  # Or it panics at a zone such as +05:30.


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

    def named(self, cells: pl.Series, column: int) -> pl.Series:
        """With the column's name, for messages. Polars would take `*` or `^a$` as they are for patterns."""
        name = self.names[column]
        return cells.alias(f"{name} " if name == "*" or (name.startswith("^") and name.endswith("$")) else name)

    def option(self, *columns: int) -> str:
        return repr(",".join(self.names[column] for column in columns))

    def listed(self, *columns: int) -> str:
        return listed([self.names[column] or f"column {column + 1}" for column in columns])

    def numbers(self, column: int) -> Floats:
        """Those in the column's sample."""
        numbers: Floats = (
            self.sample(column).cast(pl.Float64, strict=False).to_numpy() if column not in self.texts else np.empty(0)
        )
        return numbers[np.isfinite(numbers)]

    def distinct(self, *columns: int) -> float:
        """How many different rows these columns have in the sample, as a share of all."""
        if len(columns) == 1:
            return _different(cells) / cells.count() if (cells := self.sample(columns[0])).count() else 1
        frame = pl.DataFrame([self.sample(column).alias(str(column)) for column in columns]).drop_nulls(str(columns[0]))
        return frame.n_unique() / len(frame) if len(frame) else 1

    def varies(self, column: int) -> bool:
        return _different(self.sample(column)) > 1


class TypedSheet(Sheet):
    """A frame, or Parquet, which has set its `levels`. A column whose type is not `numeric` may yet spell numbers."""

    def __init__(self, numeric: list[bool], rows: int, layout: Layout) -> None:
        spelled = [column for column, is_numeric in enumerate(numeric) if not is_numeric]
        self.names = [" ".join(levels).strip() for levels in self.levels]
        self.rows, self._spelled, self._parser = rows, set(spelled), NumberParser(layout)
        self._samples = dict(zip(spelled, self._read(spelled, 0, SAMPLE_ROWS), strict=True))
        places = np.arange(min(rows, SAMPLE_ROWS))[:, None]
        words = {at for at in spelled if self.sample(at).dtype == pl.String}
        others = [at for at in spelled if not self.sample(at).dtype.is_numeric()]
        self.texts = [at for at in others if at not in words or self._parser.texts(self.sample(at), places, [at])]

    @abstractmethod
    def _read(self, columns: Sequence[int], top: int, rows: int) -> list[pl.Series]: ...

    def sample(self, column: int) -> pl.Series:
        if column not in self._samples:
            [self._samples[column]] = self._read([column], 0, SAMPLE_ROWS)
        return self._samples[column]

    def _parsed(self, columns: Sequence[int], top: int, rows: int) -> Floats:
        """For columns of which some are not of a number's type."""
        values = np.empty((rows, len(columns)))
        for place, (column, cells) in enumerate(zip(columns, self._read(columns, top, rows), strict=True)):
            if column in self._spelled and not cells.dtype.is_numeric():
                values[:, [place]] = self._parser.read(
                    cells.cast(pl.String), np.arange(rows)[:, None], [column], self.names, top
                )
            else:
                values[:, place] = cells.cast(pl.Float64).to_numpy()
        return values


def _different(cells: pl.Series) -> int:
    if cells.dtype.is_temporal():  # Polars would wake its threads, which takes longer than a small frame's analysis.
        return len(np.unique(cells.to_physical().drop_nulls().to_numpy()))
    return cells.n_unique() - cells.has_nulls()


def is_dated(cells: pl.Series) -> bool:
    if cells.dtype in (pl.Date, pl.Datetime, pl.Time):
        return True
    head = cells.drop_nulls().head(20)
    return cells.dtype == pl.String and 2 * head.str.contains(rf"^\s*(\w+,? )?({DATE})").sum() > len(head)


def in_zone(utc: pl.Series, zone: str) -> pl.Series:
    """Polars has no zone for an offset such as +05:30, so such times are spelled out."""
    times = utc.to_physical().cast(pl.Datetime(getattr(utc.dtype, "time_unit", "ns")))
    if (offset := zone.removeprefix("UTC"))[:1] not in ("+", "-"):
        return times.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return times.dt.offset_by(f"{offset[:3].lstrip('+')}h{offset[4:6]}m").dt.to_string(f"%FT%T%.f{offset}")


def is_number(kind: pl.DataType) -> bool:
    return kind.is_numeric() or isinstance(kind, pl.Boolean | pl.Null)


def plain(cells: pl.Series) -> pl.Series:
    """Durations as seconds, periods as their starts, and zones that Polars can work with."""
    if zone := getattr(cells.dtype, "time_zone", None):
        return in_zone(cells, zone)
    if not isinstance(cells.dtype, pl.BaseExtension):
        return cells.dt.total_seconds(fractional=True) if cells.dtype == pl.Duration else cells
    frequency = json.loads(cells.dtype.ext_metadata() or "{}").get("freq", "").partition("-")[0].lstrip("0123456789")
    if frequency not in _PERIODS:
        return cells.ext.storage().cast(pl.String)
    unit, count, start = _PERIODS[frequency]
    starts = (cells.ext.storage().fill_null(-(2**63)).to_numpy() * count + start).view(f"M8[{unit}]")
    return pl.Series(cells.name, starts.astype(np.dtype("M8[us]")))
