"""Sliding moments of what is left of many series once a factor is regressed out.

A residual is `(value - reference - offset) * scale - loading * factor`, with length 1. It slides as any series does,
keeping its old loading. Then it loses two more parts, `c[0] * jump + c[1] * factor`, because the factor's members and
the best loading have changed. For a pair that takes `c[a] @ k[b] + k[a] @ c[b]` off r, where `k` is the product of
the other side's jump and factor with the residual, halfway through that loss. This equals

    (k - c)[a] @ (k - c)[b] / 2 - (k + c)[a] @ (k + c)[b] / 2,

so it fits into `change` as `EXTRA` more values that entered and as many that left. All are small beside the
residual, however much of the series the factor explains, so a running sum loses no more precision than a plain one.
"""

import math
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Floats
from comove.kernels.jit import inner_kernel, kernel, loop_kernel, vector_kernel
from comove.kernels.vectors import dot
from comove.kernels.windows.factor import Motion
from comove.kernels.windows.moments import (
    DECAY,
    ERROR,
    EXPLAINED,
    FRESH,
    LEAST_LEFT,
    LOADING,
    OFFSET,
    REFERENCE,
    SCALE,
    UPDATED,
    Side,
    residual,
    restart,
    window_of,
)

EXTRA = 2
# More columns of `moments`: c.
_ALONG_JUMP, _ALONG_FACTOR, COLUMNS = range(LOADING + 1, LOADING + 4)


class Partner(NamedTuple):
    """The factor of the view that this one is paired with, which differs from its own under a lag.

    `products` are those of the own jump and factor (rows) with the partner's (columns). `overlaps` has each
    residual's running product with the partner's factor.
    """

    motion: Motion
    products: Floats
    overlaps: Floats


@kernel
def balance(every: int) -> float:
    """c is small and k may not be. Scaled up and down by this, they add least to a sum's rounding error."""
    return math.sqrt(2 * (every + EXTRA + 1))


@kernel
def products_of(own: Motion, other: Motion) -> Floats:
    """A `Partner`'s `products`."""
    products = np.empty((2, 2))
    for row, ours in enumerate((own.jump, own.unit)):
        products[row, 0], products[row, 1] = dot(ours, other.jump), dot(ours, other.unit)
    return products


@vector_kernel
def _products(values: Floats, moments: Floats, own: Floats, partner: Motion) -> tuple[float, float, float, float]:
    """Of a residual with itself, with its own factor, and with the partner's jump and factor."""
    by, jump, unit = (moments[REFERENCE], moments[OFFSET], moments[SCALE], moments[LOADING]), partner.jump, partner.unit
    squares = along = with_jump = with_factor = 0.0
    for index in range(len(values)):
        value = residual(values[index], by, own[index])
        squares += value * value
        along += value * own[index]
        with_jump += value * jump[index]
        with_factor += value * unit[index]
    return squares, along, with_jump, with_factor


@vector_kernel
def _gain(change: Floats, other: Floats) -> float:
    """What the steps that entered and left add to a residual's product with a factor."""
    every = len(other) // 2
    left, other_left, total = change[every + EXTRA :], other[every:], 0.0
    for index in range(every):
        total += change[index] * other[index] - left[index] * other_left[index]
    return total


@vector_kernel
def _subtract(values: Floats, scale: float, factor: Floats, loading: float, out: Floats) -> float:
    squares = 0.0
    for index in range(len(factor)):
        out[index] = value = values[index] * scale - loading * factor[index]
        squares += value * value
    return squares


@inner_kernel
def _couple(change: Floats, moments: Floats, with_jump: float, with_factor: float, products: Floats) -> None:
    """Write the extra columns, given the residual's products with the partner's jump and factor."""
    every = len(change) // 2 - EXTRA
    up, c = balance(every), (moments[_ALONG_JUMP], moments[_ALONG_FACTOR])
    for index, product in enumerate((with_jump, with_factor)):
        k = (product + (c[0] * products[0, index] + c[1] * products[1, index]) / 2) / up
        change[every + index] = (k - c[index] * up) * math.sqrt(0.5)
        change[2 * every + EXTRA + index] = (k + c[index] * up) * math.sqrt(0.5)


@inner_kernel
def _rescale(moments: Floats, plain: Floats, loading: float, decay: float) -> None:
    moments[REFERENCE], moments[OFFSET] = plain[REFERENCE], plain[OFFSET]
    moments[SCALE], moments[LOADING] = moments[SCALE] * decay, loading * decay


@inner_kernel
def _slide(side: Side, plain: Side, own: Motion, partner: Partner, series: int, limit: float, scratch: Floats) -> bool:
    """Update one residual. False if the result would not be precise enough."""
    moments, change, every = side.moments[series], side.change[series], len(own.change) // 2
    scale, loading = moments[SCALE] / plain.moments[series, SCALE], moments[LOADING]
    gained = _subtract(plain.change[series], scale, own.change[:every], loading, change)
    lost = _subtract(plain.change[series, every:], scale, own.change[every:], loading, change[every + EXTRA :])
    _rescale(moments, plain.moments[series], loading * own.carried, 1.0)
    if own.direct or partner.motion.direct:
        values = window_of(side.ring, series, scratch)
        squares, along, with_jump, with_factor = _products(values, moments, own.unit, partner.motion)
    else:
        squares, along, with_jump = 1 + gained - lost, _gain(change, own.change) / own.carried, 0.0
        with_factor = (partner.overlaps[series] + _gain(change, partner.motion.change)) / partner.motion.carried
    ratio, jumped, terms = squares - along * along, -loading * own.jumped, balance(every) ** 2
    if not ratio > 0:
        return False
    decay = 1 / math.sqrt(ratio)
    _rescale(moments, plain.moments[series], moments[LOADING] + along, decay)
    # The loadings stand for float64's error in taking a large part from a series, which float32 sums never see.
    error = moments[ERROR] + 6 + abs(loading) / 4 + terms * (gained + lost + terms * (along**2 + jumped**2))
    error = error / ratio + 2 * (1 + (abs(along) + abs(jumped)) * decay) ** 2 + abs(moments[LOADING]) / 4
    if not error < limit:
        return False
    for index in range(len(change)):
        change[index] *= decay
    moments[DECAY], moments[ERROR] = decay, error
    moments[_ALONG_JUMP], moments[_ALONG_FACTOR] = jumped * decay, along * decay
    partner.overlaps[series] = overlap = (with_factor - along * partner.products[1, 1]) * decay
    _couple(change, moments, (with_jump - along * partner.products[1, 0]) * decay, overlap, partner.products)
    return True


@inner_kernel
def _fit(values: Floats, moments: Floats, plain: Floats, own: Motion, partner: Partner, series: int) -> bool:
    """Regress one series afresh. False if next to nothing is left of it."""
    moments[SCALE] = plain[SCALE]
    _rescale(moments, plain, 0.0, 1.0)
    for _ in range(2):
        squares, along, _, with_factor = _products(values, moments, own.unit, partner.motion)
        moments[LOADING] += along
        if along * along < 0.9 * squares:  # Or else their difference is imprecise, and is taken from the residual.
            break
    left = squares - along * along
    _rescale(moments, plain, moments[LOADING], 1 / math.sqrt(left))
    partner.overlaps[series] = (with_factor - along * partner.products[1, 1]) / math.sqrt(left)
    return bool(left > LEAST_LEFT**2)


@loop_kernel
def advance(
    side: Side, plain: Side, own: Motion, partner: Partner, error_limit: Floats, scratch: Floats, start: int, stop: int
) -> None:
    """Bring the residuals in `side` to the windows of `plain`, which has just advanced."""
    status = side.status
    for series in range(start, stop):
        limit = error_limit[series & (len(error_limit) - 1)]
        if plain.status[series] > FRESH:
            status[series] = plain.status[series]
        elif (
            plain.status[series] == UPDATED
            and status[series] <= FRESH
            and _slide(side, plain, own, partner, series, limit, scratch)
        ):
            status[series] = UPDATED
            continue
        else:
            values = window_of(side.ring, series, scratch)
            fitted = _fit(values, side.moments[series], plain.moments[series], own, partner, series)
            status[series] = FRESH if fitted else EXPLAINED
        restart(side, series)


@loop_kernel
def face(side: Side, own: Motion, partner: Partner, out: Floats, scratch: Floats, start: int, stop: int) -> None:
    """Give `out` the `change` that `side`, which has just advanced, has towards another partner."""
    motion, overlaps = partner.motion, partner.overlaps
    for series in range(start, stop):
        moments, change, status, with_jump = side.moments[series], side.change[series], side.status[series], 0.0
        for index in range(len(change)):
            out[series, index] = change[index]
        if status == FRESH or (status == UPDATED and (own.direct or motion.direct)):
            values = window_of(side.ring, series, scratch)
            _, _, with_jump, overlaps[series] = _products(values, moments, own.unit, motion)
        elif status == UPDATED:
            slid = (overlaps[series] * moments[DECAY] + _gain(change, motion.change)) / motion.carried
            overlaps[series] = slid - moments[_ALONG_FACTOR] * partner.products[1, 1]
        if status == UPDATED:
            _couple(out[series], moments, with_jump, overlaps[series], partner.products)
