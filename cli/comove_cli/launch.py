"""The start and the end of the `comove` process, which on a small file take longer than the work."""

import atexit
import gc
import sys
import time

from comove_cli.main import main

_START_SECONDS = 2
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def _collect_seldom_at_first() -> None:
    """Imports make many objects and little garbage."""
    usual, until = gc.get_threshold(), time.monotonic() + _START_SECONDS

    def resume(*_: object) -> None:
        if time.monotonic() > until:
            # A service has chosen its own by now.
            if gc.get_threshold()[0] == _OBJECTS_BETWEEN_COLLECTIONS:
                gc.set_threshold(*usual)
            gc.callbacks.remove(resume)

    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.callbacks.append(resume)


def launch() -> None:
    _collect_seldom_at_first()
    # No kernel uses SciPy, but numba loads it wherever it is installed. None makes an import fail.
    sys.modules["scipy"] = None  # type: ignore[assignment]
    # The system frees memory sooner than the interpreter's last collections would.
    atexit.register(gc.freeze)

    main()
