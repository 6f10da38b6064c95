"""Scores for many series: how far each newest distance lies beyond that series' own recent ones."""

import math
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints, Singles
from comove.kernels.discords.distance import signed
from comove.kernels.discords.nearest import (
    CYCLE,
    FLAT,
    LENGTHS,
    LEVEL,
    LONG_SHAPE,
    LONGEST,
    PART,
    SEGMENT,
    SHAPE,
    SHAPE_LENGTH,
    SPIKE,
    STRIDE,
    Query,
    nearest_subsequences,
    nearest_value,
    part_means,
    rescale,
    segment_sizes,
    unit_of,
)
from comove.kernels.discords.search import drop_oldest
from comove.kernels.jit import inner_kernel, kernel, loop_kernel

# The past that a distance is held against is the peak of each of `PEAKS` stretches of `STRETCH` steps.
STRETCH, PEAKS = 32, 32
_LEAST_PEAKS, _LEAST_VALUES = 3, 48
WARM_UP = _LEAST_VALUES + _LEAST_PEAKS * STRETCH
# After a break that moved a series, a view is silent for this long. By then enough of its peaks come from there.
RELEARNING = (6 * STRETCH, 0, 6 * STRETCH, 3 * LENGTHS[CYCLE])
_MOVED = 0.5
MOST_SCORE = 100.0

# A cycle counts while its distance is still growing, and not for as long as a brief event lies within it.
_GROWING = 1.05
_LEAST_TURNS, _YOUNG, _STILL = 8, 1800, 750
_MATURE = 32  # Segments.
_LEAST_RUN, _LONGEST_RUN, _LEAST_CHANGES = 16, 2048, 16

# An event ends when `QUIET` steps pass with no score above 1. Within one, a rise to `_STRONGER` times what was
# reached over `ONSET` steps ago is a new event.
QUIET, ONSET, _STRONGER = 100, 16, 3.0

_PADDING = 2 * STRIDE + LONGEST

# A series' counters: a bit for each of the latest steps that had a value, the last step of an event's onset, and
# for each view the last step of its silence after a break.
PRESENT, BEGINNING, SILENT_UNTIL = range(3)
NEW_COUNTERS = (0, *[-(1 << 40)] * (1 + len(LENGTHS)))


class Rule(NamedTuple):
    """The constants that matter most on labelled data. `benchmarks.discord_alerts` cross-validates them."""

    # However regular its past, a value may stray by this share of the range, or of the mean change per step.
    of_range: float = 0.03
    of_change: float = 0.45
    # The range counts up to so many times that of an ordinary segment, or one wild value would deafen a series.
    most_range: float = 5.0
    # The quantile of the peaks that is a subsequence's baseline.
    high: float = 0.9


class Past(NamedTuple):
    """Each array has a row for each series."""

    values: Floats
    distances: Floats  # By view, and step within a stretch.
    peaks: Floats  # By step within a stretch, view and stretch.
    scores: Floats  # The last `QUIET`, in a ring.
    counters: Ints


class Block(NamedTuple):
    """Steps whose filled values end at slot `stop` of the past's.

    `ages` count each series' steps since it resumed after a break. Up to an age of `opening`, nothing is scored.
    """

    stop: int
    missing: Flags
    ages: Ints
    opening: Ints
    first_step: int


class Scores(NamedTuple):
    """Steps by series: the highest score, and the view, the distance and the baseline that gave it."""

    scores: Floats
    views: Array
    distances: Floats
    baselines: Floats


class Scratch(NamedTuple):
    """The window in float32 and the means of its parts, each after `_PADDING`; the results by view; segments."""

    scaled: Singles
    means: Singles
    query: Query
    distances: Floats
    steps: Ints
    sizes: Floats


def scratch_for(size: int) -> Scratch:
    return Scratch(
        np.full(_PADDING + size, np.nan, np.float32),
        np.full(_PADDING + size // PART, np.nan, np.float32),
        Query(np.empty(LONGEST, np.int64), np.empty(LONGEST, np.float32)),
        np.empty(len(LENGTHS)),
        np.empty(len(LENGTHS), np.int64),
        np.empty((3, size // SEGMENT)),
    )


@inner_kernel
def _has_enough(window: Floats) -> bool:
    count = 0
    for back in range(1, len(window) + 1):
        count += not math.isnan(window[-back])
        if count == _LEAST_VALUES:
            return True
    return False


@inner_kernel
def _run(window: Floats, most: int) -> int:
    """For how many steps it has had its newest value."""
    steps = 1
    while steps < most and window[-1 - steps] == window[-1]:
        steps += 1
    return steps


@loop_kernel
def _nearest(scaled: Singles, present: int, span: int, query: Query) -> tuple[float, float, int, int]:
    """The distances of the shape and the level, and how many steps of `span` each found `present`."""
    newest, first, shape_steps, steps = len(scaled) - 1, _PADDING, 0, 0
    for lag in range(min(span, LONGEST)):
        if present >> lag & 1 and not math.isnan(scaled[newest - lag]):
            query.lags[steps], query.negated[steps] = lag, -scaled[newest - lag]
            steps += 1
            shape_steps += lag < SHAPE_LENGTH
    if not shape_steps:
        return np.nan, np.nan, 0, 0
    while math.isnan(scaled[first]):
        first += 1
    shape, level = nearest_subsequences(scaled, first, newest, query, shape_steps, steps)
    return shape, level, shape_steps, steps


@inner_kernel
def _measure(window: Floats, present: int, span: int, scratch: Scratch) -> None:
    """Each view's distance, over the last `span` steps at most."""
    scaled, means, query, out, steps, _ = scratch
    unit = unit_of(window)
    rescale(window, unit, scaled[_PADDING:])
    if _run(window, 2 * LONGEST) == 2 * LONGEST:
        out[:] = 0.0
    else:
        out[SPIKE] = nearest_value(scaled, _PADDING, len(scaled) - 1)
        out[SHAPE], out[LEVEL], steps[SHAPE], steps[LEVEL] = _nearest(scaled, present, span, query)
    part_means(scaled[len(scaled) - PART * (len(means) - _PADDING) :], means[_PADDING:])
    _, out[CYCLE], _, steps[CYCLE] = _nearest(means, signed(-1), span // PART, query)
    steps[SPIKE] = 1
    for view in range(len(out)):
        out[view] *= unit


@loop_kernel
def _ranked(values: Floats, rank: int) -> float:
    """`sorted(values)[rank]`. For so few, counting in vectors beats sorting."""
    found = -np.inf
    for value in values:
        below = 0
        for index in range(np.uint64(len(values))):
            below += values[index] < value
        found = max(found, value if below <= rank else found)
    return found


@inner_kernel
def _quantile(peaks: Floats, known: int, share: float) -> float:
    place, unknown = share * (known - 1), len(peaks) - known
    below = _ranked(peaks, unknown + int(place))
    return below + (place - int(place)) * (_ranked(peaks, unknown + int(place) + 1) - below)


@inner_kernel
def _usual(peaks: Floats, share: float, distance: float) -> tuple[float, float]:
    """The peaks' median, and their quantile at `share`. Both are infinite where `distance` is plainly below that."""
    known = higher = 0
    for peak in peaks:
        known += peak >= 0
        higher += peak >= distance
    if known < _LEAST_PEAKS or higher >= known - int(share * (known - 1)):
        return np.inf, np.inf
    return _quantile(peaks, known, 0.5), _quantile(peaks, known, share)


@inner_kernel
def _in_first_cycles(window: Floats) -> bool:
    """Whether a young series has seldom changed direction. A slow cycle is all new until it has come round.

    One that began by standing still for long is no cycle.
    """
    values = turns = still = 0
    direction = 0.0
    for back in range(1, len(window)):
        change = np.sign(window[-back] - window[-back - 1])
        values += not math.isnan(change)
        still += change == 0
        if abs(change) == 1:
            turns, direction, still = turns + (change == -direction), change, 0
        if turns == _LEAST_TURNS or values >= min(_YOUNG, len(window) // 2):
            return False
    return still < _STILL


@inner_kernel
def _tolerance(scaled: Singles, rule: Rule, sizes: Floats) -> float:
    """The least distance worth a word."""
    count = segment_sizes(scaled, _PADDING, sizes)
    highs, lows, changes = sizes[0, :count], sizes[1, :count], sizes[2, :count]
    extent = _ranked(highs, count - 1) - _ranked(lows, signed(0))
    ordinary = _ranked(highs, count - 1 - count // 4) - _ranked(lows, count // 4)
    if ordinary > 0:
        extent = min(extent, rule.most_range * ordinary)
    # Noise sets more records, and by more, while there are few values to hold it against.
    youth = max(_MATURE / count, 1) ** 0.25
    return float(max(rule.of_range * extent, youth * rule.of_change * _ranked(changes, count // 2)))


@inner_kernel
def _misalignment(means: Singles) -> float:
    """How far a cycle may be from its own repeat, which can lie half a part off."""
    squares = 0.0
    for back in range(1, LONGEST):
        change = np.float64(means[-back] - means[-back - 1])
        squares += 0.0 if math.isnan(change) else change * change
    return math.sqrt(squares / LONGEST) / 2


@loop_kernel
def longest_run(earlier: Floats) -> tuple[int, int]:
    """The most steps in a row with one value, and the first of them. None counts in a series that seldom moves."""
    longest = start = run = changes = 0
    for step in range(1, len(earlier)):
        run = run + 1 if earlier[step] == earlier[step - 1] else 0
        changes += abs(earlier[step] - earlier[step - 1]) > 0
        if run + 1 >= longest and not math.isnan(earlier[step]):
            longest, start = run + 1, step - run
    return (longest, start) if changes >= _LEAST_CHANGES else (_LONGEST_RUN, 0)


@inner_kernel
def _keep(found: Scores, step: int, series: int, view: int, distance: float, baseline: float, margin: float) -> None:
    score = min((distance - baseline) / margin, MOST_SCORE)
    if score > found.scores[step, series]:
        found.scores[step, series], found.views[step, series] = score, view
        found.distances[step, series], found.baselines[step, series] = distance, baseline


@inner_kernel
def _named(view: int, scratch: Scratch) -> int:
    """A level's distance is that of a shape if half of it remains in the newest steps with their mean taken out."""
    distances, steps = scratch.distances, scratch.steps
    is_shape = distances[SHAPE] * math.sqrt(2 * steps[SHAPE]) > distances[LEVEL] * math.sqrt(steps[LEVEL])
    return LONG_SHAPE if view == LEVEL and is_shape else view


@loop_kernel
def score(
    block: Block, size: int, rule: Rule, past: Past, found: Scores, scratch: Scratch, start: int, stop: int
) -> None:
    """Score the block for series `start:stop`, whose windows have `size` steps."""
    for series in range(start, stop):
        values, counters, distances = past.values[series], past.counters[series], past.distances[series]
        for step in range(len(block.ages)):
            end, now = block.stop - len(block.ages) + step + 1, block.first_step + step
            window, age = values[end - size : end], block.ages[step, series]
            opening = age <= block.opening[step]
            stretch, phase = divmod(now, STRETCH)
            present = not (block.missing[step, series] or math.isnan(window[-1]))
            counters[PRESENT] = (counters[PRESENT] << 1 | present) & ((1 << LONGEST) - 1)
            measured = present and _has_enough(window)
            scratch.distances[:] = np.nan
            if measured:
                _measure(window, counters[PRESENT], age + 1, scratch)
            tolerance = np.nan
            for view in range(len(LENGTHS)):
                distance, peaks = scratch.distances[view], past.peaks[series, phase, view]
                # Part of a cycle is nearer to the past than a whole one, and would make that stand out.
                whole = view != CYCLE or scratch.steps[view] == LONGEST
                share = 0.5 if view == SPIKE else rule.high
                median, high = _usual(peaks, share, distance) if distance > 0 else (np.inf, np.inf)
                if distance > high:
                    if math.isnan(tolerance):
                        young = _in_first_cycles(window)
                        tolerance = (
                            np.inf if young else _tolerance(scratch.scaled, rule, scratch.sizes) * unit_of(window)
                        )
                    # Noise averages out, so a subsequence may stray less in each step.
                    margin = high - median + tolerance / scratch.steps[view] ** (1 / 6)
                    if view == CYCLE:
                        margin += _misalignment(scratch.means) * unit_of(window)
                    if opening or age < LENGTHS[view]:
                        if distance - high > _MOVED * margin:
                            counters[SILENT_UNTIL + view] = now - age + RELEARNING[view]
                    elif now > counters[SILENT_UNTIL + view] and (
                        view != CYCLE or (whole and distance > _GROWING * peaks[(stretch - 1) % PEAKS] >= 0)
                    ):
                        _keep(found, step, series, _named(view, scratch), distance, high, margin)
                distances[view, phase], peak = distance if whole else np.nan, -1.0
                for earlier in distances[view]:
                    peak = earlier if earlier > peak else peak
                peaks[stretch % PEAKS] = peak
            run = _run(window, min(size, age + 1)) if measured and not opening else 0
            if _LEAST_RUN < run < size:
                usual = max(longest_run(window[:-run])[0], _LEAST_RUN)
                if run <= 4 * usual and usual < _LONGEST_RUN:
                    _keep(found, step, series, FLAT, float(run), float(usual), float(usual))


@kernel
def mark_alerts(scores: Floats, first_step: int, least: float, past: Past, alerts: Flags) -> None:
    recent, counters = past.scores, past.counters
    for step in range(len(scores)):
        now = first_step + step
        for series in range(scores.shape[1]):
            if scores[step, series] > least:
                reached = 0.0
                for back in range(ONSET, QUIET + 1):
                    reached = max(reached, recent[series, (now - back) % QUIET])
                if reached <= least or scores[step, series] > _STRONGER * reached:
                    alerts[step, series] = now - counters[series, BEGINNING] > ONSET
                    counters[series, BEGINNING] = now
            recent[series, now % QUIET] = scores[step, series]


@kernel
def keep_last(values: Floats, filled: int, size: int) -> None:
    for row in values:
        drop_oldest(row[:filled], filled - size)
