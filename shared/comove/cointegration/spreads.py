"""Following the spreads of correlated pairs: when one leaves its usual range, and when it comes back."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.base.errors import InputError, require_count
from comove.cointegration.levels import Levels
from comove.kernels.cointegration.engle_granger import LEAST_UNEXPLAINED
from comove.windows.keys import from_keys, places_in

# A spread's phase. ABOVE and BELOW are also the sign of its z. ORPHANED is within its range, but its pair broke.
BELOW, USUAL, ABOVE, ORPHANED, GONE = -1, 0, 1, 2, 3
DIVERGED, RETURNED, EXPIRED = range(1, 4)

# The spread is `a - hedge_ratio * b`, where `a` is the key's left series unless `flipped`. `since` is the step
# of its last fit or change of phase.
SPREAD = np.dtype(
    [
        ("key", "<i8"),
        ("since", "<i8"),
        ("hedge_ratio", "<f8"),
        ("mean", "<f8"),
        ("deviation", "<f8"),
        ("flipped", "?"),
        ("phase", "i1"),
    ]
)

_FITS_PER_WINDOW = 4
_VALUES_AT_ONCE = 1 << 16


@dataclass(frozen=True, kw_only=True)
class SpreadSettings:
    """`entry` and `exit` are in deviations from the mean. `window` and `timeout` are in steps."""

    window: int
    entry: float
    exit: float
    timeout: int

    def __post_init__(self) -> None:
        require_count("a spread's timeout", self.timeout, 1)
        if not 0 <= self.exit < self.entry < math.inf:
            raise InputError(f"a spread needs 0 <= exit < entry, not exit {self.exit!r} and entry {self.entry!r}")


class Events(NamedTuple):
    """What happened to some spreads, which are as they were before it. NaN is for a member with no fresh value."""

    kinds: Ints
    spreads: Array
    values: Floats
    z: Floats


class SpreadBook:
    """The spreads between two sets of series, or within one. `spreads` is all of its state, sorted by key.

    `flips` says, of new keys, whether the right series is to be explained by the left.
    """

    def __init__(self, settings: SpreadSettings, left: Levels, right: Levels, flips: Callable[[Ints], Flags]) -> None:
        self._settings = settings
        self._left, self._right = left, right
        self._flips = flips
        self.spreads: Array = np.empty(0, SPREAD)

    def update(self, step: int, open_pairs: Ints, most: int) -> Iterator[Events]:
        """Judge each spread at `step`, and yield up to `most` events at a time.

        At every yield, `spreads` reflects the events so far and no others. A book restored from it that
        repeats the step yields just the rest.
        """
        if not len(open_pairs) and not len(self.spreads):
            return
        is_open = self._admit(open_pairs, step)
        spreads = self.spreads
        left, right = from_keys(spreads["key"])
        a, b = _oriented(spreads["flipped"], *self._left.latest_with(self._right, left, right))
        with np.errstate(all="ignore"):
            values = a - spreads["hedge_ratio"] * b
            z = (values - spreads["mean"]) / spreads["deviation"]
        kinds, after = self._judge(step, z, is_open)
        eventful = np.flatnonzero(kinds)
        for start in range(0, len(eventful), most):
            some = eventful[start : start + most]
            events = Events(kinds[some], spreads[some], values[some], z[some])
            spreads[some] = after[some]
            yield events
        self.spreads = after[after["phase"] != GONE]

    def _admit(self, open_pairs: Ints, step: int) -> Flags:
        """Add the pairs that have no spread yet, as overdue for a fit. Says which spreads have an open pair."""
        places = places_in(self.spreads["key"], open_pairs)
        is_open, keys = np.zeros(len(self.spreads), np.bool_), open_pairs[places < 0]
        is_open[places[places >= 0]] = True
        if not len(keys):
            return is_open
        new, places = np.zeros(len(keys), SPREAD), np.searchsorted(self.spreads["key"], keys)
        new["key"], new["flipped"] = keys, self._flips(keys)
        new["since"], new["deviation"] = step - self._settings.window, np.nan
        self.spreads = np.insert(self.spreads, places, new)
        return np.insert(is_open, places, True)

    def _judge(self, step: int, z: Floats, is_open: Flags) -> tuple[Ints, Array]:
        """Each spread's event, or 0, and the spreads after them."""
        settings, after = self._settings, self.spreads.copy()
        phase, age = self.spreads["phase"], step - self.spreads["since"]
        out, orphaned, overdue = np.abs(phase) == 1, phase == ORPHANED, age >= settings.timeout
        # One of age 0 was dealt with before a restart, and its fit may already hold this step.
        diverged = (age > 0) & ~out & (np.abs(z) >= settings.entry) & np.isfinite(z)
        # One that jumps to the far side of its range, as on a bad print, is still out.
        returned = out & (z * phase <= settings.exit) & (np.abs(z) < settings.entry)
        kinds = np.select([diverged, returned, out & overdue], [DIVERGED, RETURNED, EXPIRED])
        ended, calm = kinds > DIVERGED, ~out & ~diverged
        stale = age >= max(1, settings.window // _FITS_PER_WINDOW)
        refit = is_open & (ended | (calm & (orphaned | stale)))
        for chosen, new_phase in (
            (diverged & (z > 0), ABOVE),
            (diverged & (z < 0), BELOW),
            (refit, USUAL),
            (~is_open & calm & ~orphaned, ORPHANED),
            (~is_open & (ended | (calm & orphaned & overdue)), GONE),
        ):
            after["phase"][chosen], after["since"][chosen] = new_phase, step
        rows, count = np.flatnonzero(refit), max(1, _VALUES_AT_ONCE // settings.window)
        for start in range(0, len(rows), count):
            some = rows[start : start + count]
            after["hedge_ratio"][some], after["mean"][some], after["deviation"][some] = self._fit(after[some])
        return kinds, after

    def _fit(self, spreads: Array) -> tuple[Floats, Floats, Floats]:
        """Least squares over the window. Every sum runs along one pair's row, so no pair's fit depends on another."""
        left, right = from_keys(spreads["key"])
        (left_means, left_values), (right_means, right_values) = self._left.centred(left), self._right.centred(right)
        a_mean, b_mean = _oriented(spreads["flipped"], left_means, right_means)
        a, b = _oriented(spreads["flipped"][:, None], left_values, right_values)
        with np.errstate(all="ignore"):
            hedge_ratio = (a * b).sum(axis=1) / (b * b).sum(axis=1)
            # The spread of two copies is rounding, which must not count as a range.
            least = LEAST_UNEXPLAINED * (a * a).mean(axis=1)
            variance = np.maximum(np.square(a - hedge_ratio[:, None] * b).mean(axis=1), least)
            return hedge_ratio, a_mean - hedge_ratio * b_mean, np.sqrt(variance)


def _oriented(flipped: Flags, left: Floats, right: Floats) -> tuple[Floats, Floats]:
    return np.where(flipped, right, left), np.where(flipped, left, right)
