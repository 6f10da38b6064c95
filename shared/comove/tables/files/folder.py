"""A folder with a file for each series."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from comove.base.errors import InputError
from comove.tables.files.notes import listed, quoted
from comove.tables.files.pieces import Piece, Pieces, tidied
from comove.tables.files.roles import Roles, roles_of
from comove.tables.files.sheet import Sheet
from comove.tables.files.sources import open_sheet

_SUFFIXES = re.compile(r"\.(csv|tsv|txt|dat|parquet|pq|xlsx|xlsm|xlsb|xls|ods)(\.gz)?$", re.IGNORECASE)
_NOT_DATA = re.compile(r"[.~]|(readme|licen[cs]e)\b", re.IGNORECASE)


class FolderPieces(Pieces):
    _last: tuple[Sheet, Roles] | None = None

    def of_folder(self, folder: Path) -> Iterator[Piece]:
        files = [file for file in sorted(folder.iterdir()) if not file.name.startswith(".")]
        series = [file for file in files if _SUFFIXES.search(file.name) and not _NOT_DATA.match(file.name)]
        if not series:
            raise InputError(f"the folder {folder} has no CSV, text, Parquet or Excel file")
        if self._layout.stream:
            raise InputError("in a folder, each file is one series and has its name; leave out --stream")
        self._notes.count("a series from each of {count} file{s}", len(series))
        if others := sorted({file.name for file in files} - {file.name for file in series}):
            self._notes.say(f"left out {listed(others)}")
        kinds: dict[object, str] = {}
        for number, file in enumerate(series):
            if self._numbers.setdefault(name := tidied(_SUFFIXES.sub("", file.name)), number) != number:
                raise InputError(f"two files in {folder} would both be the series {quoted(name)}; rename one")
            try:
                pieces = self._one_series(str(file))
            except InputError as error:
                raise InputError(f"in {file}: {error}") from error
            for times, values, _ in (piece for piece in pieces if len(piece.times)):
                kinds.setdefault((times.dtype, self.clock and self.clock.is_absolute), file.name)
                if len(kinds) > 1:
                    raise InputError(
                        f"{listed(list(kinds.values()))} have different kinds of time, and cannot be matched"
                    )
                kept = ~np.isnan(values[:, 0])
                yield Piece(times[kept], values[:, 0][kept], np.full(kept.sum(), number, np.int32))

    def _one_series(self, path: str) -> list[Piece]:
        """Working out a small file takes longer than reading it, so one that starts as the last did is read alike."""
        if self._last:
            like, roles = self._last
            with suppress(InputError), open_sheet(path, self._layout, self._notes, self._scratch, like) as sheet:
                if sheet.has_header and (sheet.names, sheet.texts) == (like.names, like.texts):
                    return list(self._by_column(sheet, roles))
        with open_sheet(path, self._layout, self._notes, self._scratch) as sheet:
            roles = roles_of(sheet, self._layout, self._notes, one_series=True)
            self._set_clock(sheet, roles)
            # Numbers could be in another unit in the next file, and nothing would show it.
            self._last = (sheet, roles) if self.clock and self.clock.is_spelled else None
            return list(self._by_column(sheet, roles))
