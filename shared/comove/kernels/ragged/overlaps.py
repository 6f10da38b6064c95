"""Correlations over the steps that two series share. A step that a series lacks is NaN."""

import math
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove.kernels.jit import kernel, loop_kernel, vector_kernel
from comove.kernels.vectors import dot
from comove.kernels.windows.derived import centred_ranks
from comove.kernels.windows.moments import two_pass
from comove.kernels.windows.transforms import LARGEST

# A variance is a difference of sums over a series of length 1. If less than this is left, r would not be good to 1e-8.
_LEAST_LEFT = 1e-6
_ROWS_AT_ONCE = 16


class Sums(NamedTuple):
    """For a tile, whose series each have one of a few masks of steps.

    `rows` has each row's sum over each of the columns' masks, and below those its sum of squares. `columns` is the
    same, transposed. `counts` has the steps in both of two masks.
    """

    rows: Floats
    columns: Floats
    counts: Floats
    row_masks: Array
    column_masks: Array


@vector_kernel
def count_usable(values: Floats, least: float) -> int:
    count = 0
    for index in range(len(values)):
        count += (values[index] >= least) & (values[index] <= LARGEST)
    return count


@loop_kernel
def unfill(raw: Floats, max_gap: int, prepared: Floats, missed: Ints, carried: Ints, start: int, stop: int) -> None:
    """Take back what was carried into a gap that proved too long, or past a series' last value.

    `missed` is scratch, and starts at 0.
    """
    steps = len(raw)
    for step in range(steps + 1):
        for series in range(start, stop):
            if step < steps and math.isnan(raw[step, series]):
                missed[series] += 1
            elif missed[series]:
                first = step - missed[series]
                if first and (missed[series] > max_gap or step == steps):
                    carried[series] -= min(missed[series], max_gap) * (not math.isnan(prepared[first, series]))
                    for filled in range(first, min(step, first + max_gap)):
                        prepared[filled, series] = np.nan
                missed[series] = 0


@loop_kernel
def gather_shared(x: Floats, y: Floats, out: Floats) -> int:
    """Copy the steps that both have to the start of the two rows of `out`, and count them."""
    count = 0
    for step in range(len(x)):
        out[0, count], out[1, count] = x[step], y[step]
        count += (x[step] == x[step]) & (y[step] == y[step])
    return count


@loop_kernel
def varies(values: Floats) -> bool:
    step = 1
    while step < len(values) and not abs(values[step] - values[0]) > 1 / LARGEST:
        step += 1
    return step < len(values)


@kernel
def correlate_pairs(left: Floats, a: Ints, right: Floats, b: Ints) -> tuple[Floats, Ints]:
    """r and overlap of each row `a` with its row `b`. r is NaN if either is constant over the steps shared."""
    r, overlap, shared = np.empty(len(a)), np.empty(len(a), np.int64), np.empty((2, left.shape[1]))
    for pair in range(len(a)):
        overlap[pair] = count = gather_shared(left[a[pair]], right[b[pair]], shared)
        x, y = shared[0][:count], shared[1][:count]
        r[pair] = two_pass(x, y) if varies(x) and varies(y) else np.nan
    return r, overlap


@kernel
def rank_pair(x: Floats, x_order: Ints, y: Floats, y_order: Ints, out: Floats) -> int:
    """Give the two rows of `out` centred ranks over the steps that both have, and 0 elsewhere. Count those steps."""
    count = 0
    for step in range(len(x)):
        count += (x[step] == x[step]) & (y[step] == y[step])
    centred_ranks(x, x_order, y, count, out[0])
    centred_ranks(y, y_order, x, count, out[1])
    return count


@kernel
def correlate_ranks(left: Floats, a: Ints, right: Floats, b: Ints, orders: tuple[Ints, Ints]) -> tuple[Floats, Ints]:
    """`correlate_pairs`, of ranks over the steps shared. `orders` sort the rows of both sides."""
    r, overlap, ranks = np.empty(len(a)), np.empty(len(a), np.int64), np.empty((2, left.shape[1]))
    x, y = ranks[0], ranks[1]
    for pair in range(len(a)):
        overlap[pair] = rank_pair(left[a[pair]], orders[0][a[pair]], right[b[pair]], orders[1][b[pair]], ranks)
        r[pair] = dot(x, y) / math.sqrt(dot(x, x) * dot(y, y))
    return r, overlap


@kernel
def masked_sums(rows: Floats, edges: Ints, ends: Ints) -> Floats:
    """For each mask, the sum of each row over its steps, and after those each row's sum of squares.

    A mask's `edges`, up to its place in `ends`, are where its runs of steps start and stop, in turn.
    """
    count, steps = rows.shape
    sums, totals = np.empty((len(ends), 2 * count)), np.empty(2 * _ROWS_AT_ONCE)
    running = np.zeros((steps + 1, 2 * _ROWS_AT_ONCE))
    for top in range(0, count, _ROWS_AT_ONCE):
        height = min(_ROWS_AT_ONCE, count - top)
        for step in range(steps):
            for row in range(height):
                value = rows[np.uint64(top + row), step]
                running[step + 1, row] = running[step, row] + value
                running[step + 1, _ROWS_AT_ONCE + row] = running[step, _ROWS_AT_ONCE + row] + value * value
        for mask in range(len(ends)):
            totals.fill(0)
            for edge in range(ends[mask - 1] if mask else 0, ends[mask], 2):
                start, stop = np.uint64(edges[edge]), np.uint64(edges[edge + 1])
                for place in range(len(totals)):
                    totals[place] += running[stop, place] - running[start, place]
            for row in range(height):
                sums[mask, top + row], sums[mask, count + top + row] = totals[row], totals[_ROWS_AT_ONCE + row]
    return sums


@loop_kernel
def finish(tile: Floats, sums: Sums, least: int, diagonal: bool) -> tuple[int, int]:
    """Turn products into r.

    r is NaN below `least` steps, and on or under a `diagonal`. It is infinite where these sums cannot settle it.
    Returns the number of pairs that were too short, and of those unsettled.
    """
    short = unsettled = 0
    height, width = tile.shape[0], np.uint64(tile.shape[1])
    for row in range(height):
        first, row_mask = row + 1 if diagonal else 0, sums.row_masks[row]
        for column in range(first):
            tile[row, column] = np.nan
        for column in range(np.uint64(first), width):
            column_mask = sums.column_masks[column]
            count = sums.counts[row_mask, column_mask]
            x, x_squares = sums.rows[row, column_mask], sums.rows[height + row, column_mask]
            y, y_squares = sums.columns[row_mask, column], sums.columns[row_mask, width + column]
            share = 1 / count
            x_left, y_left = x_squares - x * x * share, y_squares - y * y * share
            r = max(-1.0, min(1.0, (tile[row, column] - x * y * share) / math.sqrt(x_left * y_left)))
            settled = (x_left > _LEAST_LEFT) & (y_left > _LEAST_LEFT)
            tile[row, column] = np.nan if count < least else r if settled else np.inf
            short += count < least
            unsettled += (count >= least) & (not settled)
    return short, unsettled


@kernel
def spanning(strengths: Floats) -> tuple[Ints, Ints]:
    """The rows and columns of the maximum spanning forest between a tile's rows and its columns (Prim's method)."""
    height, width = strengths.shape
    best, parent = np.full(height + width, -np.inf), np.full(height + width, -1)
    joined, edges, count = np.zeros(height + width, np.bool_), np.empty((2, height + width), np.int64), 0
    for _ in range(height + width):
        node = -1
        for other in range(height + width):
            if not joined[other] and (node < 0 or best[other] > best[node]):
                node = other
        joined[node] = True
        if parent[node] >= 0:
            edges[0, count], edges[1, count] = min(node, parent[node]), max(node, parent[node]) - height
            count += 1
        for other in range(height, height + width) if node < height else range(0, height):
            strength = strengths[min(node, other), max(node, other) - height]
            if strength > best[other]:
                best[other], parent[other] = strength, node
    return edges[0, :count], edges[1, :count]
