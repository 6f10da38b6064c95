"""The discords of one series' sliding window."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from comove.base.arguments import checked
from comove.base.arrays import Floats
from comove.base.errors import InputError, require_count, require_memory
from comove.base.guard import Guard, changes_state
from comove.discords.settings import (
    DEFAULT_NOISE_FLOOR,
    checked_gap,
    checked_metric,
    checked_window,
    non_negative,
    slots_for,
)
from comove.kernels.discords import sliding as kernels
from comove.kernels.discords.distance import ENERGY, HOLE, NO_NEIGHBOR, VALUE
from comove.kernels.discords.search import HAS_HOLE
from comove.kernels.windows.transforms import LARGEST
from comove.windows.transforms import Preparer, as_numbers

# Long blocks are fed in pieces, which bounds the working memory and lets Ctrl-C through.
_PIECE = 1024
_SCALARS = (float, int)
BYTES_PER_STEP = 92


class Discord(NamedTuple):
    """`start` and `neighbor` are 0-based steps. `step` ends the window in which it was reported."""

    step: int
    start: int
    distance: float
    neighbor: int


@checked
class DiscordMonitor:
    """Follows the subsequence of `length` steps that is farthest from all others in the last `window`.

    A centred subsequence is divided by the largest of its deviation, `noise_floor` times its mean absolute
    change per step, and `min_deviation`; `normalize=False` compares raw values instead. `top` discords
    that do not overlap are kept. With `epsilon`, the true discord may be up to `1 + epsilon` times as far
    as the one reported. Up to `max_gap` missing values in a row (default `length // 10`) are filled in.

    >>> import numpy as np
    >>> values = np.sin(np.arange(1000) / 5)
    >>> values[800:810] = 0
    >>> monitor = DiscordMonitor(length=30, window=500)
    >>> changes = monitor.update(values)
    >>> 770 < monitor.discord.start < 810
    True

    The method is SDM (Kato, Amagata, Nishio and Hara, 2019).
    """

    def __init__(
        self,
        length: int,
        window: int,
        *,
        top: int = 1,
        noise_floor: float = DEFAULT_NOISE_FLOOR,
        min_deviation: float = 0.0,
        normalize: bool = True,
        epsilon: float = 0.0,
        max_gap: int | None = None,
    ) -> None:
        self._guard = Guard()
        self._metric = tuple(checked_metric(length, noise_floor, min_deviation, normalize))
        window = checked_window(window, length, 2)
        require_count("top", top, 1)
        require_memory(f"a window of {window:,} steps", window * BYTES_PER_STEP)
        self._epsilon = non_negative("epsilon", epsilon)
        self._preparer = Preparer(1, "none", checked_gap(max_gap, length))
        self._preparer_is_behind = False
        top = min(top, window // length)
        self._window = tuple(window_of_holes(int(length), window, top))
        self._single, self._single_change = np.empty(1), np.empty((1, top, 4))
        self.discords: list[Discord] = []
        """The current window's discords, farthest first. Empty until the window is full."""

    @property
    def discord(self) -> Discord | None:
        """None until the window is full, and while holes leave no subsequence with a neighbour."""
        return self.discords[0] if self.discords else None

    @changes_state
    def update(self, values: ArrayLike) -> list[Discord]:
        """Feed one number or many, with NaN for no value.

        Returns the discords after each step at which one of them, or its neighbour, changed.
        """
        if isinstance(values, _SCALARS) and -LARGEST <= values <= LARGEST:
            # Nothing to fill. Showing it to the preparer costs as much as the scan, so that can wait.
            self._single[0], self._preparer_is_behind = values, True
            return self._slide(self._single, self._single_change)
        numbers = as_numbers(values)
        if numbers.ndim > 1 and numbers.shape[1:] != (1,):
            raise InputError(f"a DiscordMonitor follows one series, but the values' shape is {numbers.shape}")
        if self._preparer_is_behind:
            self._preparer.apply(self._single[:, None])
            self._preparer_is_behind = False
        column = numbers.reshape(-1, 1)
        reported: list[Discord] = []
        for start in range(0, len(column), _PIECE):
            piece = self._preparer.apply(column[start : start + _PIECE]).ravel()
            reported += self._slide(piece, np.empty((len(piece), *self._single_change.shape[1:])))
        return reported

    def _slide(self, values: Floats, changes: Floats) -> list[Discord]:
        count = kernels.slide(values, self._window, self._metric, self._epsilon, changes)
        reported: list[Discord] = []
        for ranking in changes[:count].tolist() if count else ():
            self.discords = [
                Discord(int(step), int(start), distance, int(neighbor))
                for step, start, distance, neighbor in ranking
                if start >= 0
            ]
            reported += self.discords
        return reported


def window_of_holes(length: int, window: int, top: int) -> kernels.SlidingState:
    slots = slots_for(window)
    shapes = np.zeros((kernels.SLIDING_ROWS, slots))
    shapes[VALUE], shapes[ENERGY] = np.nan, HOLE
    keys = np.full((3, slots), NO_NEIGHBOR, np.int64)
    keys[kernels.SINCE_RESTART] = slots
    return kernels.SlidingState(
        shapes,
        keys,
        status=np.full(slots, HAS_HOLE, np.uint8),
        products=np.zeros(window - 2 * length + 1),
        counters=np.array([0, window, -1], np.int64),
        peak=np.array([np.inf]),
        ranked=np.full((3, top), -1, np.int64),
    )
