"""How far a sample's recall and precision can be trusted."""

import math
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.tuning.sample import PLANTED, TRUE, Sample

RESAMPLES = 100


class Estimate(NamedTuple):
    """The mean and the deviation over the resamples."""

    mean: float
    deviation: float

    def shortfall(self, target: float) -> float:
        """0 if the mean less the deviation clears `target`."""
        return max(0.0, target - (self.mean - self.deviation))


def pairs_needed(recall: float) -> int:
    """With fewer, a filter that misses more than `recall` allows would often miss none of them."""
    return math.ceil(round(3 / (1 - recall), 6))


def recall_strata(sample: Sample, recall: float) -> list[int]:
    """Planted pairs stand in where the data have too few true ones."""
    return [TRUE] if sample.sizes[TRUE] >= pairs_needed(recall) else [TRUE, PLANTED]


def bootstrap(sample: Sample, hits: Ints, wanted: list[int]) -> tuple[Estimate, Estimate]:
    """Recall over the `wanted` strata, and precision, given each stratum's number of candidates.

    When a stratum is resampled with replacement, that number is binomial, so no pair need be drawn.
    """
    chances = hits / np.maximum(1, sample.sizes)
    resampled = np.random.default_rng(0).binomial(sample.sizes, chances, (RESAMPLES, len(hits)))
    recalls = resampled[:, wanted].sum(axis=1) / sample.sizes[wanted].sum()
    weighted = resampled * sample.weights
    precisions = weighted[:, TRUE] / np.maximum(weighted.sum(axis=1), np.finfo(float).tiny)
    return _estimate(recalls), _estimate(precisions)


def _estimate(values: Floats) -> Estimate:
    return Estimate(float(values.mean()), float(values.std()))
