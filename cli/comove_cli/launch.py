"""The start and the end of the `comove` process, which on a small file take longer than the work."""

import atexit
import gc
import os
import sys

from comove_cli.main import main
from comove_cli.targets import select_target


def _leave(statuses: list[object]) -> None:
    """After a success, the system frees memory sooner than the interpreter would."""
    gc.freeze()
    if statuses == [0] and sys.stdout and sys.stderr:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)


def launch() -> None:
    gc.disable()  # Imports make many objects and little garbage. `main` collects again once the command is loaded.
    # No kernel uses SciPy, but numba loads it wherever it is installed. None makes an import fail.
    sys.modules["scipy"] = None  # type: ignore[assignment]
    atexit.register(_leave, statuses := list[object]())  # The first to be registered is the last to run.
    if os.path.isdir(os.environ.get("COMOVE_KERNELS", "")):
        select_target()
    try:
        main()
    except SystemExit as end:
        statuses.append(end.code)
        raise
