"""Orthonormal bases that hold most of a smooth window in a few coefficients.

Each function gives a `length` x `coefficients` matrix, slowest columns first. Every column sums to 0, so there
are at most `length - 1` of them.
"""

import math
from collections.abc import Callable

import numpy as np

from comove.base.arrays import Floats

_HAAR_TAPS = np.array([1.0, 1.0]) / math.sqrt(2)
_DB2_TAPS = (np.array([1.0, 3.0, 3.0, 1.0]) + math.sqrt(3) * np.array([1, 1, -1, -1])) / math.sqrt(32)


def fourier_basis(length: int, coefficients: int) -> Floats:
    """The cosine and then the sine of each frequency, so one complex coefficient takes two columns.

    >>> fourier_basis(4, 2).T.round(2) + 0
    array([[ 0.71,  0.  , -0.71,  0.  ],
           [ 0.  ,  0.71,  0.  , -0.71]])
    """
    columns = np.arange(min(coefficients, length - 1))
    angles = 2 * np.pi / length * (np.outer(np.arange(length), columns // 2 + 1) % length)
    waves = np.cos(angles - np.pi / 2 * (columns % 2))
    return np.asarray(waves / np.linalg.norm(waves, axis=0))


def haar_basis(length: int, coefficients: int) -> Floats:
    """Haar wavelets. The first `2**k - 1` span the means of `2**k` blocks.

    >>> haar_basis(4, 2).T.round(2) + 0
    array([[ 0.5 ,  0.5 , -0.5 , -0.5 ],
           [ 0.71, -0.71,  0.  ,  0.  ]])
    """
    return _wavelet_basis(_HAAR_TAPS, length, coefficients)


def db2_basis(length: int, coefficients: int) -> Floats:
    """Daubechies' wavelets of four taps, wrapped around the window.

    >>> basis = db2_basis(100, 16)
    >>> np.allclose(basis.T @ basis, np.eye(16))
    True
    """
    return _wavelet_basis(_DB2_TAPS, length, coefficients)


BASES: dict[str, Callable[[int, int], Floats]] = {"dft": fourier_basis, "haar": haar_basis, "db2": db2_basis}


def _wavelet_basis(taps: Floats, length: int, coefficients: int) -> Floats:
    """A length that is no power of two gets the next longer wavelets, resampled and made orthonormal again."""
    count = min(coefficients, length - 1) + 1
    detail_taps = taps[::-1] * (-1) ** np.arange(len(taps))
    vectors = np.eye(1, count)
    while (size := len(vectors)) < length:
        details, finer = np.eye(size, count, size), np.zeros((2 * size, count))
        for shift, (smooth, detail) in enumerate(zip(taps, detail_taps, strict=True)):
            finer[(2 * np.arange(size) + shift) % (2 * size)] += smooth * vectors + detail * details
        vectors = finer
    basis, triangle = np.linalg.qr(vectors[np.arange(length) * len(vectors) // length])
    return np.ascontiguousarray((basis * np.where(np.diag(triangle) < 0, -1, 1))[:, 1:])
