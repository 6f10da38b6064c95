"""The few directions along which a set of series varies most."""

import math
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Floats, Singles

_MOST_WIDTH = 512
_WIDTH_STEP = 16
_VARIANCE_KEPT = 0.97
_SAMPLE_VALUES = 1 << 23


class Subspace(NamedTuple):
    """`basis` is steps x coordinates, and `variance` is that of the rows along each.

    One column is zeros. There a row keeps the length of what the others miss, and a query has 0, so that their
    distance ranks rows as the inner product does.
    """

    basis: Singles
    variance: Singles

    @classmethod
    def of(cls, rows: Singles) -> "Subspace":
        """Principal directions, by subspace iteration on a sample."""
        length = rows.shape[1]
        sample = sampled(rows, max(2 * _MOST_WIDTH, _SAMPLE_VALUES // length))
        span = np.random.default_rng(0).standard_normal((length, min(length, _MOST_WIDTH)), np.float32)
        for _ in range(2):
            span = np.linalg.qr(sample.T @ (sample @ span)).Q
        reduced = sample @ span
        directions, variance, _ = np.linalg.svd((reduced.T @ reduced).astype(float) / len(sample), hermitian=True)
        needed = int(np.searchsorted(variance.cumsum(), _VARIANCE_KEPT)) + 2
        width = min(_MOST_WIDTH, -(-needed // _WIDTH_STEP) * _WIDTH_STEP)
        used = min(width - 1, len(variance))
        basis = np.pad(span @ directions[:, :used], ((0, 0), (0, width - used)))
        # A code covers two neighbouring coordinates. A large one gets nearly all its bits beside a small one.
        paired = np.column_stack([np.arange(width // 2), width - 1 - np.arange(width // 2)]).ravel()
        variance = np.pad(variance[:used], (0, width - used))
        return cls(np.ascontiguousarray(basis[:, paired], np.float32), variance[paired].astype(np.float32))

    def of_rows(self, rows: Singles) -> Singles:
        coordinates = rows @ self.basis
        coordinates[:, 1] = np.sqrt(np.maximum(0, 1 - np.einsum("ij,ij->i", coordinates, coordinates)))
        return coordinates

    def completed(self, unit: Floats) -> Floats:
        """The likeliest standardised series that agrees with `unit` where that is not NaN."""
        missing = np.isnan(unit)
        length, width = self.basis.shape
        lost = np.column_stack([self.basis[missing], np.full(missing.sum(), length**-0.5)])
        noise = max(1e-3, 1 - self.variance.sum()) / max(length - width, width)
        # The last unknown is the whole series' mean, about which nothing is assumed.
        system = np.diag(np.append(1 + noise / (self.variance + 1e-12), 1)) - lost.T @ lost
        whole = np.where(missing, 0, unit)
        known = np.append(whole.astype(np.float32) @ self.basis, 0)
        whole[missing] = lost @ np.linalg.solve(system, known)
        whole -= whole.mean()
        return whole / math.sqrt(whole @ whole)


def sampled(rows: Singles, count: int, seed: int = 0) -> Singles:
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), min(count, len(rows)), replace=False))]
