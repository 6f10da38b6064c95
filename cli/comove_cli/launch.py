"""The start and the end of the `comove` process, which on a small file take longer than the work."""

import atexit
import gc
import os
import sys

from comove_cli.main import main
from comove_cli.targets import select_target


def launch() -> None:
    gc.disable()  # Imports make many objects and little garbage. `main` collects again once the command is loaded.
    # No kernel uses SciPy, but numba loads it wherever it is installed. None makes an import fail.
    sys.modules["scipy"] = None  # type: ignore[assignment]
    # The system frees memory sooner than the interpreter's last collections would.
    atexit.register(gc.freeze)
    if os.path.isdir(os.environ.get("COMOVE_KERNELS", "")):
        select_target()
    main()
