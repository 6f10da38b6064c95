"""Discords and alerts by brute force, and awkward series to try them on."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

KINDS = ("noise", "walk", "holes", "flats", "offset", "spikes", "jump", "repeats", "counts", "decay")


def awkward_series(kind, steps, rng):
    noise = rng.normal(size=steps)
    values = noise.cumsum()
    spots = rng.integers(0, steps, 4)
    if kind == "noise":
        return noise
    if kind == "offset":
        return values + 1e9
    if kind == "jump":
        return values + 1e9 * (np.arange(steps) // (steps // 5) % 2)
    if kind == "counts":
        return rng.poisson(0.15, steps).astype(float)
    if kind == "decay":
        return noise * 0.8 ** (np.arange(steps) % 150)
    if kind == "repeats":
        values = np.resize(noise[:13], steps)
        values[spots] += 3
    for spot in spots:
        if kind == "holes":
            values[spot : spot + rng.choice([1, 2, 5, 70])] = np.nan
        elif kind == "flats":
            values[spot : spot + rng.integers(5, 45)] = 0.3
        elif kind == "spikes":
            values[spot] = 1e13 * rng.normal()
    return values


def awkward_block(steps, seed):
    rng = np.random.default_rng(seed)
    return np.column_stack([awkward_series(kind, steps, rng) for kind in KINDS])


def filled(values, max_gap):
    out, missed = np.array(values, float), 0
    for step in range(1, len(out)):
        missed = missed + 1 if np.isnan(values[step]) else 0
        if 0 < missed <= max_gap:
            out[step] = out[step - 1]
    return out


def distance_matrix(values, length, noise_floor=2.0, min_deviation=0.0, normalize=True, max_gap=None):
    """Between all subsequences. Infinite where two may not be neighbours."""
    shapes = sliding_window_view(filled(values, length // 10 if max_gap is None else max_gap), length)
    if normalize:
        shapes = shapes - shapes[:, :1]
        shapes = shapes - shapes.mean(axis=1, keepdims=True)
        floor = np.maximum(noise_floor * np.abs(np.diff(shapes)).mean(axis=1), min_deviation)
        deviation = np.maximum(shapes.std(axis=1), floor)
        shapes = shapes / np.where(deviation == 0, 1, deviation)[:, None]
    distances = np.array([np.linalg.norm(shapes - shape, axis=1) for shape in shapes])
    starts = np.arange(len(shapes))
    distances[np.isnan(distances) | (abs(starts - starts[:, None]) < length)] = np.inf
    return distances


def profile(distances, first, stop):
    """Each subsequence's distance to its nearest neighbour in `first:stop`; -1 if it has none."""
    nearest = distances[first:stop, first:stop].min(axis=1)
    return np.where(np.isinf(nearest), -1, nearest)


def assert_are_discords(found, distances, first, stop, length, top, epsilon=0.0):
    """`found` has rows of start, distance and neighbour. Any of several tied answers passes."""
    nearest = profile(distances, first, stop)
    for start, distance, neighbor in found:
        slack = 1e-6 * distance + (1e-4 if distance < 0.1 else 0)
        assert first <= start < stop and first <= neighbor < stop
        assert abs(distance - distances[start, neighbor]) <= 1e-9 * (1 + distance)
        assert abs(distance - nearest[start - first]) <= slack
        assert distance * (1 + epsilon) >= nearest.max() - slack
        nearest[max(start - first - length + 1, 0) : start - first + length] = -1
    assert len(found) == top or (len(found) < top and nearest.max() < 0)


def alerts(values, length, window, margin, **settings):
    """Rows of step, distance and baseline."""
    values = np.concatenate([np.full(window, np.nan), values])
    distances = distance_matrix(values, length, **settings)
    prepared = filled(values, length // 10)
    found, last_stood_out = [], -np.inf
    for newest in range(window, len(distances)):
        first, stop = newest + length - window, newest - length + 1
        row = distances[newest, first:stop]
        if 2 * np.isfinite(row).sum() < len(row):
            continue
        baseline, least = profile(distances, first, stop).max(), 0.05 * np.sqrt(length)
        if not settings.get("normalize", True):
            least *= prepared[newest : newest + length].std()
        if row.min() > max((1 + margin) * baseline, least):
            if newest - last_stood_out > length and baseline >= 0:
                found.append((newest + length - 1 - window, row.min(), baseline))
            last_stood_out = newest
    return found
