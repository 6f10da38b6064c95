"""The index file: a header, the standardised series as float32 rows, and the other arrays as an `.npz` archive.

It holds numbers and text only. The rows are mapped, not read; the archive's checksums cover the rest.
"""

import mmap
import struct
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from comove.base.arrays import Array, Floats, Singles
from comove.base.errors import InputError
from comove.search.calibration import Calibration
from comove.search.quantiser import CODEWORDS, Codebooks
from comove.search.question import FEWEST_STEPS, Calendar
from comove.search.subspace import Subspace
from comove.windows.gaps import as_elapsed
from comove.windows.transforms import TRANSFORMS

VERSION = 2
_MAGIC = b"\x89comove index\r\n\x1a"
# Magic, version and the file's size, padded so that rows start on a cache line.
_HEADER = struct.Struct("<16sQQ32x")


class Quantised(NamedTuple):
    subspace: Subspace
    codebooks: Codebooks
    calibration: Calibration
    cells: Array
    codes: Array


@dataclass(frozen=True)
class Contents:
    """A series' transformed values are `mean + row / scale`. A small index is not quantised."""

    calendar: Calendar
    max_gap: int
    names: Array
    mean: Floats
    scale: Floats
    rows: Singles
    quantised: Quantised | None


def is_index(path: str | Path) -> bool:
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def begin(sink: IO[bytes]) -> None:
    """Leave room for the header. Rows are written next."""
    sink.write(bytes(_HEADER.size))


def map_rows(file: IO[bytes], series: int, length: int) -> Singles:
    file.flush()
    mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return np.frombuffer(mapped, "<f4", series * length, _HEADER.size).reshape(series, length)


def finish(sink: IO[bytes], contents: Contents) -> None:
    calendar = contents.calendar
    arrays: dict[str, Any] = {
        "times": calendar.times.astype(str) if calendar.times.dtype == object else calendar.times,
        "zone": calendar.zone or "",
        "transform": calendar.transform,
        "elapsed": as_elapsed(len(calendar.times), calendar.elapsed),
        "max_gap": contents.max_gap,
        "names": contents.names,
        "mean": contents.mean,
        "scale": contents.scale,
    }
    if contents.quantised:
        subspace, codebooks, calibration, cells, codes = contents.quantised
        arrays |= subspace._asdict() | codebooks._asdict() | calibration._asdict() | {"cells": cells, "codes": codes}
    np.savez(sink, allow_pickle=False, **arrays)
    size = sink.tell()
    sink.seek(0)
    sink.write(_HEADER.pack(_MAGIC, VERSION, size))


def load(path: str | Path) -> Contents:
    try:
        with open(path, "rb") as file:
            _check_header(file, path)
            try:
                with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                    return _contents(file, dict(archive))
            except (zipfile.BadZipFile, ValueError, KeyError, TypeError, EOFError, RuntimeError, OSError) as error:
                raise InputError(f"{path} is damaged ({error}); build the index again") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _check_header(file: IO[bytes], path: str | Path) -> None:
    header = file.read(_HEADER.size)
    if not header.startswith(_MAGIC):
        raise InputError(f"{path} is not a comove index")
    _, version, size = _HEADER.unpack(header.ljust(_HEADER.size, b"\xff"))
    actual = file.seek(0, 2)
    if len(header) == _HEADER.size and not 1 <= version <= VERSION:
        raise InputError(f"{path} has index format {version}, and this comove reads up to {VERSION}; build it again")
    if actual != size:
        fault = "cut short" if actual < size else "damaged: it has grown"
        raise InputError(f"{path} is {fault}, at {actual:,} bytes; copy it or build it again")


def _contents(file: IO[bytes], arrays: dict[str, Array]) -> Contents:
    times, names = _checked(arrays, "times", None, (-1,)), _checked(arrays, "names", None, (-1,))
    transform = TRANSFORMS[TRANSFORMS.index(str(arrays["transform"]))]
    if "opens" in arrays:  # Format 1 knew of closes, but not of gaps.
        arrays["elapsed"] = as_elapsed(len(times), opens=_checked(arrays, "opens", np.bool_, times.shape))
    zone, elapsed = str(arrays["zone"]) or None, as_elapsed(len(times), arrays["elapsed"])
    calendar = Calendar(times.astype(object) if times.dtype.kind == "U" else times, zone, transform, elapsed)
    if not len(names) or calendar.length < FEWEST_STEPS:
        raise ValueError("it is empty")
    return Contents(
        calendar,
        int(arrays["max_gap"]),
        names,
        _checked(arrays, "mean", np.float64, names.shape),
        _checked(arrays, "scale", np.float64, names.shape),
        map_rows(file, len(names), calendar.length),
        _quantised(arrays, len(names), calendar.length) if "codes" in arrays else None,
    )


def _quantised(arrays: dict[str, Array], series: int, length: int) -> Quantised:
    """FAISS is given these by pointer, so every size and range is checked here."""
    centres = _checked(arrays, "centres", np.float32, (-1, -1))
    count, width = centres.shape
    cells = _checked(arrays, "cells", np.int32, (series,))
    calibration = Calibration(*(_checked(arrays, name, np.int64, (-1,)) for name in Calibration._fields))
    if not width or width % 4 or not 0 <= cells.min() <= cells.max() < count:
        raise ValueError("its cells do not fit its centres")
    if not all(1 <= needed.min() <= needed.max() <= series for needed in calibration):
        raise ValueError("its calibration is out of range")
    return Quantised(
        Subspace(
            _checked(arrays, "basis", np.float32, (length, width)), _checked(arrays, "variance", np.float32, (width,))
        ),
        Codebooks(centres, _checked(arrays, "codewords", np.float32, (width // 2, CODEWORDS, 2))),
        calibration,
        cells,
        _checked(arrays, "codes", np.uint8, (series, width // 4)),
    )


def _checked(arrays: dict[str, Array], name: str, kind: type | None, shape: tuple[int, ...]) -> Array:
    """A size of -1 may be any."""
    array = np.asarray(arrays[name], order="C")
    fits = array.ndim == len(shape) and all(
        size in (-1, actual) for size, actual in zip(shape, array.shape, strict=True)
    )
    if not fits or (kind and array.dtype != kind) or (array.dtype.kind == "f" and not np.isfinite(array).all()):
        raise ValueError(f"its {name} are not as expected")
    return array
