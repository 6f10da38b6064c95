"""How far entropy falls when independent series link by chance, as they do in a short window."""

import math
from functools import lru_cache

import numpy as np

from comove.pairs.filters.settings import PairSettings

_TOO_RARE = math.log(1e-5)


@lru_cache(maxsize=1024)
def chance_fall(settings: PairSettings, series: int) -> float:
    """The bits lost to the most links, beyond the expected number, that a window of noise is at all likely to hold."""
    expected = _link_chance(settings) * series * (series - 1) / 2
    links = math.floor(expected)
    while expected and (links + 1) * math.log(expected) - expected - math.lgamma(links + 2) > _TOO_RARE:  # Poisson
        links += 1
    return (links - math.floor(expected)) * 2 / series


def _link_chance(settings: PairSettings) -> float:
    """For two windows of Gaussian noise, the density of `asin(r)` is its cosine to the power `window - 3`."""
    angles = (np.arange(4096) + 0.5) * np.pi / 2 / 4096
    density = np.cos(angles) ** (settings.window - 3)
    either_sign = float(density[np.sin(angles) >= settings.threshold].sum() / density.sum())
    return either_sign if settings.sign == "both" else either_sign / 2
