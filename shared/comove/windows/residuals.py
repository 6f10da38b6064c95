"""Keeping views of residuals up to date, from the plain views and a factor for each lag."""

from collections.abc import Sequence

import numpy as np

from comove.base.arrays import Floats, extended
from comove.base.threads import run_ranges
from comove.kernels.windows import factor
from comove.kernels.windows import residuals as kernels
from comove.kernels.windows.factor import Motion
from comove.kernels.windows.moments import DECAY, FRESH, NO_FACTOR
from comove.windows.factor import Total
from comove.windows.ring import Rings
from comove.windows.settings import WindowSettings
from comove.windows.view import ERROR_LIMIT, View


class Removal:
    """What a `Window` keeps when its own views are of residuals. Lists go by lag.

    Windows at two lags have different factors removed, so what a pair's r gains depends on both. A lagged view is
    only ever paired with the latest one. That one has a copy for each lag, `facing`, which differs in `change`.
    """

    def __init__(self, settings: WindowSettings, rings: Rings) -> None:
        lags = range(settings.max_lag + 1)
        self._settings = settings
        self.plain = [View(settings, rings, lag) for lag in lags]
        self.totals = [Total(view) for view in self.plain]
        self.facing = [View(settings, rings, 0, residual=True) for _ in lags[1:] if settings.slides]
        self._overlaps = [np.empty(0) for _ in self.plain + self.facing]
        # In roundings, for the running products with each factor.
        self._errors = [0.0 for _ in lags]
        self._nothing = np.zeros(settings.window)

    def extend(self, latest: View) -> None:
        for view in self.plain:
            view.extend(len(latest))
        for view in self.facing:
            view.change = extended(view.change, len(latest), 0)
            view.status, view.moments = latest.status, latest.moments
        self._overlaps = [extended(overlaps, len(latest), 0) for overlaps in self._overlaps]

    def advance(self, views: Sequence[View], factors: Sequence[Floats | None]) -> None:
        """Take `factors` out of the plain views, which have just advanced. Where there is none, all sit out."""
        motions = [self._motion(view, unit) for view, unit in zip(views, factors, strict=True)]
        for view, plain, unit, own in zip(views, self.plain, factors, motions, strict=True):
            view.evaluations, view.motion = plain.evaluations, own
            if unit is None:
                view.status[:] = np.where(plain.status <= FRESH, NO_FACTOR, plain.status)
                view.change[:] = view.moments[:, DECAY] = 0
            else:
                self._regress(view, plain, own, _partner(own, motions[0], self._overlaps[view.lag]))
        for view, other, overlaps in zip(self.facing, motions[1:], self._overlaps[len(views) :], strict=False):
            view.evaluations, view.motion = views[0].evaluations, motions[0]
            self._face(views[0], motions[0], _partner(motions[0], other, overlaps), view.change)

    def _motion(self, view: View, unit: Floats | None) -> Motion:
        settings, old, new = self._settings, view.factor, self._nothing if unit is None else unit
        change = np.zeros(2 * settings.every * settings.slides)
        if old is None or not settings.slides:
            return Motion(new, self._nothing, change, 0.0, 0.0, True)
        jump = np.empty(settings.window)
        carried, jumped = factor.motion(old, new, view.next_step, jump, change)
        error = self._errors[view.lag] + 6 + len(change) * float(change @ change)
        direct = bool(jumped) or error >= ERROR_LIMIT * carried**2
        self._errors[view.lag] = 0.0 if direct else error / carried**2
        return Motion(new, jump, change, carried, jumped, direct)

    def _regress(self, view: View, plain: View, own: Motion, partner: kernels.Partner) -> None:
        sides, limits, length = (view.side, plain.side), view.error_limits, self._settings.window
        run_ranges(
            lambda start, stop: kernels.advance(*sides, own, partner, limits, np.empty(length), start, stop),
            len(view),
            self._work(view, own, partner),
        )

    def _face(self, latest: View, own: Motion, partner: kernels.Partner, out: Floats) -> None:
        side, length = latest.side, self._settings.window
        run_ranges(
            lambda start, stop: kernels.face(side, own, partner, out, np.empty(length), start, stop),
            len(latest),
            self._work(latest, own, partner),
        )

    def _work(self, view: View, own: Motion, partner: kernels.Partner) -> int:
        direct = own.direct or partner.motion.direct
        return len(view) * (2 * len(own.change) + 60 + direct * self._settings.window)


def _partner(own: Motion, other: Motion, overlaps: Floats) -> kernels.Partner:
    return kernels.Partner(other, kernels.products_of(own, other), overlaps)
