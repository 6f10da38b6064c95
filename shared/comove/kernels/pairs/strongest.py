"""The strongest entries in each row of a tile."""

from comove.base.arrays import Floats, Ints
from comove.kernels.jit import loop_kernel

# Most stretches of a row hold nothing of interest, and one of this length is ruled out by vector instructions.
_STRETCH = 32


@loop_kernel
def strongest(tile: Floats, sign: int, least: float, best: Floats, columns: Ints) -> None:
    """Fill each row of `columns` with those that are stronger than `least`: the best first, and then -1.

    Of equals, the earlier wins. `best` is scratch for one row.
    """
    count, turn = columns.shape[1], sign + (sign == 0)
    for row in range(len(tile)):
        for place in range(count):
            best[place], columns[row, place] = least, -1
        for start in range(0, tile.shape[1], _STRETCH):
            some, bar, hits = tile[row, start : start + _STRETCH], best[count - 1], False
            for index in range(len(some)):
                hits |= (some[index] * turn > bar) | ((sign == 0) & (some[index] < -bar))
            for index in range(len(some) if hits else 0):
                size, place = some[index] * sign if sign else abs(some[index]), count - 1
                if size > best[place]:
                    while place and size > best[place - 1]:
                        best[place], columns[row, place] = best[place - 1], columns[row, place - 1]
                        place -= 1
                    best[place], columns[row, place] = size, start + index
