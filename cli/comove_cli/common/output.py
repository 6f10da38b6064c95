"""Results, written batch by batch to standard output or to a file that appears only when it is whole."""

import io
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from comove.base.arrays import Array, Ints
from comove.base.atomic import whole_file
from comove.base.errors import InputError
from comove.tables.table import Table

_FORMATS = {".csv": "csv", ".parquet": "parquet", ".jsonl": "jsonl"}
_BATCH_ROWS = 1 << 16
_ROWS_FOR_A_WRITE = 64
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f]"
_FORMULA, _NUMBER = r"^(\s*[=+\-@]|[\t\r])", r"^-\d+(\.\d+)?$"


class Output:
    """Columns of a result. Those given to `label` are written as positions, and become names and times."""

    def __init__(self, sink: IO[bytes], form: str) -> None:
        self._sink, self._form = sink, form
        self._labels: dict[str, Callable[[Ints], pl.Series]] = {}
        self._waiting: list[Mapping[str, Any]] = []
        self._waiting_rows = 0
        self._started = False

    def names(self, table: Table) -> pl.Series:
        return self.labels(table.names)

    def labels(self, labels: Array) -> pl.Series:
        return pl.Series([str(name) for name in labels], dtype=pl.String)

    def times(self, table: Table, steps: Ints) -> pl.Series:
        distinct, places = np.unique(steps, return_inverse=True)
        times = pl.Series(table.times[distinct])
        if table.zone:
            times = times.dt.replace_time_zone("UTC").dt.convert_time_zone(table.zone)
        if self._form != "parquet" and times.dtype == pl.Datetime:
            times = times.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if table.zone else ""))
        return times.gather(places)

    def label(self, table: Table, times: Sequence[str], names: Sequence[str] = ()) -> None:
        self._labels = dict.fromkeys(times, lambda steps: self.times(table, steps))
        self._labels |= dict.fromkeys(names, self._as_text(self.names(table)).gather)

    def write(self, columns: Mapping[str, Any]) -> None:
        """Add rows. Call it at least once, even with none, so that the header is known. NaN is written as empty."""
        self._waiting.append(columns)
        self._waiting_rows += len(next(iter(columns.values()))) + _ROWS_FOR_A_WRITE
        if self._waiting_rows >= _BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        columns = {name: _joined([part[name] for part in self._waiting]) for name in self._waiting[0]}
        self._waiting, self._waiting_rows = [], 0
        for top in range(0, max(len(next(iter(columns.values()))), not self._started), 2 * _BATCH_ROWS):
            rows = slice(top, top + 2 * _BATCH_ROWS)
            frame = pl.DataFrame([self._finished(name, column[rows]) for name, column in columns.items()])
            frame.columns = self._as_text(pl.Series(list(columns))).to_list()
            self._emit(frame)
            self._started = True
        self._sink.flush()

    def close(self) -> None:
        self.flush()

    def _finished(self, name: str, cells: Any) -> pl.Series:
        if name in self._labels:
            return self._labels[name](cells).alias(name)
        column = pl.Series(name, cells)
        return column.fill_nan(None) if column.dtype.is_float() else self._as_text(column)

    def _as_text(self, column: pl.Series) -> pl.Series:
        """So that neither a spreadsheet nor a terminal takes a user's text for a command."""
        if column.dtype != pl.String or self._form not in ("csv", "terminal"):
            return column
        if self._form == "terminal":
            return column.str.replace_all(_UNPRINTABLE, "?")
        return column.zip_with(column.str.contains(_NUMBER), column.str.replace(_FORMULA, "'$1"))

    def _emit(self, frame: pl.DataFrame) -> None:
        if self._form == "terminal":
            self._sink.write(_aligned(frame, header=not self._started).encode())
            return
        text = io.BytesIO()  # Polars would write past the sink's buffer, and hide a closed pipe's error number.
        if self._form == "jsonl":
            frame.write_ndjson(text)
        else:
            frame.write_csv(text, include_header=not self._started)
        self._sink.write(text.getbuffer())


class _ParquetOutput(Output):
    """Polars cannot add to a Parquet file, so batches wait in `spool`, and are streamed from there."""

    def __init__(self, sink: IO[bytes], spool: IO[bytes]) -> None:
        super().__init__(sink, "parquet")
        self._spool, self._schema = spool, pl.Schema()
        self._sizes: list[int] = []

    def _emit(self, frame: pl.DataFrame) -> None:
        self._schema = frame.schema
        self._sizes.append(self._spool.write(frame.write_ipc(None, compression="lz4").getbuffer()))

    def close(self) -> None:
        self.flush()
        self._spool.seek(0)
        batches = (pl.read_ipc(self._spool.read(size)) for size in self._sizes)
        register_io_source(lambda *_: batches, schema=self._schema).sink_parquet(self._sink, row_group_size=_BATCH_ROWS)


def _joined(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return pl.concat(parts) if isinstance(parts[0], pl.Series) else np.concatenate(parts)


def _aligned(frame: pl.DataFrame, header: bool) -> str:
    cells = frame.with_columns(pl.selectors.float().round(6)).cast(pl.String).fill_null("")
    rows = [tuple(frame.columns)] * header + cells.rows()
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


@contextmanager
def open_output(path: str | None, *sources: str) -> Iterator[Output]:
    """`sources` are the files being read, which the output must not replace."""
    with ExitStack() as stack:
        if path is None:
            output = Output(sys.stdout.buffer, "terminal" if sys.stdout.isatty() else "csv")
        else:
            if not (form := _FORMATS.get(Path(path).suffix.lower())):
                raise InputError(f"--output must end in {', '.join(_FORMATS)}, not {path!r}")
            target = Path(path).resolve()
            if any(target == Path(source).resolve() for source in sources):
                raise InputError(f"--output would replace the input, {path}")
            if any(target.parent == Path(source).resolve() for source in sources):
                raise InputError(f"--output would be one more series in the folder being read, {target.parent}")
            output = Output(sink := stack.enter_context(whole_file(path)), form)
            if form == "parquet":
                output = _ParquetOutput(sink, stack.enter_context(TemporaryFile(dir=target.parent)))
        yield output
        output.close()
