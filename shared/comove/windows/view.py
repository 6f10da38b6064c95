"""Standardised windows, and what changed in them at the last evaluation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from comove.base.arrays import Array, Floats, Ints, extended
from comove.base.threads import run_ranges
from comove.kernels.windows import moments as kernels
from comove.kernels.windows import residuals
from comove.kernels.windows.factor import Motion
from comove.windows.ring import Rings
from comove.windows.settings import WindowSettings

# In roundings: 4e-12 in a float64 sum, 0.002 in a float32 one.
ERROR_LIMIT = 32768.0
# A recomputation costs a filter a pass over every window, so series that are merely ageing are recomputed
# together, on one evaluation in `_REFRESH_EVERY`, and a few at a time. The number of limits is a power of two.
_REFRESH_EVERY = 64
ERROR_LIMITS = ERROR_LIMIT * np.array([np.linspace(0.25, 0.75, 32), *np.ones((_REFRESH_EVERY - 1, 32))])


@dataclass
class Coordinates:
    """Those of a view's series in some basis, as of its `evaluation`."""

    values: Array
    evaluation: int = -1


class View:
    """The windows that end `lag` steps before the last step. If `residual`, what is left of them by a factor.

    After an evaluation, and until more steps come:

    - `status` says whether each series was updated, was recomputed, or sits out;
    - `change` holds, for updated series, the standardised values that entered and then those that left;
    - an updated pair's r is `old r * decay[a] * decay[b] + entered[a] @ entered[b] - left[a] @ left[b]`.
    """

    def __init__(self, settings: WindowSettings, rings: Rings, lag: int, residual: bool = False) -> None:
        self.settings = settings
        self.lag = lag
        self.evaluations = 0
        self.change: Floats = np.empty((0, 2 * (settings.every + residual * residuals.EXTRA) * settings.slides))
        self.status: Array = np.empty(0, np.int8)
        self.moments: Floats = np.empty((0, residuals.COLUMNS if residual else kernels.ERROR + 1))
        self.motion: Motion | None = None
        # By the name of a basis, so that filters which pair this view with different others share the work.
        self.coordinates: dict[str, Coordinates] = {}
        # Likewise, by their last step and length.
        self.cores: dict[tuple[int, int], Any] = {}
        self._rings = rings
        self._side: kernels.Side | None = None

    def __len__(self) -> int:
        return len(self.status)

    @property
    def length(self) -> int:
        return self.settings.window

    @property
    def marks(self) -> Ints:
        return self._rings.marks

    @property
    def next_step(self) -> int:
        return self._rings.next_step

    @property
    def factor(self) -> Floats | None:
        """What was regressed out: standardised, and in ring order."""
        return None if self.motion is None else self.motion.unit

    @property
    def side(self) -> kernels.Side:
        """Its arrays, for a kernel. Every tile and lag asks, so it is kept until they are replaced or steps come."""
        side, factor = self._side, self.factor
        if (
            not side
            or side.ring.step + 1 != self.next_step
            or side.moments is not self.moments
            or side.factor is not factor
        ):
            side = self._side = kernels.Side(self._rings.at(self.lag), self.moments, self.change, self.status, factor)
        return side

    @property
    def decay(self) -> Floats:
        return self.moments[:, kernels.DECAY]

    @property
    def error(self) -> float:
        """The most roundings that any running sum may have gathered."""
        return float(self.moments[:, kernels.ERROR].max(initial=0))

    @property
    def error_limits(self) -> Floats:
        limits: Floats = ERROR_LIMITS[self.evaluations % _REFRESH_EVERY]
        return limits

    def active(self) -> Ints:
        return np.nonzero(self.status <= kernels.FRESH)[0]

    def fresh(self) -> Ints:
        return np.nonzero(self.status == kernels.FRESH)[0]

    def standardised(self, rows: Ints, kind: DTypeLike = np.float32) -> Array:
        """The windows of `rows` with mean 0 and length 1, in ring order. Runs on the calling thread."""
        self._standardise(rows, out := np.empty((len(rows), self.length), kind))
        return out

    def standardised_in_parallel(self, rows: Ints, kind: DTypeLike = np.float32) -> Array:
        out = np.empty((len(rows), self.settings.window), kind)
        run_ranges(lambda start, stop: self._standardise(rows[start:stop], out[start:stop]), len(rows), out.size)
        return out

    def _standardise(self, rows: Ints, out: Array) -> None:
        kernels.standardise(self.side, rows, np.empty(self.settings.window), out)

    def entering(self, basis: Array) -> Array:
        """An updated window's coordinates in `basis`, whose columns sum to 0, gain `(entered - left) @` this."""
        settings = self.settings
        rows: Array = basis[np.arange(self.next_step - settings.every, self.next_step) % settings.window]
        if self.motion is None:
            return rows
        lost = np.array([self.motion.jump, self.motion.unit]) / (np.sqrt(2) * residuals.balance(settings.every))
        return np.concatenate([rows, lost.astype(basis.dtype) @ basis])

    def extend(self, series: int) -> None:
        self.change = extended(self.change, series, 0)
        self.status = extended(self.status, series, kernels.HOLE)
        self.moments = extended(self.moments, series, 0)

    def advance(self, slides: bool) -> None:
        """Move a plain view to the latest step. It `slides` if that is `every` steps after its last evaluation."""
        if not slides:
            self.status[:] = kernels.HOLE
        self.evaluations += 1
        side, length, limits = self.side, self.settings.window, self.error_limits

        def advance(start: int, stop: int) -> None:
            if self.lag and slides:
                self._rings.copy_change(self.lag, slice(start, stop), self.change)
            kernels.advance(side, self._rings.marks, limits, np.empty(length), start, stop)

        run_ranges(advance, len(self), work=len(self) * (3 * (self.change.shape[1] if slides else length) + 60))


class Continuity:
    """Tells something derived from windows whether it saw their previous evaluation, and so may update."""

    def __init__(self, *views: View) -> None:
        self._views = views
        self._seen: list[tuple[int, int]] = []

    def advance(self) -> bool:
        expected = [(evaluations + 1, series) for evaluations, series in self._seen]
        self._seen = [(view.evaluations, len(view)) for view in self._views]
        return self._seen == expected and self._views[0].settings.slides
