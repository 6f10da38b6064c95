"""The strongest entries in each row of a tile."""

from comove.base.arrays import Array, Floats, Ints
from comove.kernels.jit import loop_kernel

# Most stretches of a row hold nothing of interest, and one of this length is ruled out by vector instructions.
_STRETCH = 32


@loop_kernel
def offer(tile: Array, sign: int, first_column: int, sizes: Floats, columns: Ints) -> None:
    """Put each entry that beats the last of its row's list in its place there. Of equals, the first stays ahead."""
    last, turn = columns.shape[1] - 1, sign + (sign == 0)
    for row in range(len(tile)):
        best, partners = sizes[row], columns[row]
        for start in range(0, tile.shape[1], _STRETCH):
            some, bar, hits = tile[row, start : start + _STRETCH], best[last], False
            for index in range(len(some)):
                hits |= (some[index] * turn > bar) | ((sign == 0) & (some[index] < -bar))
            for index in range(len(some) if hits else 0):
                size, place = some[index] * sign if sign else abs(some[index]), last
                if size > best[place]:
                    while place and size > best[place - 1]:
                        best[place], partners[place] = best[place - 1], partners[place - 1]
                        place -= 1
                    best[place], partners[place] = size, first_column + start + index
