"""A folder, or a zip file: a file for each series, or the parts of one table."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from comove.base.errors import InputError
from comove.tables.files.parquet import ScanSheet
from comove.tables.files.sources import Source, opened
from comove.tables.rows import as_dates
from comove.tables.sheets.notes import listed, quoted
from comove.tables.sheets.pieces import Piece, Pieces, tidied
from comove.tables.sheets.roles import Roles, could_be_long, roles_of
from comove.tables.sheets.sheet import Sheet
from comove.tables.sheets.times import TimeParser

_SUFFIXES = re.compile(r"\.(csv|tsv|txt|dat|json|parquet|pq|xlsx|xlsm|xlsb|xls|ods)(\.gz)?$|\.zip$", re.IGNORECASE)
_NOT_DATA = re.compile(r"~|_(?!\w*\.(csv|parquet))|(readme|licen[cs]e|metadata)(\b|_)", re.IGNORECASE)
_PART = re.compile(r"(part|chunk|data)[-_.]?\d|[0-9a-f]{8}-[0-9a-f]{4}|[0-9a-f]{32}|0{7}")


class FilePieces(Pieces):
    _last: tuple[Sheet, Roles, list[TimeParser]] | None = None

    def of_file(self, path: Source) -> Iterator[Piece]:
        with opened(path, self.layout, self.notes, self.scratch) as found:
            yield from self.of_sheet(found) if isinstance(found, Sheet) else self._of_folder(found)

    def _of_folder(self, folder: Source) -> Iterator[Piece]:
        files = sorted(_files(folder), key=str)
        data = [file for file in files if _SUFFIXES.search(file.name) and not _NOT_DATA.match(file.name)]
        if not isinstance(folder, Path) and len(data := data or files) == 1:
            return self.of_file(data[0])
        if not data:
            raise InputError(f"the folder {folder} has no CSV, text, Parquet or Excel file")
        if others := sorted({file.name for file in files} - {file.name for file in data} - {"_SUCCESS"}):
            self.notes.say(f"left out {listed(others)}")
        are_parts = all(_PART.match(file.name) or "=" in str(file)[len(str(folder)) :] for file in data)
        if are_parts and isinstance(folder, Path) and all(file.name.endswith((".parquet", ".pq")) for file in data):
            self.notes.count("one table from {count} part{s}", len(data))
            keys = dict.fromkeys(re.findall(r"([^/=]+)=[^/]*/", str(data[0])[len(str(folder)) :]), pl.String)
            scan = pl.scan_parquet(
                list(map(str, data)), glob=False, hive_partitioning=bool(keys), hive_schema=keys or None
            )
            return self.of_sheet(ScanSheet(scan, self.layout, self.scratch))
        return self._of_each(data)

    def _of_each(self, files: list[Source]) -> Iterator[Piece]:
        """A long file gives the series that it names, and so do all that follow it. Any other is one series."""
        names = [tidied(_SUFFIXES.sub("", file.name)) for file in files]
        if len(set(names)) < len(names):
            raise InputError(f"two files would both be the series {quoted(max(names, key=names.count))}; rename one")
        for file, name in zip(files, names, strict=True):
            try:
                was_one_series = self.roles.values and not self.roles.streams
                pieces = self._of_member(file, name)
                if was_one_series and self.roles.streams:
                    raise could_be_long(self._stream)
            except InputError as error:
                raise InputError(f"in {file}: {error}") from error
            self.notes.count(
                "ticks from {count} file{s}" if self.roles.streams else "a series from each of {count} file{s}", 1
            )
            self.source = file.name
            zone = (self.layout.zone or self.clock.zone) if self.clock and self.clock.is_absolute else None
            dates = [as_dates(piece.times, zone) for piece in pieces]
            for piece, times in zip(pieces, dates, strict=True):
                yield piece._replace(times=times) if all(each.dtype == "M8[D]" for each in dates) else piece

    def _of_member(self, file: Source, name: str) -> list[Piece]:
        """Working out a small file takes longer than reading it, so one that starts as the last did is read alike."""
        for last in dict.fromkeys([self._last and self._last[0], None]):
            with (
                suppress(*[InputError] * bool(last)),
                opened(file, self.layout, self.notes, self.scratch, last) as sheet,
            ):
                if not isinstance(sheet, Sheet):
                    [inner, *_] = _files(sheet)
                    return self._of_member(inner, name)
                if last and self._last and sheet.has_header and (sheet.names, sheet.texts) == (last.names, last.texts):
                    _, roles, clocks = self._last
                else:
                    is_part = self.layout.series_in == "columns" or self.roles.streams or _PART.match(name)
                    roles = self.roles = roles_of(sheet, self.layout, self.notes, one_series=not is_part)
                    clocks, self._stream = self.clocks(sheet, roles), ",".join(sheet.names[at] for at in roles.streams)
                    # Numbers could be in another unit in the next file, and nothing would show it.
                    self._last = (sheet, roles, clocks) if clocks and clocks[0].is_spelled else None
                if not roles.streams and len(roles.values) == 1 and self.layout.series_in is None:
                    roles = replace(roles, values=dict.fromkeys(roles.values, name))
                return list(self.of_columns(sheet, roles, clocks, as_ticks=True))
        raise AssertionError


def _files(folder: Source) -> Iterator[Source]:
    """With those in folders named `key=value`, and in any folder of a zip file."""
    for entry in folder.iterdir():
        if not entry.name.startswith((".", "__MACOSX")):
            yield from (
                _files(entry) if entry.is_dir() and ("=" in entry.name or not isinstance(entry, Path)) else [entry]
            )
