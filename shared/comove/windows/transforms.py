"""From raw steps to the values that an analysis sees: gaps filled, then transformed."""

from collections.abc import Mapping
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from comove.base.arrays import Array, Floats, Ints, extended, in_c_order
from comove.base.errors import InputError, require_choice, require_count
from comove.base.threads import run_ranges
from comove.kernels.windows import transforms as kernels

Transform: TypeAlias = Literal["none", "diff", "returns", "log-returns", "rate"]
TRANSFORMS: tuple[Transform, ...] = get_args(Transform)
_BLANK = np.nan, 0, 0.0, np.nan, 0  # The `Memory` of a series that has had no value.


def default_gap(window: int) -> int:
    return window // 10


def steps_used(transform: Transform) -> int:
    """How many steps pass before the first transformed value."""
    return int(transform != "none")


def steps_recalled(transform: Transform, max_gap: int) -> int:
    """How many steps before its own can decide a prepared value."""
    return steps_used(transform) + max_gap + (max_gap + 1) * (transform == "rate")


def as_numbers(values: ArrayLike) -> Floats:
    """`values` as float64, with NaN for what a masked array hides."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    try:
        if np.iscomplexobj(values):
            raise TypeError("complex numbers have no order")
        if isinstance(values, np.ma.MaskedArray):
            return np.where(np.ma.getmaskarray(values), np.nan, values.data).astype(np.float64)
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"values must be real numbers: {error}") from error


def as_block(values: ArrayLike, series: int) -> Floats:
    """`values` as steps x series. One dimension is one step."""
    block = as_numbers(values)
    block = block.reshape(1, -1) if block.ndim < 2 else block
    if block.ndim != 2 or block.shape[1] != series:
        raise InputError(f"expected steps x {series} series, but the block's shape is {block.shape}")
    return block


class Preparer:
    """Fills gaps and transforms, block after block, and counts what it had to do for each series.

    `transforms` has each series' place in `TRANSFORMS`.
    """

    def __init__(self, series: int, transform: Transform, max_gap: int) -> None:
        require_choice("transform", transform, TRANSFORMS)
        require_count("max_gap", max_gap, 0)
        self._transform = TRANSFORMS.index(transform)
        self.transforms: Array = np.full(series, self._transform, np.int8)
        self._max_gap = max_gap
        self._memory = kernels.Memory(*(np.full(series, blank) for blank in _BLANK))
        self._counts = np.zeros((3, series), np.int64)

    @property
    def present(self) -> Ints:
        """Steps in which each series had a value."""
        return self._counts[kernels.PRESENT, :]

    @property
    def carried(self) -> Ints:
        """Steps filled with the previous value."""
        return self._counts[kernels.CARRIED, :]

    @property
    def unusable(self) -> Ints:
        """Values that became holes: infinite ones, prices that are not positive, and negative counters."""
        return self._counts[kernels.UNUSABLE, :]

    def totals(self) -> list[int]:
        """Of `present`, `carried` and `unusable`, over all series."""
        return list(self._counts.sum(axis=1).tolist())

    def grow(self, series: int) -> None:
        """Add series that have had no value so far."""
        self._memory = kernels.Memory(
            *(extended(kept, series, blank) for kept, blank in zip(self._memory, _BLANK, strict=True))
        )
        self.transforms = extended(self.transforms, series, self._transform)
        self._counts = np.ascontiguousarray(extended(self._counts.T, series, 0).T)

    def choose(self, transforms: Mapping[int, Transform]) -> None:
        """Give these series, which are new, transforms of their own."""
        self.transforms[list(transforms)] = list(map(TRANSFORMS.index, transforms.values()))

    def forget(self, series: list[int]) -> None:
        """Carry nothing more forward in these columns, whose series have gone."""
        self._memory.previous[series] = np.nan

    def apply(self, block: Floats, elapsed: Floats | None = None) -> Floats:
        """The block's prepared values, step for step. Holes are NaN. `elapsed` is as in `gaps`."""
        # One layout, so that the kernel compiles once.
        block = in_c_order(block) if block.flags.writeable else np.array(block, order="C")
        out = np.empty(block.shape)
        elapsed = np.ones(len(block)) if elapsed is None else elapsed
        state = elapsed, self.transforms, self._max_gap, self._memory, self._counts
        run_ranges(
            lambda start, stop: kernels.prepare(block, *state, out, start, stop),
            block.shape[1],
            work=6 * block.size,
        )
        return out
