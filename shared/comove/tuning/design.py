"""A search that tries few of the combinations of parameters: a covering design, then the best ones' neighbours."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Point: TypeAlias = tuple[Any, ...]


class Parameter(NamedTuple):
    """The values of one parameter. `fine` ascends, and holds all of `coarse`."""

    coarse: Sequence[float]
    fine: Sequence[float]


def covering_design(levels: Sequence[Sequence[float]]) -> list[Point]:
    """Few combinations, among which every two values of different parameters appear together.

    >>> len(covering_design([[0, 1], [0, 1], [0, 1]]))
    4
    """
    sizes = [len(values) for values in levels]
    rows = np.indices(sizes).reshape(len(sizes), -1).T
    columns = list(itertools.combinations(range(len(sizes)), 2))
    couples = np.column_stack([rows[:, first] * sizes[second] + rows[:, second] for first, second in columns])
    couples += np.arange(len(columns)) * max(sizes) ** 2
    uncovered = np.bincount(couples.ravel()) > 0
    design = []
    while uncovered.any():
        best = np.argmax(uncovered[couples].sum(axis=1))
        uncovered[couples[best]] = False
        design.append(tuple(values[index] for values, index in zip(levels, rows[best], strict=True)))
    return design


def search(parameters: Sequence[Parameter], rank: Callable[[Point], tuple[float, ...]]) -> tuple[Point, int]:
    """The point of the lowest rank that was found, and how many were tried."""
    ranked = functools.cache(rank)
    design = sorted(covering_design([parameter.coarse for parameter in parameters]), key=ranked)
    # The very best of the design tend to be alike, so the search starts from the best for each first value.
    starts = {point[0]: point for point in reversed(design)}
    ends = []
    for point in starts.values():
        while ranked(better := min(_neighbors(parameters, point), key=ranked)) < ranked(point):
            point = better
        ends.append(point)
    return min(ends, key=ranked), ranked.cache_info().currsize


def _neighbors(parameters: Sequence[Parameter], point: Point) -> list[Point]:
    places = [parameter.fine.index(value) for parameter, value in zip(parameters, point, strict=True)]
    nearby = [
        parameter.fine[max(0, place - 1) : place + 2] for parameter, place in zip(parameters, places, strict=True)
    ]
    return list(itertools.product(*nearby))
