"""What every benchmark needs: a clock, files made once, tables, and a command line that picks its parts."""

import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any


def timed(function: Callable[[], Any], runs: int = 1) -> tuple[float, Any]:
    """The best time, and the last result."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_bytes(function: Callable[[], Any]) -> tuple[int, Any]:
    """The most that NumPy and numba hold at once, beyond what they held before; and the result."""
    tracemalloc.start()
    result = function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, result


def cached(name: str, make: Callable[[Path], Any]) -> Path:
    """A file under the system's temporary folder, made on first use. Delete the folder to start afresh."""
    path = Path(tempfile.gettempdir()) / "comove-benchmarks" / name
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        partial = path.with_name(f"partial-{name}")
        seconds, _ = timed(lambda: make(partial))
        partial.replace(path)
        print(f"Made {name} in {seconds:.1f} s: {path.stat().st_size / 1e6:,.0f} MB", file=sys.stderr)
    return path


def row(*entries: object) -> None:
    print("| " + " | ".join(map(str, entries)) + " |", flush=True)


def heading(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def run_parts(*parts: Callable[..., None]) -> None:
    """Run the parts that the command line names, or else all. `part:text` passes that part the text."""
    known = {part.__name__: part for part in parts}
    chosen = [word.split(":", 1) for word in sys.argv[1:] or known]
    if any(name not in known for name, *_ in chosen):
        sys.exit(f"The parts are {', '.join(known)}.")
    for name, *argument in chosen:
        known[name](*argument)
