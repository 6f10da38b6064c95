"""Pairs over the steps that both series have, one at a time."""

import numpy as np

from comove.ragged.histories import least_overlap
from tests import oracles
from tests.samples import grouped


def ragged(random, steps, series, walk=False):
    """Series that start late, end early, skip steps or are empty. Some are whole."""
    values = grouped(random, steps, series, walk=walk)
    for column in range(3, series):
        if random.random() < 0.4:
            values[: random.integers(steps), column] = np.nan
        if random.random() < 0.3:
            values[random.integers(steps) :, column] = np.nan
        if random.random() < 0.3:
            values[random.random(steps) < 0.2, column] = np.nan
    return values


def prepared(values, transform="none", max_gap=0):
    """A gap is filled only if a value ends it in time."""
    out = oracles.prepared(values, transform, max_gap)
    for column, series in enumerate(values.T):
        present = np.flatnonzero(~np.isnan(series))
        for before, after in zip(present, [*present[1:], np.inf], strict=False):
            if after - before - 1 > max_gap:
                out[before + 1 : int(min(after, len(values))), column] = np.nan
    return out[transform != "none" :]


def unit(values):
    values = (values - values[0]).astype(np.longdouble)
    values -= values.mean()
    values = values / np.abs(values).max() if values.any() else values
    return values / np.sqrt(values @ values) if values.any() else None


def correlation(x, y, min_overlap):
    shared = ~np.isnan(x) & ~np.isnan(y)
    if shared.sum() < min_overlap or (a := unit(x[shared])) is None or (b := unit(y[shared])) is None:
        return np.nan, shared.sum()
    return float(a @ b), shared.sum()


def correlations(values):
    """`oracles.correlations`, in which a series with holes takes part if it has the default `min_overlap`."""
    out, present, least = oracles.correlations(values), ~np.isnan(values), least_overlap(None, len(values))
    for column in np.flatnonzero(~present.all(axis=0)):
        shared = present & present[:, [column]]
        first = shared.argmax(axis=0), np.arange(values.shape[1])
        with np.errstate(all="ignore"):
            x, y = (
                np.where(shared, each - each[first], 0) for each in np.broadcast_arrays(values[:, [column]], values)
            )
            x, y = ((each - each.sum(axis=0) / shared.sum(axis=0)) * shared for each in (x, y))
            r = (x * y).sum(axis=0) / np.linalg.norm(x, axis=0) / np.linalg.norm(y, axis=0)
        out[column] = out[:, column] = np.where(shared.sum(axis=0) >= least, r, np.nan)
    return out


def residuals(values, factor):
    """Each series by least squares over its own steps."""
    out = np.full(values.shape, np.nan)
    for column, series in enumerate(values.T):
        if (own := ~np.isnan(np.column_stack([series, factor])).any(axis=1)).any():
            terms = np.column_stack([np.ones(own.sum()), factor[own]])
            out[own, column] = series[own] - terms @ np.linalg.lstsq(terms, series[own])[0]
    return out


def factor_of(values, remove, min_overlap):
    """A column for each."""
    remove = remove if isinstance(remove, list) else [remove]
    named = [factor for factor in remove if factor != "mean"]
    members = np.delete(values, named, axis=1)
    members = members[:, (~np.isnan(members)).sum(axis=0) >= min_overlap]
    means = [np.nanmean(members - np.nanmean(members, axis=0), axis=1)] if "mean" in remove else []
    return np.column_stack([values[:, named], *means])


def pairs(values, min_overlap, sign="both", max_lag=0, remove=None):
    """For prepared values: r, lag and overlap, by each pair that has an r."""
    factor = None if remove is None else factor_of(values, remove, min_overlap)
    windows = [slice(max_lag - lag, len(values) - lag) for lag in range(max_lag + 1)]
    windows = [values[steps] if factor is None else residuals(values[steps], factor[steps]) for steps in windows]
    found = {}
    for a, b in zip(*np.triu_indices(values.shape[1], 1), strict=True):
        for lag in sorted(range(-max_lag, max_lag + 1), key=lambda lag: (abs(lag), -lag)):
            r, overlap = correlation(windows[max(lag, 0)][:, a], windows[max(-lag, 0)][:, b], min_overlap)
            best = oracles.strength(found[a, b][0], sign) if (a, b) in found else -2
            if remove not in (a, b) and oracles.strength(r, sign) > best + 1e-10:
                found[a, b] = r, lag, overlap
    return found


def matrix(values, min_overlap, remove=None):
    out = np.full((values.shape[1],) * 2, np.nan)
    for (a, b), (r, _, _) in pairs(values, min_overlap, remove=remove).items():
        out[a, b] = out[b, a] = r
    return out
