"""How far each series went in a period, as a multiple of the furthest that it had gone before."""

import numpy as np

from comove.base.arrays import Floats
from comove.kernels.jit import inner_kernel, kernel
from comove.kernels.windows.transforms import LARGEST

SHIFT, SPIKE, VOLATILITY, FLAT, GAP = range(5)
FEWEST_BEFORE = 8
# So many steps may repeat or lack a value, even in a series where none has before.
_CHANCE_RUN = 3
# What a series scores for the first move that it makes, whose size there is nothing to compare with.
_FIRST_MOVE = 2.0
# A level is the mean of a stretch, of which the period has at least two and the time before it four.
_IN_PERIOD, _IN_BASELINE = 2, 4
_RESETS, _ROUNDING = 0.02, 1e-12


@inner_kernel
def _tidy(row: Floats, first: int) -> None:
    """Make holes of unusable values, and turn a counter into its increases."""
    rises, falls, last = 0, 0, np.nan
    for at in range(len(row)):
        if not abs(row[at]) <= LARGEST:
            row[at] = np.nan
        elif at < first:
            rises, falls, last = rises + (row[at] > last), falls + (row[at] < last), row[at]
    if rises >= FEWEST_BEFORE and falls <= _RESETS * rises:
        last, since = np.nan, 0
        for at in range(len(row)):
            value = row[at]
            if not np.isnan(value):
                row[at] = (value - last) / (at - since) if value >= last else np.nan
                last, since = value, at


@inner_kernel
def _furthest(sums: Floats, width: int, start: int, stop: int, centre: float) -> float:
    """How far from `centre` a mean of `width` values in a row gets. `sums` are the values' running sums."""
    furthest = 0.0
    for at in range(start, stop - width + 1):
        furthest = max(furthest, abs(sums[at + width] - sums[at] - width * centre))
    return furthest / width


@inner_kernel
def _excess(sums: Floats, width: int, split: int, count: int, centre: float, rounding: float) -> float:
    before, during = _furthest(sums, width, 0, split, centre), _furthest(sums, width, split, count, centre)
    return during / before if before > rounding else _FIRST_MOVE * (during > rounding)


@inner_kernel
def _longest_runs(row: Floats, start: int, stop: int) -> tuple[int, int]:
    """Of values that repeat the last one, and of steps with no value."""
    flat, gap, longest_flat, longest_gap, last = 0, 0, 0, 0, np.nan
    for at in range(start, stop):
        if np.isnan(row[at]):
            gap += 1
        else:
            flat, gap, last = (flat + 1) * (row[at] == last), 0, row[at]
        longest_flat, longest_gap = max(longest_flat, flat), max(longest_gap, gap)
    return longest_flat, longest_gap


@kernel
def score(rows: Floats, first: int) -> Floats:
    """For series x steps, whose period starts at `first`: each one's score, kind, and value before and during it.

    They are NaN for a series with too few values before. `rows` is overwritten.
    """
    steps, found = rows.shape[1], np.full((len(rows), 4), np.nan)
    levels, moves = np.zeros(steps + 1), np.zeros(steps + 1)
    for series in range(len(rows)):
        row, count, split, began, origin, last, size = rows[series], 0, 0, 0, 0.0, 0.0, 0.0
        for value in row[:first]:
            size = max(size, abs(value)) if abs(value) <= LARGEST else size
        _tidy(row, first)
        for at in range(steps):
            value = row[at]
            if not np.isnan(value):
                if not count:
                    began, origin, last = at, value, value
                levels[count + 1], moves[count + 1] = levels[count] + (value - origin), moves[count] + abs(value - last)
                count, split, last = count + 1, split + (at < first), value
        if split < FEWEST_BEFORE:
            continue
        centre, rounding = levels[split] / split, _ROUNDING * size
        width = max(1, min((count - split) // _IN_PERIOD, split // _IN_BASELINE))
        recent = (levels[split] - levels[split - width]) / width
        shift = _excess(levels, width, split, count, centre, rounding)
        spike = max(_excess(levels, 1, split, count, centre, rounding), _excess(moves, 1, split, count, 0.0, rounding))
        volatility = _excess(moves, width, split, count, 0.0, rounding)

        # Each of these raises the others' scores too, so the kind goes by what the period looks like.
        best, peak = max(shift, spike, volatility), _furthest(levels, 1, split, count, recent)
        kind = SPIKE
        if width > 1 and 2 * _furthest(levels, width, split, count, recent) > peak:
            kind = SHIFT
        elif volatility > 1 and width * _furthest(moves, width, split, count, 0.0) > 6 * peak:
            kind = VOLATILITY
        (usual_flat, usual_gap), (flat, gap) = _longest_runs(row, began, first), _longest_runs(row, first, steps)
        flatness = flat / (usual_flat + _CHANCE_RUN)
        if flatness > best or (flatness > 1 and 2 * flat > steps - first):
            best, kind = max(best, flatness), FLAT
        if gap > best * (usual_gap + _CHANCE_RUN):
            best, kind = gap / (usual_gap + _CHANCE_RUN), GAP

        before, during = origin + recent, origin + (levels[count] - levels[split]) / (count - split)
        if kind == SPIKE:
            for value in row[first:]:
                during = value if abs(value - before) > abs(during - before) else during
        found[series, 0], found[series, 1], found[series, 2], found[series, 3] = best, kind, before, during
    return found
