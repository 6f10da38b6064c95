"""Scores for many series: how far each newest distance lies beyond that series' own recent ones."""

import math
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints, Singles
from comove.kernels.discords.distance import signed
from comove.kernels.discords.nearest import (
    FLAT,
    LENGTHS,
    LEVEL,
    LONGEST,
    SEGMENT,
    SHAPE,
    SHAPE_LENGTH,
    SPIKE,
    STRIDE,
    Query,
    nearest_subsequences,
    nearest_value,
    rescale,
    segment_sizes,
    unit_of,
)
from comove.kernels.discords.search import drop_oldest
from comove.kernels.jit import kernel

# The past that a distance is held against is the peak of each of `PEAKS` stretches of `STRETCH` steps.
STRETCH, PEAKS = 32, 32
_LEAST_PEAKS, _LEAST_VALUES = 3, 48
WARM_UP = _LEAST_VALUES + _LEAST_PEAKS * STRETCH
# After this long at a new level, enough of the peaks come from there.
RELEARNING = 6 * STRETCH
MOST_SCORE = 100.0

_GLITCH = 10.0
_LEAST_TURNS, _YOUNG = 8, 1500
_LEAST_RUN, _LONGEST_RUN, _LEAST_CHANGES = 16, 2048, 16
_MOVED = 0.5

_PADDING = 2 * STRIDE + LONGEST

# An event alerts a second time if it grows this strong later on.
_STRONG = 8.0

# A series' counters. PRESENT has a bit for each of the latest steps that had a value. The others are the last step
# of its getting used to a new level, and the last at which it stood out, stood out strongly, and began an event.
PRESENT, RELEARNS_UNTIL, STOOD_OUT, STOOD_OUT_STRONGLY, BEGAN = range(5)
NEW_COUNTERS = (0, *[-(1 << 40)] * 4)


class Rule(NamedTuple):
    """The constants that were chosen on labelled data. `benchmarks.discord_alerts` cross-validates them."""

    # However regular its past, a value may stray by this share of the range, or of the mean change per step.
    of_range: float = 0.03
    of_change: float = 0.45
    # A subsequence may stray less in each step: by that, over its length to this power.
    power: float = 1 / 6
    # The quantile of the peaks that is a subsequence's baseline.
    high: float = 0.9
    # An event goes on until this many steps pass in which nothing stands out.
    quiet: int = 100


class Past(NamedTuple):
    """Each array has a row for each series."""

    values: Floats
    distances: Floats  # By kind, and step within a stretch.
    peaks: Floats  # By step within a stretch, kind and stretch.
    counters: Ints


class Block(NamedTuple):
    """Steps whose filled values end at slot `stop` of the past's. `ages` count the steps since the last break."""

    stop: int
    missing: Flags
    ages: Ints
    opening: Flags
    first_step: int


class Scores(NamedTuple):
    """Steps by series: the highest score, its kind, and the distance and the baseline that gave it."""

    scores: Floats
    kinds: Array
    distances: Floats
    baselines: Floats


@kernel
def _has_enough(window: Floats) -> bool:
    count = 0
    for back in range(1, len(window) + 1):
        count += not math.isnan(window[-back])
        if count == _LEAST_VALUES:
            return True
    return False


@kernel
def _run(window: Floats, most: int) -> int:
    """For how many steps it has had its newest value."""
    steps = 1
    while steps < most and window[-1 - steps] == window[-1]:
        steps += 1
    return steps


@kernel
def _measure(window: Floats, present: int, span: int, scaled: Singles, query: Query, out: Floats, steps: Ints) -> None:
    """Each kind's distance, and how many steps it compares: those of the last `span` that had a value."""
    newest, count = _PADDING + len(window) - 1, 0
    for lag in range(min(span, LONGEST)):
        if present >> lag & 1:
            query.lags[count] = lag
            count += 1
        if lag < SHAPE_LENGTH:
            steps[SHAPE] = count
    steps[SPIKE], steps[LEVEL] = 1, count
    if _run(window, 2 * LONGEST) == 2 * LONGEST:
        out[:] = 0.0
        return
    unit = unit_of(window)
    rescale(window, unit, scaled[_PADDING:])
    for index in range(count):
        query.negated[index] = -scaled[newest - query.lags[index]]
    first = _PADDING
    while math.isnan(scaled[first]):
        first += 1
    shape, level = nearest_subsequences(scaled, first, newest, query, steps[SHAPE], count)
    out[SPIKE], out[SHAPE], out[LEVEL] = nearest_value(scaled, first, newest) * unit, shape * unit, level * unit


@kernel
def _ranked(values: Floats, rank: int) -> float:
    """`sorted(values)[rank]`. For so few, counting in vectors beats sorting."""
    found = -np.inf
    for value in values:
        below = 0
        for index in range(np.uint64(len(values))):
            below += values[index] < value
        found = max(found, value if below <= rank else found)
    return found


@kernel
def _quantile(peaks: Floats, known: int, share: float) -> float:
    place, unknown = share * (known - 1), len(peaks) - known
    below = _ranked(peaks, unknown + int(place))
    return below + (place - int(place)) * (_ranked(peaks, unknown + int(place) + 1) - below)


@kernel
def _usual(peaks: Floats, share: float, distance: float) -> tuple[float, float]:
    """The peaks' median, and their quantile at `share`. Both are infinite where `distance` is plainly below that."""
    known = higher = 0
    for peak in peaks:
        known += peak >= 0
        higher += peak >= distance
    if known < _LEAST_PEAKS or higher >= known - int(share * (known - 1)):
        return np.inf, np.inf
    return _quantile(peaks, known, 0.5), _quantile(peaks, known, share)


@kernel
def _in_first_cycles(window: Floats) -> bool:
    """Whether a young series has seldom changed direction. A slow cycle is all new until it has come round."""
    values = turns = 0
    direction = 0.0
    for back in range(1, len(window)):
        change = np.sign(window[-back] - window[-back - 1])
        values += not math.isnan(change)
        if abs(change) == 1:
            turns, direction = turns + (change == -direction), change
        if turns == _LEAST_TURNS or values >= min(_YOUNG, len(window) // 2):
            return False
    return True


@kernel
def _tolerance(scaled: Singles, rule: Rule, sizes: Floats) -> float:
    """The least distance worth a word. One wild value raises it only so far, or the series would be deaf after it."""
    count = segment_sizes(scaled, _PADDING, sizes)
    highs, lows, changes = sizes[0, :count], sizes[1, :count], sizes[2, :count]
    extent = highs.max() - lows.min()
    # One event can straddle two segments.
    ordinary = _ranked(highs, count - 3) - _ranked(lows, signed(2))
    if count > 4 and ordinary > 0:
        extent = min(extent, _GLITCH * ordinary)
    return float(max(rule.of_range * extent, rule.of_change * _ranked(changes, count // 2)))


@kernel
def longest_run(earlier: Floats) -> tuple[int, int]:
    """The most steps in a row with one value, and the first of them. None counts in a series that seldom moves."""
    longest = start = run = changes = 0
    for step in range(1, len(earlier)):
        run = run + 1 if earlier[step] == earlier[step - 1] else 0
        changes += abs(earlier[step] - earlier[step - 1]) > 0
        if run + 1 >= longest and not math.isnan(earlier[step]):
            longest, start = run + 1, step - run
    return (longest, start) if changes >= _LEAST_CHANGES else (_LONGEST_RUN, 0)


@kernel
def _keep(found: Scores, step: int, series: int, kind: int, distance: float, baseline: float, margin: float) -> None:
    score = min((distance - baseline) / margin, MOST_SCORE)
    if score > found.scores[step, series]:
        found.scores[step, series], found.kinds[step, series] = score, kind
        found.distances[step, series], found.baselines[step, series] = distance, baseline


@kernel
def score(block: Block, size: int, rule: Rule, past: Past, found: Scores, start: int, stop: int) -> None:
    """Score the block for series `start:stop`, whose windows have `size` steps."""
    scaled = np.full(_PADDING + size, np.nan, np.float32)
    query = Query(np.empty(LONGEST, np.int64), np.empty(LONGEST, np.float32))
    newest, steps = np.empty(len(LENGTHS)), np.empty(len(LENGTHS), np.int64)
    sizes = np.empty((3, size // SEGMENT))
    for series in range(start, stop):
        values, counters, distances = past.values[series], past.counters[series], past.distances[series]
        for step in range(len(block.ages)):
            end, now = block.stop - len(block.ages) + step + 1, block.first_step + step
            window, age, opening = values[end - size : end], block.ages[step], block.opening[step]
            stretch, phase = divmod(now, STRETCH)
            present = not (block.missing[step, series] or math.isnan(window[-1]))
            counters[PRESENT] = (counters[PRESENT] << 1 | present) & ((1 << LONGEST) - 1)
            measured = present and _has_enough(window)
            newest[:] = np.nan
            if measured:
                _measure(window, counters[PRESENT], age + 1, scaled, query, newest, steps)
            tolerance = np.nan
            for kind in range(len(LENGTHS)):
                distance, peaks = newest[kind], past.peaks[series, phase, kind]
                share = 0.5 if kind == SPIKE else rule.high
                median, high = _usual(peaks, share, distance) if distance > 0 else (np.inf, np.inf)
                if distance > high:
                    if math.isnan(tolerance):
                        young = _in_first_cycles(window)
                        tolerance = np.inf if young else _tolerance(scaled, rule, sizes) * unit_of(window)
                    margin = high - median + tolerance / steps[kind] ** rule.power
                    after_break = opening or age < LENGTHS[kind]
                    if kind != SHAPE and after_break and distance - high > _MOVED * margin:
                        counters[RELEARNS_UNTIL] = now - age + RELEARNING
                    if not (after_break or (kind != SHAPE and now <= counters[RELEARNS_UNTIL])):
                        _keep(found, step, series, kind, distance, high, margin)
                distances[kind, phase], peak = distance, -1.0
                for earlier in distances[kind]:
                    peak = earlier if earlier > peak else peak
                peaks[stretch % PEAKS] = peak
            run = _run(window, min(size, age + 1)) if measured and not opening else 0
            if _LEAST_RUN < run < size:
                usual = max(longest_run(window[:-run])[0], _LEAST_RUN)
                if run <= 4 * usual and usual < _LONGEST_RUN:
                    _keep(found, step, series, FLAT, float(run), float(usual), float(usual))


@kernel
def mark_alerts(scores: Floats, first_step: int, least: float, quiet: int, counters: Ints, alerts: Flags) -> None:
    for step in range(len(scores)):
        now = first_step + step
        for series in range(scores.shape[1]):
            if scores[step, series] > least:
                own = counters[series]
                if now - own[STOOD_OUT] > quiet:
                    alerts[step, series], own[BEGAN] = True, now
                own[STOOD_OUT] = now
                if scores[step, series] > _STRONG * least:
                    alerts[step, series] |= now - own[STOOD_OUT_STRONGLY] > quiet and now - own[BEGAN] >= LONGEST
                    own[STOOD_OUT_STRONGLY] = now


@kernel
def keep_last(values: Floats, filled: int, size: int) -> None:
    for row in values:
        drop_oldest(row[:filled], filled - size)
