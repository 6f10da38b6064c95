"""Checks on the settings that all discord searches share."""

import math
from numbers import Real

from comove.base.errors import InputError, require_count
from comove.kernels.discords.distance import MOST_STEPS, Metric
from comove.windows.transforms import default_gap

DEFAULT_NOISE_FLOOR = 2.0


def non_negative(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number of at least 0, not {value!r}")
    return float(value)


def checked_metric(length: int, noise_floor: float, min_deviation: float, normalize: bool) -> Metric:
    require_count("length", length, 3 if normalize else 1)
    if min_deviation and not normalize:
        raise InputError("min_deviation has no effect on raw distances: leave it out, or normalize")
    return Metric(
        int(length),
        non_negative("noise_floor", noise_floor),
        non_negative("min_deviation", min_deviation),
        bool(normalize),
        # Not a round number, or round distances would sit on the edge between two levels.
        padding=int(length) * math.pi / 3000 if normalize else 0.0,
    )


def checked_window(window: int, length: int, lengths: int) -> int:
    """`window`, which must hold `lengths` subsequences side by side."""
    require_count("window", window, 1)
    if window < lengths * length:
        raise InputError(f"window must be at least {lengths} times the length, {lengths * length}, not {window}")
    if window > MOST_STEPS:
        raise InputError(f"a window can hold at most {MOST_STEPS:,} steps, not {window:,}")
    return int(window)


def checked_gap(max_gap: int | None, length: int) -> int:
    gap = default_gap(length) if max_gap is None else max_gap
    require_count("max_gap", gap, 0)
    return int(gap)


def slots_for(window: int) -> int:
    """A window is kept in one piece and moved back when it reaches the end of its spare room."""
    return window + window // 8 + 1


def require_length(noise_floor: float, min_deviation: float, normalize: bool, **others: bool) -> None:
    """For a search with no length: refuse the settings that it would ignore. `others` say if they were given."""
    given = {
        "noise_floor": noise_floor != DEFAULT_NOISE_FLOOR,
        "min_deviation": min_deviation,
        "normalize": not normalize,
    }
    for name, is_given in (given | others).items():
        if is_given:
            raise InputError(f"{name} needs a length: give one, or leave {name} out")
