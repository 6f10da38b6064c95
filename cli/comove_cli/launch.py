"""The start and the end of the `comove` process, which on a small file take longer than the work."""

import atexit
import gc
import sys

# More objects than all of the imports make.
_IMPORTED_OBJECTS = 500_000


def _delay_first_collection() -> None:
    """Imports leave no garbage, so collecting during them only costs time."""
    usual = gc.get_threshold()

    def resume(*_: object) -> None:
        gc.set_threshold(*usual)
        gc.callbacks.remove(resume)

    gc.set_threshold(_IMPORTED_OBJECTS)
    gc.callbacks.append(resume)


def launch() -> None:
    _delay_first_collection()
    # No kernel uses these, but numba loads them wherever they are installed. None makes an import fail.
    sys.modules.update(dict.fromkeys(("scipy", "cffi")))  # type: ignore[arg-type]
    # The system frees memory sooner than the interpreter's last collections would.
    atexit.register(gc.freeze)

    from comove_cli.main import main

    main()


if __name__ == "__main__":
    launch()
