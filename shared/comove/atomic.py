"""Files that appear only when they are whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from comove.errors import InputError


@contextmanager
def whole_file(path: str | Path) -> Iterator[IO[bytes]]:
    """A file that takes `path`'s place only if the block ends well."""
    target = Path(path)
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {target.parent}")
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with partial.open("w+b") as sink:
            yield sink
            sink.flush()
            os.fsync(sink.fileno())  # Or a power cut could keep the new name and lose the contents.
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
