"""Every correlation of two sets of series, one tile at a time."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from comove.base.arrays import Ints, Singles
from comove.base.threads import run_tasks, serial_blas
from comove.kernels.clusters.linkage import Members
from comove.pairs.filters.exact import TILE
from comove.pairs.filters.scan import ROUNDING
from comove.windows.settings import SIGNS, Sign
from comove.windows.window import Window

State = TypeVar("State")


def members_of(window: Window, rows: Ints, sign: Sign) -> Members:
    doubt = ROUNDING * (window.settings.window + 8)
    return Members(window.standardised_in_parallel(rows), window.ring, rows, SIGNS[sign], doubt, window.factor)


def run_with_state(
    function: Callable[[State, int], None], tasks: Sequence[int], new_state: Callable[[], State], work: float
) -> list[State]:
    """Run tasks that gather into a state. No two use one at once, and there are no more states than threads."""
    idle = [new_state()]

    def run(task: int) -> None:
        try:
            state = idle.pop()
        except IndexError:
            state = new_state()
        function(state, task)
        idle.append(state)

    run_tasks(run, tasks, work)
    return idle


def sweep(
    rows: Singles,
    columns: Singles | None,
    new_state: Callable[[], State],
    visit: Callable[[State, Singles, int, int], None],
) -> list[State]:
    """Call `visit(state, tile, top, left)`, from left to right within each band of rows.

    Without `columns`, the tiles are those of `rows` with itself, from the diagonal on.
    """
    others = rows if columns is None else columns

    def sweep_band(state: State, top: int) -> None:
        band = rows[top : top + TILE]
        scratch = np.empty(len(band) * min(TILE, len(others)), np.float32)
        for left in range(top if columns is None else 0, len(others), TILE):
            span = others[left : left + TILE]
            tile = scratch[: len(band) * len(span)].reshape(len(band), len(span))
            visit(state, np.matmul(band, span.T, out=tile), top, left)

    with serial_blas():
        work = len(rows) * len(others) * (rows.shape[1] + 8) / 16
        return run_with_state(sweep_band, range(0, len(rows), TILE), new_state, work)
