"""A folder, or a zip file: a file for each series, or the parts of one table."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import polars as pl

from comove.base.errors import InputError
from comove.tables.files.parquet import ScanSheet
from comove.tables.files.sources import Source, opened
from comove.tables.files.text import TextSheet
from comove.tables.pieces import Piece, Pieces, tidied
from comove.tables.sheets.layout import listed, quoted
from comove.tables.sheets.roles import could_be_long, roles_of
from comove.tables.sheets.sheet import Sheet

_SUFFIXES = re.compile(r"\.(csv|tsv|txt|dat|parquet|pq|xlsx|xlsm|xlsb|xls|ods)(\.gz)?$|\.zip$", re.IGNORECASE)
_NOT_DATA = re.compile(r"~|_(?!\w*\.(csv|parquet))|(readme|licen[cs]e|metadata)(\b|_)", re.IGNORECASE)
_PART = re.compile(r"(part|chunk|data)[-_.]?\d|[0-9a-f]{8}-[0-9a-f]{4}|[0-9a-f]{32}|0{7}")


class FilePieces(Pieces):
    _like: TextSheet | None = None

    def of_file(self, path: Source) -> Iterator[Piece]:
        with opened(path, self.layout, self.notes, self.scratch) as found:
            yield from self.of_sheet(found) if isinstance(found, Sheet) else self._of_folder(found)

    def _of_folder(self, folder: Source) -> Iterator[Piece]:
        files = sorted(_files(folder), key=str)
        files = sorted(_files(folder, is_deep=True), key=str) if all(file.is_dir() for file in files) else files
        data = [file for file in files if _SUFFIXES.search(file.name) and not _NOT_DATA.match(file.name)]
        data = [file for file in data if not file.name.lower().endswith(".zip")] or data
        if not isinstance(folder, Path) and len(data := data or files) == 1:
            return self.of_file(data[0])
        if not data:
            raise InputError(f"the folder {folder} has no CSV, text, Parquet or Excel file")
        if others := sorted({file.name for file in files} - {file.name for file in data} - {"_SUCCESS"}):
            self.notes.say(f"left out {listed(others)}")
        keys = dict.fromkeys(re.findall(r"([^/=]+)=[^/]*/", str(data[0])[len(str(folder)) :]), pl.String)
        if isinstance(folder, Path) and all(
            file.suffix in (".parquet", ".pq") and (keys or _PART.match(file.name)) for file in data
        ):
            self.notes.count("one table from {count} part{s}", len(data))
            scan = pl.scan_parquet(
                [*map(str, data)], glob=False, hive_partitioning=bool(keys), hive_schema=keys or None
            )
            return self.of_sheet(ScanSheet(scan, self.layout, self.scratch))
        return self._of_each(data, len(str(folder).rstrip("/")) + 1)

    def _of_each(self, files: list[Source], inside: int) -> Iterator[Piece]:
        """A long file gives the series that it names, and so do all that follow it. Any other is one series."""
        names = [tidied(_SUFFIXES.sub("", file.name)) for file in files]
        if len(set(names)) < len(names):
            names = [tidied(_SUFFIXES.sub("", str(file)[inside:])) for file in files]
        if len(set(names)) < len(names):
            raise InputError(f"two files would both be the series {quoted(max(names, key=names.count))}; rename one")
        for file, name in zip(files, names, strict=True):
            try:
                pieces, self.source = self._of_member(file, name), file.name
            except InputError as error:
                raise InputError(f"in {file}: {error}") from error
            self.notes.count(
                f"{'ticks from' if self.roles.streams else 'a series from each of'} {{count}} file{{s}}", 1
            )
            yield from pieces

    def _of_member(self, file: Source, name: str) -> list[Piece]:
        """Working out a small file takes longer than reading it, so one that starts as the last did is read alike."""
        like, self._like = self._like, None
        with suppress(*[InputError] * bool(like)), opened(file, self.layout, self.notes, self.scratch, like) as sheet:
            if not isinstance(sheet, Sheet):
                return [piece for inner in _files(sheet) for piece in self._of_member(inner, name)]
            if not like or sheet.names is not like.names:
                is_part = self.layout.series_in == "columns" or self.roles.streams or _PART.match(name)
                last, self.roles = self.roles, roles_of(sheet, self.layout, self.notes, one_series=not is_part)
                if last.values and not last.streams and self.roles.streams:
                    raise could_be_long(sheet, [], list(self.roles.streams))
                self._clocks = self.clocks(sheet, self.roles)
            is_named = len(self.roles.values) > 1 or self.layout.series_in
            roles = self.roles if is_named else self.roles._replace(values=dict.fromkeys(self.roles.values, name))
            pieces = list(self.of_columns(sheet, roles, self._clocks, as_ticks=True))
            # Numbers could be in another unit in the next file, and nothing would show it.
            self._like = sheet if isinstance(sheet, TextSheet) and self.clock and self.clock.days else None
            return pieces
        return self._of_member(file, name)


def _files(folder: Source, is_deep: bool = False) -> Iterator[Source]:
    """With those in folders named `key=value`, and in any folder of a zip file."""
    for entry in folder.iterdir():
        if not entry.name.startswith((".", "__MACOSX")):
            is_open = entry.is_dir() and (is_deep or "=" in entry.name or not isinstance(entry, Path))
            if is_open and isinstance(entry, Path) and any(map(entry.samefile, entry.parents)):
                continue  # A link back up.
            yield from _files(entry, is_deep) if is_open else [entry]
