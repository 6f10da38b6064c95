"""Results, written batch by batch to standard output or to a file that appears only when it is whole."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import polars as pl

from comove.arrays import Array
from comove.atomic import whole_file
from comove.errors import InputError
from comove.table import Table

_FORMATS = {".csv": "csv", ".parquet": "parquet", ".jsonl": "jsonl"}
_BATCH_ROWS = 50_000
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f]"


class Output:
    """Take labels from `names` and `times`, which suit them to the format, and `gather` them by position."""

    def __init__(self, sink: IO[bytes], form: str) -> None:
        self._sink = sink
        self._form = form
        self._waiting: list[pl.DataFrame] = []
        self._waiting_rows = 0
        self._started = False

    def names(self, table: Table) -> pl.Series:
        return self.labels(table.names)

    def labels(self, labels: Array) -> pl.Series:
        names = pl.Series([str(name) for name in labels], dtype=pl.String)
        if self._form == "csv":
            # A spreadsheet would run these as formulas.
            return names.str.replace(r"^([=+\-@\t\r])", "'$1")
        return names.str.replace_all(_UNPRINTABLE, "?") if self._form == "terminal" else names

    def times(self, table: Table) -> pl.Series:
        times = pl.Series(table.times)
        if table.zone:
            times = times.dt.replace_time_zone("UTC").dt.convert_time_zone(table.zone)
        if self._form == "parquet" or times.dtype != pl.Datetime:
            return times
        return times.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if table.zone else ""))

    def write(self, columns: Mapping[str, Any]) -> None:
        """Add rows. Call it at least once, even with none, so that the header is known."""
        frame = pl.DataFrame(dict(columns))
        self._waiting.append(frame)
        self._waiting_rows += len(frame) + 100
        if self._waiting_rows >= _BATCH_ROWS and self._form != "parquet":
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        frame = pl.concat(self._waiting)
        self._waiting, self._waiting_rows = [], 0
        if self._form == "parquet":
            frame.write_parquet(self._sink)
        elif self._form == "terminal":
            self._sink.write(_aligned(frame, header=not self._started).encode())
        else:
            for part in frame.iter_slices(_BATCH_ROWS * 4) if len(frame) else [frame]:
                text = (
                    part.write_ndjson() if self._form == "jsonl" else part.write_csv(include_header=not self._started)
                )
                self._sink.write(text.encode())
                self._started = True
        self._started = True
        self._sink.flush()


def _aligned(frame: pl.DataFrame, header: bool) -> str:
    cells = frame.with_columns(pl.selectors.float().round(6)).cast(pl.String).fill_null("")
    rows = [tuple(frame.columns)] * header + cells.rows()
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


@contextmanager
def open_output(path: str | None, *sources: str) -> Iterator[Output]:
    """`sources` are the files being read, which the output must not replace."""
    if path is None:
        output = Output(sys.stdout.buffer, "terminal" if sys.stdout.isatty() else "csv")
        yield output
        output.flush()
        return
    if Path(path).suffix.lower() not in _FORMATS:
        raise InputError(f"--output must end in {', '.join(_FORMATS)}, not {path!r}")
    if any(Path(path).resolve() == Path(source).resolve() for source in sources):
        raise InputError(f"--output would replace the input, {path}")
    with whole_file(path) as sink:
        output = Output(sink, _FORMATS[Path(path).suffix.lower()])
        yield output
        output.flush()
