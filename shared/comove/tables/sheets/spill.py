"""Arrays that are written once, from start to end, and need not fit in memory."""

import math
import shutil
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from comove.base.arrays import Array, Floats
from comove.base.errors import InputError, require_memory

HELD_BYTES = 1 << 24
PIECE_VALUES = 1 << 19


def require_room(what: str, size: int, scratch: Path | None) -> None:
    """In the folder `scratch`, or without one in memory. Either is needed twice over, to put pieces together."""
    if scratch is None:
        require_memory(what, 2 * size)
    elif size > HELD_BYTES and 2 * size > (free := shutil.disk_usage(scratch).free):
        raise InputError(f"{what} would need {2 * size / 1e9:,.1f} GB in {scratch}, which has {free / 1e9:,.1f} GB")


class SpillFile:
    """Rows of one type and width. With `scratch`, a long spill moves to a file there.

    The file has no name, so it is gone however the process ends.
    """

    def __init__(self, scratch: Path | None) -> None:
        self._scratch = scratch
        self._file: IO[bytes] | None = None
        self._rows = self._bytes = 0
        self._held: Array = np.empty(0)  # With room for more; or with no rows, once they are in the file.

    def __len__(self) -> int:
        return self._rows

    @property
    def width(self) -> int:
        return math.prod(self._held.shape[1:])

    def append(self, rows: Array) -> None:
        start, stop, self._bytes = self._rows, self._rows + len(rows), self._bytes + rows.nbytes
        if self._scratch is None:
            require_room("the file's values so far", self._bytes, None)
        if self._scratch and self._bytes > HELD_BYTES:
            self._write(self._held[:start], rows)
        elif not start:
            self._held = rows
        elif len(rows):
            if stop > len(self._held):  # Room that is never filled takes no memory.
                room = np.empty((stop * (16 if self._bytes < HELD_BYTES else 2), *rows.shape[1:]), rows.dtype)
                room[:start], self._held = self._held[:start], room
            self._held[start:stop] = rows
        self._rows = stop

    def _write(self, *parts: Array) -> None:
        if self._file is None:
            self._file = TemporaryFile(dir=self._scratch)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        try:
            self._file.writelines(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data for part in parts)
            self._file.flush()
        except OSError as error:
            raise InputError(f"cannot keep the file's values in {self._scratch}: {error.strerror}") from error
        self._held = parts[-1][:0].copy()

    def whole(self) -> Array:
        """All the rows, mapped if they are in a file."""
        if self._file:
            return np.memmap(self._file, self._held.dtype, "r", shape=(self._rows, *self._held.shape[1:]))
        return self._held[: self._rows]

    def read(self, start: int, stop: int) -> Array:
        if self._file is None:
            return self.whole()[start:stop]
        rows = np.empty((min(stop, self._rows) - start, *self._held.shape[1:]), self._held.dtype)
        self._file.seek(start * (self._bytes // self._rows))
        self._file.readinto(rows.reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
        return rows

    def pieces(self, height: int | None = None) -> Iterator[Array]:
        height = height or piece_height(self.width)
        return (self.read(start, start + height) for start in range(0, self._rows, height))


def piece_height(width: int) -> int:
    return max(1, PIECE_VALUES // max(1, width))


def side_by_side(tiles: Iterable[Floats], scratch: Path | None, values: int = 0) -> Iterator[Floats]:
    """Tiles that have some of the columns each, as pieces of about `values` that have some of the rows each."""
    spill, places, rows = SpillFile(scratch), [], 0
    for tile in tiles:
        rows = len(tile)
        places.append((len(spill), tile.shape[1]))
        spill.append(tile.reshape(-1))
    height = max(1, (values or PIECE_VALUES) // max(1, sum(width for _, width in places)))
    for top in range(0, rows, height):
        bottom = min(rows, top + height)
        yield np.hstack(
            [spill.read(at + top * width, at + bottom * width).reshape(bottom - top, width) for at, width in places]
        )
