"""Products of standardised windows, cut into pieces that stay in cache and spread over the threads."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from comove.base.arrays import Array, Ints, Singles
from comove.base.threads import run_tasks, serial_blas, thread_count
from comove.kernels import narrow
from comove.kernels.narrow import Rounded
from comove.kernels.tiles import BAND
from comove.windows.view import View

Result = TypeVar("Result")
State = TypeVar("State")

_CACHED_VALUES, _CHUNK_VALUES = 1 << 16, 3 << 16


def float32_error(roundings: float) -> float:
    """The most that a float32 product of two standardised windows is off by, if its sum rounded so many times."""
    return float(np.finfo(np.float32).eps) / 2 * (roundings + 12)


def for_each_band(function: Callable[[slice], Result], rows: int, work: float, height: int = BAND) -> list[Result]:
    """`function` of each band of `height` rows, in order. Each has BLAS on its own thread."""
    with serial_blas():
        return run_tasks(lambda top: function(slice(top, min(top + height, rows))), range(0, rows, height), work)


def for_each_tile(
    visit: Callable[[State, Singles, int, int], None],
    rows: Singles,
    columns: Singles | None,
    new_state: Callable[[], State],
) -> list[State]:
    """Call `visit(state, tile, top, left)` for `rows @ columns.T`, from left to right within each band of rows.

    Without `columns`, the tiles are those of `rows` with itself, from the diagonal on.
    """
    others = rows if columns is None else columns

    def visit_band(state: State, top: int) -> None:
        band = rows[top : top + BAND]
        scratch = np.empty(len(band) * min(BAND, len(others)), np.float32)
        for left in range(top if columns is None else 0, len(others), BAND):
            span = others[left : left + BAND]
            tile = scratch[: len(band) * len(span)].reshape(len(band), len(span))
            visit(state, np.matmul(band, span.T, out=tile), top, left)

    with serial_blas():
        work = len(rows) * len(others) * (rows.shape[1] + 8) / 16
        return run_with_state(visit_band, range(0, len(rows), BAND), new_state, work)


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


def in_chunks(visit: Callable[[int, Ints], None], rows: Ints, length: int) -> None:
    """Call `visit(first, some)` for as many of `rows` at a time as stay in cache, at `length` values each."""
    height = max(8, min(_CHUNK_VALUES // length, len(rows) // thread_count() + 1))
    run_tasks(lambda top: visit(top, rows[top : top + height]), range(0, len(rows), height), 2 * len(rows) * length)


def rounded(view: View, rows: Ints) -> Rounded:
    """The standardised windows of `rows` in narrow integers."""
    out = narrow.room_for(len(rows), view.length)
    in_chunks(lambda top, some: narrow.round_rows(view.standardised(some), out, top), rows, view.length)
    return out


def correlations_of(view: View, rows: Ints, other: View, kind: type = np.float32) -> Array:
    """The r of every series of `other` with `rows` of `view`. It is 0 for one that sits out."""
    correlations: Array = np.empty((len(other), len(rows)), kind)
    if not len(rows):
        return correlations
    standardised, length = view.standardised_in_parallel(rows, kind), other.settings.window

    def fill(band: slice) -> None:
        np.matmul(other.standardised(np.arange(band.start, band.stop), kind), standardised.T, out=correlations[band])

    height = max(32, len(rows) // 4, _CACHED_VALUES // length)
    for_each_band(fill, len(other), len(other) * length * (1 + len(rows) / 8), height)
    return correlations
