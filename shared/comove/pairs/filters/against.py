"""One set against another: a float32 product of the two, so that no other pair costs anything."""

from collections.abc import Iterator

import numpy as np

from comove.base.arrays import Flags, Ints, Singles
from comove.pairs.filters.settings import PairSettings
from comove.windows.keys import NO_KEYS, joined, lower_first, to_keys
from comove.windows.products import float32_error, for_each_tile
from comove.windows.view import View
from comove.windows.window import Window, views_at


def candidates_across(settings: PairSettings, left: Window, right: Window, chosen: tuple[Flags, Flags]) -> Ints:
    """In any order, the pairs of a `chosen` series and another that may reach the threshold. None is missed."""
    sides = [(chosen[0], ~chosen[1])] + [(~chosen[0], chosen[1])] * (left is not right)
    parts = [
        keys
        for lag in settings.lags
        for rows, columns in sides
        for keys in _near(settings, *views_at(lag, left, right, for_sums=False), rows, columns)
    ]
    return lower_first(joined(parts)) if left is right and parts else joined([NO_KEYS, *parts])


def _near(settings: PairSettings, left: View, right: View, ours: Flags, theirs: Flags) -> Iterator[Ints]:
    rows, columns = (active[flags[active]] for active, flags in ((left.active(), ours), (right.active(), theirs)))
    level = settings.threshold - float32_error(settings.window)

    def visit(found: list[Ints], tile: Singles, top: int, first: int) -> None:
        row, column = np.divmod(np.flatnonzero(settings.strength(tile) >= level), tile.shape[1])
        found.append(to_keys(rows[top + row], columns[first + column]))

    if len(rows) and len(columns):
        units = left.standardised_in_parallel(rows), right.standardised_in_parallel(columns)
        for found in for_each_tile(visit, *units, list[Ints]):
            yield from found
