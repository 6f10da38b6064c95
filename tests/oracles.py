"""Slow, obvious versions of the definitions."""

import math
from itertools import pairwise

import numpy as np
from scipy.stats import rankdata


def prepared(values, transform="none", max_gap=0, opens=None):
    sessions = np.zeros(len(values)) if opens is None else np.cumsum(opens)
    if transform == "rate":
        return np.column_stack([_rates(series, max_gap, sessions) for series in np.array(values, dtype=float).T])
    filled = np.array(values, dtype=float)
    for series in filled.T:
        missing = 0
        for step, value in enumerate(series):
            missing = missing + 1 if np.isnan(value) else 0
            if np.isinf(value) or (value <= 0 and transform in ("returns", "log-returns")):
                series[step] = np.nan
            elif 0 < missing <= max_gap and step:
                series[step] = series[step - 1]
    before = np.vstack([np.full(filled.shape[1], np.nan), filled[:-1]])
    for column, series in enumerate(np.array(values, dtype=float).T if opens is not None else ()):
        for earlier, step in pairwise(np.flatnonzero(~np.isnan(series))):
            if sessions[earlier] != sessions[step] and not np.isnan(before[step, column]):
                before[step, column] = filled[step, column]
    return {
        "none": lambda: filled,
        "diff": lambda: filled - before,
        "returns": lambda: filled / before - 1,
        "log-returns": lambda: np.log(filled / before),
    }[transform]()


def _rates(counter, max_gap, sessions):
    """Each reading sets the rate until the next. The first of a session measures nothing."""
    rates, measured = np.full(len(counter), np.nan), -1
    for earlier, step in pairwise(np.flatnonzero(~np.isnan(counter))):
        old, new = counter[earlier], counter[step]
        usable = 0 <= old < np.inf and 0 <= new < np.inf and step - earlier <= max_gap + 1
        if usable and sessions[earlier] != sessions[step]:
            rate = rates[step - 1]
        else:
            rate, measured = (new if new < 0.9 * old else new - old) / (step - earlier) if usable else np.nan, step
        rates[step:] = np.nan
        rates[step : min(step + max_gap + 1, measured + max_gap + 2)] = rate
    return rates


def standardised(window):
    """Columns with mean 0 and length 1; NaN for a series that sits out."""
    with np.errstate(all="ignore"):
        centred = window - window[0]
        centred = centred - centred.mean(axis=0)
        centred = centred / np.abs(centred).max(axis=0)
        return centred / np.sqrt((centred**2).sum(axis=0))


def residuals(window, remove=None, measure="pearson"):
    """Standardised, after least squares on a constant and the factors: "mean", a column, or a list of those."""
    if measure == "spearman":
        return standardised(rankdata(window if remove is None else residuals(window, remove), axis=0))
    unit = standardised(window)
    if remove is None:
        return unit
    present, left = ~np.isnan(unit).any(axis=0), np.full(unit.shape, np.nan)
    design, remove = np.ones(len(window)), remove if isinstance(remove, list) else [remove]
    present[[factor for factor in remove if factor != "mean"]] = False
    for factor in remove:
        members = window[:, present] if factor == "mean" else window[:, [factor]]
        if np.isnan(members).any() or (factor == "mean" and present.sum() < 3):
            return left
        total = np.array([math.fsum([*step, *-members[0]]) for step in members])
        design = np.column_stack([design, np.nan_to_num(standardised(total))])
    left[:, present] = unit[:, present] - design @ np.linalg.lstsq(design, unit[:, present])[0]
    lengths = np.linalg.norm(left, axis=0)
    return left / np.where(lengths > 1e-7, lengths, np.nan)


def correlations(window, remove=None, measure="pearson"):
    unit = residuals(window, remove, measure)
    return unit.T @ unit


def windows(values, window, every=1, transform="none", max_gap=None, opens=None):
    """Each evaluated step, with its window of prepared values."""
    ready = prepared(values, transform, window // 10 if max_gap is None else max_gap, opens)
    for step in range(window - (transform == "none"), len(ready), every):
        yield step, ready[step + 1 - window : step + 1]


def lagged_correlations(
    values, window, max_lag, every=1, transform="none", max_gap=None, remove=None, measure="pearson"
):
    """Each evaluated step, with r at `[max_lag + lag, a, b]` for b following a by `lag` steps."""
    gap = window // 10 if max_gap is None else max_gap
    for step, recent in windows(values, window + max_lag, every, transform, gap):
        latest, *earlier = (residuals(recent[max_lag - lag :][:window], remove, measure) for lag in range(max_lag + 1))
        following = [unit.T @ latest for unit in earlier]
        yield step, np.array([*(matrix.T for matrix in following[::-1]), latest.T @ latest, *following])


def strength(r, sign="both"):
    return {"both": np.abs(r), "positive": r, "negative": -r}[sign]


def compare(pairs, matrix, threshold, sign="both"):
    """Assert that every pair is true and exact; return how many true ones there are, and how many are missing."""
    assert (pairs.a < pairs.b).all()
    assert (np.diff(pairs.a * len(matrix) + pairs.b) > 0).all()
    expected = matrix[pairs.a, pairs.b]
    assert (np.abs(pairs.correlation - expected) < 1e-6).all()
    assert (np.abs(pairs.correlation) <= 1).all()
    assert (strength(expected, sign) >= threshold - 1e-9).all()
    above, below = matrix >= threshold + 1e-9, matrix <= -threshold - 1e-9
    true = np.count_nonzero(np.triu({"both": above | below, "positive": above, "negative": below}[sign], 1))
    return true, true - int((strength(expected, sign) >= threshold + 1e-9).sum())


def compare_lagged(found, expected, threshold, sign):
    """`compare`, for every window of `lagged_correlations`, with each pair at its best lag."""
    true = missed = 0
    for pairs, (step, by_lag) in zip(found, expected, strict=True):
        assert pairs.step == step
        at_lag = by_lag[pairs.lag + len(by_lag) // 2, pairs.a, pairs.b]
        assert (np.abs(pairs.correlation - at_lag) < 1e-6).all()
        best = np.nan_to_num(strength(by_lag, sign), nan=-1).max(axis=0)
        assert (np.abs(strength(at_lag, sign) - best[pairs.a, pairs.b]) < 1e-9).all()
        assert (pairs.a < pairs.b).all() and (best[pairs.a, pairs.b] >= threshold - 1e-9).all()
        expected = np.triu(best >= threshold + 1e-9, 1)
        true, missed = true + expected.sum(), missed + expected.sum() - expected[pairs.a, pairs.b].sum()
    return true, missed


def without_each_step(values, factor=None):
    """A column for each step: the other steps, less their own fit of the factor, standardised."""
    others = np.array([np.delete(np.arange(len(values)), step) for step in range(len(values))]).T
    left = standardised(values[others])
    if factor is not None:
        unit = np.nan_to_num(standardised(factor[others]))
        left -= unit * (left * unit).sum(axis=0)
    lengths = np.linalg.norm(left, axis=0)
    return left / np.where(lengths > 1e-7, lengths, np.nan)


def factor_of(window, remove):
    if remove != "mean":
        return None if remove is None else window[:, remove]
    members = window[:, ~np.isnan(standardised(window)).any(axis=0)]
    return np.array([math.fsum([*step, *-members[0]]) for step in members])


def has_support(recent, a, b, r, release, remove=None, lag=0, length=None):
    """Of a pair in which `b` follows `a` by `lag`, in windows of `length` that end with the `recent` steps."""
    first, second = (recent[: len(recent) - max(0, delay)][-(length or len(recent)) :] for delay in (lag, -lag))
    x, y = (without_each_step(window[:, i], factor_of(window, remove)) for window, i in ((first, a), (second, b)))
    return (np.sign(r) * (x * y).sum(axis=0) >= max(release - 1e-7, 1e-7)).all()


def pair_alerts(values, names, threshold, release, sign="both", remove=None, support=True, **window):
    """(step, type, a, b, reason) of every alert."""
    alerts, opened = [], set()
    for step, recent in windows(values, **window):
        size = strength(r := correlations(recent, remove), sign)
        for a, b in zip(*np.triu_indices(len(names), 1), strict=True):
            pair = tuple(sorted((names[a], names[b])))
            if pair not in opened and size[a, b] >= threshold:
                if not support or has_support(recent, a, b, r[a, b], release, remove):
                    opened.add(pair)
                    alerts.append((step, "pair.formed", *pair, None))
            elif pair in opened and not size[a, b] >= release:
                opened.remove(pair)
                alerts.append((step, "pair.broken", *pair, "sat-out" if np.isnan(size[a, b]) else "fell"))
    return sorted(alerts)
