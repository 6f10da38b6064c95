"""Series for the pair benchmarks. Each generator gives steps x series."""

from collections.abc import Callable

import numpy as np

from benchmarks.real_data import returns_of, whole_stocks
from comove.base.arrays import Floats, Ints

GROUP_SIZE = 10


def planted_groups(series: int) -> Ints:
    """A tenth of the series, as groups x members."""
    return np.random.default_rng(0).permutation(series)[: series // 100 * GROUP_SIZE].reshape(-1, GROUP_SIZE)


def _planted(random: np.random.Generator, values: Floats, threshold: float, draw: Callable[..., Floats]) -> Floats:
    """Mix series of unit variance so that r, in each of the planted groups, lies within 0.03 of the threshold."""
    steps, series = values.shape
    for members in planted_groups(series):
        shared = np.minimum(0.999, threshold + random.uniform(-0.03, 0.03, GROUP_SIZE))
        mixed = values[:, members[:1]] * np.sqrt(shared) + draw((steps, GROUP_SIZE)) * np.sqrt(1 - shared)
        values[:, members] = mixed * random.choice([-1, 1, 1, 1], GROUP_SIZE)
    return values


def _factor_model(
    random: np.random.Generator, noise: Floats, draw: Callable[..., Floats], market: float, sector: float
) -> Floats:
    """`market` and `sector` are the mean shares of variance. There are 20 sectors."""
    steps, series = noise.shape
    on_market, on_sector = (share * random.uniform(0.8, 1.2, series) for share in (market, sector))
    loadings = np.zeros((21, series))
    loadings[0], loadings[random.integers(1, 21, series), np.arange(series)] = np.sqrt(on_market), np.sqrt(on_sector)
    for start in range(0, steps, 64):
        some = noise[start : start + 64]
        some *= np.sqrt(1 - on_market - on_sector)
        some += draw((len(some), 21)) @ loadings
    return noise


def _returns(
    random: np.random.Generator, shape: tuple[int, int], threshold: float, draw: Callable[..., Floats], market: float
) -> Floats:
    return _planted(random, _factor_model(random, draw(shape), draw, market, 0.15), threshold, draw)


def returns(random: np.random.Generator, shape: tuple[int, int], threshold: float) -> Floats:
    """Two series have r near 0.25, or 0.4 within a sector, apart from the planted groups."""
    return _returns(random, shape, threshold, random.standard_normal, 0.25)


def one_factor(random: np.random.Generator, shape: tuple[int, int], threshold: float) -> Floats:
    """Two series have r near 0.65, or 0.8 within a sector."""
    return _returns(random, shape, threshold, random.standard_normal, 0.65)


def heavy_tails(random: np.random.Generator, shape: tuple[int, int], threshold: float) -> Floats:
    """Returns drawn from Student's t with 2.5 degrees of freedom."""
    return _returns(random, shape, threshold, lambda size: random.standard_t(2.5, size) / np.sqrt(5), 0.25)


def sparse(random: np.random.Generator, shape: tuple[int, int], threshold: float) -> Floats:
    """Each series' own moves come in one step out of 50."""

    def draw(size: tuple[int, int]) -> Floats:
        return (random.random(size) < 0.02) * random.standard_normal(size) * np.sqrt(50)

    return _planted(random, draw(shape), threshold, draw)


def prices(random: np.random.Generator, shape: tuple[int, int], threshold: float) -> Floats:
    """Independent random walks, which correlate by chance."""
    values = random.standard_normal(shape)
    values[0] += 1000
    return np.cumsum(values, axis=0, out=values)


def sensors(random: np.random.Generator, shape: tuple[int, int], threshold: float) -> Floats:
    """A cycle of 48, 288 or 2,016 steps with a phase and strength of its own, slow drift, and measurement noise."""
    steps, series = shape
    rate = 2 * np.pi / random.choice([48, 288, 2016], series)
    phase, strength, noise = (random.uniform(*span, series) for span in ((0, 2 * np.pi), (0.5, 3), (0.1, 0.6)))
    values, drift = random.standard_normal(shape), random.standard_normal(series)
    for step in range(steps):
        drift = 0.98 * drift + 0.2 * random.standard_normal(series)
        values[step] = 20 + noise * values[step] + drift + strength * np.sin(rate * step + phase)
    return values


def stock_prices(random: np.random.Generator, shape: tuple[int, int], threshold: float) -> Floats:
    """US stocks with a positive close on every day of 2018 to 2022, from the start. Peers cannot take gaps."""
    return np.ascontiguousarray(whole_stocks()[: shape[0], : shape[1]])


def stock_returns(random: np.random.Generator, shape: tuple[int, int], threshold: float) -> Floats:
    return returns_of(stock_prices(random, (shape[0] + 1, shape[1]), threshold))


KINDS = {
    kind.__name__.replace("_", " "): kind
    for kind in (returns, prices, sensors, stock_returns, stock_prices, heavy_tails, sparse, one_factor)
}


def generate(kind: str, steps: int, series: int, threshold: float, seed: int = 0) -> Floats:
    return KINDS[kind](np.random.default_rng(seed), (steps, series), threshold)
