"""Files that appear only when they are whole."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from comove.base.errors import InputError

_partials: set[Path] = set()
_changing = threading.Lock()


def abandon() -> None:
    """Remove every unfinished file, and let no other start or finish. For a process that is about to end."""
    _changing.acquire()
    for partial in _partials:
        partial.unlink(missing_ok=True)


@contextmanager
def whole_file(path: str | Path) -> Iterator[IO[bytes]]:
    """A file that takes `path`'s place only if the block ends well."""
    target = Path(path)
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {target.parent}")
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with _changing:
            _partials.add(partial)
            sink = partial.open("w+b")
        with sink:
            yield sink
            sink.flush()
            os.fsync(sink.fileno())  # Or a power cut could keep the new name and lose the contents.
        with _changing:
            partial.replace(target)
    finally:
        with _changing:
            _partials.remove(partial)
            partial.unlink(missing_ok=True)
