"""Where the time of an evaluation goes, on one thread."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import comove
from comove.base.arrays import Floats
from comove.pairs.filters.projection import Projection
from comove.pairs.filters.statstream.sketches import StructuredSketcher
from comove.pairs.verifier import Verifier
from comove.windows.window import Window

PHASES = ("window", "reduce", "search", "verify")
# Whatever is in none of these is the search.
_TIMED = {
    "window": [(Window, "push"), (Window, "evaluate")],
    "reduce": [(Projection, "update"), (StructuredSketcher, "sketches")],
    "verify": [(Verifier, "verify"), (Verifier, "reaching")],
}
# The first evaluation fills every sum, and the second is the first to update them.
_WARM_UP = 2


class Run(NamedTuple):
    """Means over the evaluations after the warm-up. `phases` are in seconds."""

    phases: dict[str, float]
    candidates: float
    pairs: float


def market(steps: int, series: int) -> Floats:
    """Returns made of a market factor, one of 50 sectors, and noise of each series' own."""
    random = np.random.default_rng(0)
    sectors = random.standard_normal((steps, 50))[:, random.integers(50, size=series)]
    own = random.uniform(0.3, 2, series) * random.standard_normal((steps, series))
    return 0.5 * random.standard_normal((steps, 1)) + sectors + own


@contextmanager
def _stopwatch() -> Iterator[dict[str, float]]:
    spent = dict.fromkeys(PHASES, 0.0)

    def timed(phase: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            start = time.perf_counter()
            result = method(*arguments, **options)
            spent[phase] += time.perf_counter() - start
            return result

        return call

    with ExitStack() as patches:
        for phase, methods in _TIMED.items():
            for owner, name in methods:
                patches.enter_context(patch.object(owner, name, timed(phase, getattr(owner, name))))
        start = time.perf_counter()
        yield spent
        spent["search"] = time.perf_counter() - start - sum(spent.values())


def run(values: Floats, **options: Any) -> Run:
    comove.set_threads(1)
    monitor = comove.PairMonitor(values.shape[1], **options)
    warm = monitor.settings.first_evaluation + 1 + (_WARM_UP - 1) * monitor.settings.every
    monitor.update(values[:warm])
    rest, candidates = np.ascontiguousarray(values[warm:]), monitor.summary.candidates
    with _stopwatch() as spent:
        counts = [len(pairs) for pairs in monitor.stream(rest)]
    phases = {phase: seconds / len(counts) for phase, seconds in spent.items()}
    return Run(phases, (monitor.summary.candidates - candidates) / len(counts), float(np.mean(counts)))
