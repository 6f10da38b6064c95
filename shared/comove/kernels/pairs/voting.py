"""StatStream's sums over basic windows, and the votes of its grids."""

from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Ints, Singles
from comove.kernels.bits import KEY_SHIFT, with_room
from comove.kernels.jit import kernel, vector_kernel

# Groups of fewer coordinates are padded with zeros.
AXES = 3


class Ballot(NamedTuple):
    """A group votes for a pair within `radius`, and a candidate needs `votes`.

    A grid is centred on 0, with `cells` cells of width `side` along each axis. The outer ones have no outer edge.
    """

    radius: float
    votes: int
    sign: int
    side: float
    cells: tuple[int, int, int]


@vector_kernel
def add_blocks(
    products: Singles, spreads: Singles, levels: Singles, sums: Singles, slots: Ints, control: Singles, out: Singles
) -> None:
    """Add the stored `products` of `slots`, back at their own spread and level, with the signs of `control`."""
    for series in range(len(out)):
        for repeat in range(len(slots)):
            slot = np.uint64(slots[repeat])
            spread, level = spreads[series, slot], levels[series, slot]
            for index in range(out.shape[1]):
                product = spread * products[series, slot, index] + level * sums[index]
                out[series, index] += control[repeat, index] * product


@kernel
def _cell(coordinate: float, side: float, cells: int) -> int:
    return int(min(max(coordinate / side + cells / 2, 0.0), cells - 1.0))


@kernel
def fill_grids(points: Singles, ballot: Ballot) -> tuple[Array, Array, Singles]:
    """Sort `points` (groups x axes x series) by cell: where each cell starts, its members, and their points."""
    groups, _, count = points.shape
    starts = np.zeros((groups, ballot.cells[0] * ballot.cells[1] * ballot.cells[2] + 2), np.uint32)
    members, placed = np.empty((groups, count), np.uint32), np.empty_like(points)
    for group in range(groups):
        cells = np.zeros(count, np.int64)
        for series in range(count):
            for axis in range(AXES):
                along = _cell(points[group, axis, series], ballot.side, ballot.cells[axis])
                cells[series] = cells[series] * ballot.cells[axis] + along
            starts[group, cells[series] + 2] += 1
        for cell in range(2, starts.shape[1]):
            starts[group, cell] += starts[group, cell - 1]
        for series in range(count):
            place = starts[group, cells[series] + 1]
            starts[group, cells[series] + 1] += 1
            members[group, place] = series
            for axis in range(AXES):
                placed[group, axis, place] = points[group, axis, series]
    return starts, members, placed


@kernel
def _is_close(placed: Singles, group: int, place: int, point: tuple[float, float, float], limit: np.float32) -> bool:
    x, y, z = placed[group, 0, place] - point[0], placed[group, 1, place] - point[1], placed[group, 2, place] - point[2]
    return bool(x * x + y * y + z * z <= limit)


@kernel
def _count_votes(query: Singles, grids: tuple[Array, Array, Singles], ballot: Ballot, first: int, votes: Array) -> None:
    """Each member's votes for `query` (groups x axes). Those before `first` may be left out."""
    starts, members, placed = grids
    limit, side = np.float32(ballot.radius**2), ballot.side
    rows, columns, layers = ballot.cells
    reach = 1.00001 * ballot.radius  # So that rounding hides no neighbour.
    for group in range(len(query)):
        x, y, z = point = query[group, 0], query[group, 1], query[group, 2]
        if rows * columns * layers == 1:
            # The members are still in order, so this loop can be vectorised.
            for place in range(np.uint64(first), np.uint64(len(votes))):
                votes[place] += np.int32(_is_close(placed, group, place, point, limit))
            continue
        lowest, highest = _cell(z - reach, side, layers), _cell(z + reach, side, layers)
        for row in range(_cell(x - reach, side, rows), _cell(x + reach, side, rows) + 1):
            for column in range(_cell(y - reach, side, columns), _cell(y + reach, side, columns) + 1):
                line = (row * columns + column) * layers
                begin, end = starts[group, line + lowest], starts[group, line + highest + 1]
                for place in range(np.uint64(begin), np.uint64(end)):
                    votes[members[group, place]] += np.int32(_is_close(placed, group, place, point, limit))


@vector_kernel
def _squared_distance(first: Singles, second: Singles) -> float:
    total = np.float32(0)
    for index in range(len(first)):
        total += (first[index] - second[index]) ** 2
    return float(total)


@kernel
def elect(points: Singles, grids: tuple[Array, Array, Singles], ballot: Ballot, start: int) -> tuple[Ints, float, int]:
    """The candidates, in order, whose later row is in `grids`, which hold the rows of `points` from `start` on.

    `points` is series x groups x axes. Also the distance and the key of the closest pair that drew many votes.
    """
    count = grids[1].shape[1]
    flat = points.reshape(len(points), -1)
    query, votes, elected = np.empty_like(points[0]), np.zeros(count, np.int32), np.zeros(count, np.bool_)
    flat_query = query.reshape(-1)
    keys, found = np.empty(1024, np.int64), 0
    most_votes, least_distance, closest = 0, np.inf, -1
    luck = int(np.sqrt(len(query)))  # Two deviations of a count of votes.
    for a in range(start + count - 1):
        first, any_elected = max(0, a + 1 - start), False
        for sign in (1, -1):
            if sign == -ballot.sign:
                continue
            for index in range(len(flat_query)):
                flat_query[index] = sign * flat[a, index]
            votes[:] = 0
            _count_votes(query, grids, ballot, first, votes)
            bar = min(ballot.votes, max(1, most_votes - luck))
            for member in range(np.uint64(first), np.uint64(count)):
                if votes[member] < bar:
                    continue
                if votes[member] >= ballot.votes:
                    elected[member] = any_elected = True
                if votes[member] >= most_votes - luck:
                    most_votes, b = max(most_votes, votes[member]), start + int(np.int64(member))
                    distance = _squared_distance(flat_query, flat[b])
                    if distance < least_distance:
                        least_distance, closest = distance, a << KEY_SHIFT | b
        if any_elected:
            keys = with_room(keys, found, count)
            for member in range(first, count):
                keys[found] = a << KEY_SHIFT | (start + member)
                found += elected[member]
                elected[member] = False
    return keys[:found], least_distance, closest
