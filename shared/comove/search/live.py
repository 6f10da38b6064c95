"""A search of a running monitor's window."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from comove.arrays import Floats, Ints, Words
from comove.errors import InputError, require_threshold
from comove.kernels import search as kernels
from comove.kernels.moments import SCALE
from comove.kernels.sign_grid import BITS
from comove.pairs.sketch import Sketcher, random_basis
from comove.pairs.window import Window
from comove.prepare import as_numbers, steps_used
from comove.search.compact import CompactScan
from comove.search.find import in_ring_order, in_time_order
from comove.search.question import Calendar, Order, Period, Question, require_one_query, variants
from comove.search.scan import Similar, best_places, merits, over_shifts, ranked
from comove.threads import run_ranges

# A smaller window is scanned in about the time that the signatures take.
FEWEST_SKETCHED_VALUES = 1 << 21
_DEVIATIONS = 4


def _least_angles() -> Floats:
    """For each count of differing bits, the least angle that gives as many more than once in 10,000 times."""
    shares = np.linspace(0, 1, 4096)
    most_bits = BITS * shares + _DEVIATIONS * np.sqrt(BITS * shares * (1 - shares)) + 3
    return math.pi * shares[np.maximum(0, np.searchsorted(np.maximum.accumulate(most_bits), np.arange(BITS + 1)) - 1)]


_LEAST_ANGLES = _least_angles()


@lru_cache(maxsize=4)
def _compact_basis(length: int) -> CompactScan:
    """Read in float32, the random vectors would take half of a search's time."""
    return CompactScan(random_basis(length).astype(float))


class LiveSearch:
    """Keeps signatures of its own, whatever finds the pairs, and only while searches keep coming."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._wanted_until = -1
        self._sketcher: Sketcher | None = None
        self._signatures: Words = np.empty((0, 0), np.uint64)
        self._rows: Ints = np.empty(0, np.int64)
        self._drift: Floats = np.empty(0)
        self._drift_step = -1

    def follow(self) -> None:
        """Call it after each evaluation."""
        if self._window.next_step > self._wanted_until:
            self._sketcher = None
            return
        self._sketcher = self._sketcher or Sketcher(self._window.plain)
        self._signatures, self._rows = self._sketcher.signatures(), self._window.plain.active()

    def search(
        self,
        like: int | None = None,
        *,
        query: Any = None,
        top: int = 10,
        order: Order = "correlated",
        max_shift: int = 0,
        hold_out: Sequence[Period] = (),
        sure_above: float | None = 0.8,
    ) -> Similar:
        """The series that move most like series number `like`, or like `query`, over the latest window of steps.

        `query` has the raw values of those steps, and of one more before them if the monitor has a transform.
        Every r is exact. A series of the top whose r reaches `sure_above` is missed less than once in 10,000
        times; weaker ones are the best of a short list. None scans everything. The rest is as in `find_similar`.
        The monitor's `remove` does not apply.

        >>> from comove import PairMonitor
        >>> monitor = PairMonitor(series=3, window=4, threshold=0.9)
        >>> _ = monitor.update([[1, 8, 0], [2, 6, 5], [3, 4, 1], [4, 2, 2]])
        >>> monitor.search(like=0, top=1, order="opposed").series.tolist()
        [1]

        The signatures are those of Charikar, "Similarity estimation techniques from rounding algorithms" (2002).
        """
        require_one_query(like, query)
        question, window = Question(top, order, max_shift, hold_out), self._window
        units, kept = self._variants(like, query, question)
        if sure_above is not None:
            require_threshold(sure_above)
            plain = len(units) == 1 and kept[0] == units.shape[1] and order != "uncorrelated"
            if plain and self._has_signatures():
                return self._by_signature(units[0], like, question, sure_above)
        r, shifts = over_shifts(window.ring, units, kept, question)
        return ranked(np.arange(len(window)), r, shifts, question, kept[0], like)

    def _variants(self, like: int | None, query: Any, question: Question) -> tuple[Floats, Ints]:
        window, settings = self._window, self._window.settings
        steps = settings.window + steps_used(settings.transform)
        if not window.evaluations:
            raise InputError(f"a search needs a full window: {steps:,} steps, and {window.next_step:,} have come")
        calendar = Calendar(np.arange(window.next_step - steps, window.next_step), None, settings.transform)
        if like is None:
            values = as_numbers(query)
            if values.shape[:1] != (steps,):
                raise InputError(f"the query needs the values of the latest {steps:,} steps, not shape {values.shape}")
            values = calendar.query(values)
        elif isinstance(like, int | np.integer) and 0 <= like < len(window):
            values = in_time_order(window, window.ring[like : like + 1])
        else:
            raise InputError(f"like must be a series' number, from 0 to {len(window) - 1}, not {like!r}")
        units, kept = variants(values, question, calendar)
        return in_ring_order(window, units), kept

    @property
    def _steps_since_evaluation(self) -> int:
        settings = self._window.settings
        return (self._window.next_step - 1 - settings.first_evaluation) % settings.every

    def _has_signatures(self) -> bool:
        window = self._window
        if not window.settings.slides or window.ring.size < FEWEST_SKETCHED_VALUES:
            return False
        # Keeping them up for a window's length costs about as much as making them again.
        self._wanted_until = window.next_step + window.settings.window
        if not self._sketcher and not self._steps_since_evaluation:
            self.follow()
        return self._sketcher is not None

    def _turned(self) -> Floats | float:
        """The most that each series' direction has turned since its signature was made."""
        window, steps, rows = self._window, self._steps_since_evaluation, self._rows
        if not steps:
            return 0.0
        if self._drift_step != window.next_step:
            scale = window.plain.moments[:, SCALE]
            turns = run_ranges(
                lambda start, stop: kernels.turns(window.plain.change, steps, scale, rows[start:stop]),
                len(rows),
                work=len(rows) * (2 * steps + 20),
            )
            self._drift, self._drift_step = np.concatenate(turns), window.next_step
        return self._drift

    def _by_signature(self, unit: Floats, like: int | None, question: Question, sure_above: float) -> Similar:
        """Check series in order of how close they could be, until none is left that could matter."""
        order, top = question.order, question.top + (like is not None)
        bits = kernels.differing_bits(self._signatures, self._signature(unit, like))
        if order != "correlated":
            bits = BITS - bits if order == "opposed" else np.minimum(bits, BITS - bits)
        closest = _LEAST_ANGLES.take(bits) - self._turned()
        waiting = np.flatnonzero(closest <= math.acos(sure_above))
        if len(waiting) < 2 * top:
            likeliest = np.flatnonzero(bits <= np.searchsorted(np.bincount(bits).cumsum(), 2 * top))
            waiting = np.union1d(waiting, likeliest)
        waiting = waiting[np.argsort(closest[waiting])]
        rows, r, size = np.empty(0, np.int64), np.empty(0), 2 * top
        while len(waiting):
            batch, waiting, size = self._rows[waiting[:size]], waiting[size:], 4 * size
            rows, r = np.append(rows, batch), np.append(r, self._correlations(batch, unit))
            best = best_places(r, order, top)
            rows, r = rows[best], r[best]
            needed = max(sure_above, merits(r, order)[-1]) if len(r) == top else sure_above
            waiting = waiting[closest[waiting] <= math.acos(needed)]
        r[rows == like] = np.nan
        return ranked(rows, r, np.zeros(len(r), np.int64), question, len(unit), None)

    def _signature(self, unit: Floats, like: int | None) -> Words:
        if like is not None and not self._steps_since_evaluation:
            return np.asarray(self._signatures[np.searchsorted(self._rows, like)])
        return np.packbits(_compact_basis(len(unit)).opposed(unit)).view(np.uint64)

    def _correlations(self, rows: Ints, unit: Floats) -> Floats:
        ring = self._window.ring
        parts = run_ranges(
            lambda start, stop: kernels.correlate_chosen(ring, rows[start:stop], unit), len(rows), len(rows) * len(unit)
        )
        return np.concatenate(parts)
