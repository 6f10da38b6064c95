"""How much time lies between one step and the next.

A step in which no series has a value does not exist, so neighbouring steps may lie far apart. `elapsed` has, for each
step, the time since the one before it, in steps. It is `BREAK` where no change is to be taken: after a close, and after
a gap over ten times as long as three quarters of the last 32 spacings. In a daily feed that does not run every day,
a weekend or a holiday counts as one step.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.base.errors import InputError
from comove.kernels.windows import gaps as kernels

BREAK = math.inf
_REMEMBERED = 32
_HOUR = 3600 * 10**9
_SAMPLED = 1 << 16


def as_elapsed(steps: int, elapsed: ArrayLike | None = None, opens: ArrayLike | None = None) -> Floats:
    """For a block of steps. By default they are one apart, and each of `opens` is a `BREAK`."""
    if elapsed is None:
        found = np.empty(steps)
        found.fill(1)  # `np.ones` would be a twentieth of a small set's step.
    elif (found := np.array(elapsed, np.float64, ndmin=1)).shape != (steps,) or np.count_nonzero(found > 0.0) < steps:
        raise InputError(f"elapsed needs a number above 0 for each of {steps} steps")
    if opens is None:
        return found
    if (flags := np.atleast_1d(np.asarray(opens, np.bool_))).shape != (steps,):
        raise InputError(f"opens needs a flag for each of {steps} steps, but its shape is {flags.shape}")
    return np.where(flags, BREAK, found)


class Spacing:
    """A feed's rhythm, learnt as its steps come. `recent` is all of its state.

    `step` is in the unit of the times, which is `unit` nanoseconds, or 0 if they count rows.
    """

    def __init__(self, step: float, unit: int = 1, recent: ArrayLike = (kernels.FAR_LONGER,)) -> None:
        self._step, self._daily = float(step), 23 * _HOUR <= step * unit <= 25 * _HOUR
        known = np.asarray(recent, np.float64)[:_REMEMBERED]
        self.recent: Floats = np.pad(known, (0, _REMEMBERED - len(known)))

    def elapsed(self, times: Ints, opens: Flags | None = None) -> Floats:
        """For each of `times`, of which the first has been seen before."""
        out = np.ones(len(times))
        flags = np.zeros(len(times), np.bool_) if opens is None else np.require(opens, requirements=["C", "W"])
        kernels.measure(
            np.require(times, requirements=["C", "W"]), flags[1:], self._step, self._daily, self.recent, out[1:]
        )
        return out


def _spacing_of(times: Ints, unit: int) -> Spacing:
    """It looks ahead, and so knows the rhythm of these times from their start."""
    spacings = np.diff(times[:_SAMPLED])
    spacings = spacings[spacings > 0]
    step = float(np.quantile(spacings, 0.5, method="lower")) if len(spacings) else 1.0
    return Spacing(step, unit, spacings[:_REMEMBERED] / step)


class Rhythm:
    """A `Spacing` for dates that come a few at a time. Their usual step is estimated anew until enough have come."""

    def __init__(self) -> None:
        self._times: Ints = np.empty(0, np.int64)
        self._spacing: Spacing | None = None

    def elapsed(self, dates: Array, opens: Flags) -> Floats:
        times = np.concatenate([self._times, dates.astype("M8[ns]").view(np.int64)])
        spacing, known = self._spacing or _spacing_of(times, 1), len(self._times)
        self._times = times
        if self._spacing or len(times) > _REMEMBERED:
            self._spacing, self._times = spacing, times[-1:].copy()
        return spacing.elapsed(times, np.concatenate([np.zeros(known, np.bool_), opens]))[known:]


def elapsed_of(times: Array, opens: Flags | None = None, are_rows: bool = False) -> Floats | None:
    """For a whole table, or None if its steps are all one apart. Numbers are only labels, unless they `are_rows`."""
    if len(times) < 2 or not (are_rows or times.dtype.kind == "M"):
        return None if opens is None else as_elapsed(len(times), opens=opens)
    counts = times.astype(np.int64, copy=False) if are_rows else times.view(np.int64)
    step = counts[1] - counts[0]
    if opens is None and all(
        (np.diff(counts[top : top + _SAMPLED + 1]) == step).all() for top in range(0, len(counts), _SAMPLED)
    ):
        return None
    unit = 0 if are_rows else int(np.timedelta64(1, np.datetime_data(times.dtype)[0]).astype("m8[ns]").astype(np.int64))  # type: ignore[call-overload]
    return _spacing_of(counts, unit).elapsed(counts, opens)
