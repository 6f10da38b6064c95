"""The exact search, and the answer that every search gives."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove.base.threads import run_ranges
from comove.kernels.search import correlate as kernels
from comove.search.question import Order, Question
from comove.tables.results import Result
from comove.windows.attendance import Attendance


@dataclass(frozen=True, repr=False)
class Similar(Result):
    """The series found, best first. Each follows the query by `shift` steps.

    `steps` is how many the query has at shift 0. In a search of an array or a frame, `overlap` is how many each r is
    over, and `attendance` says who sat out.
    """

    series: Array
    correlation: Floats
    shift: Ints
    steps: int
    attendance: Attendance | None = None
    overlap: Ints | None = None

    def to_dict(self) -> dict[str, Array]:
        columns = {"series": self.series, "correlation": self.correlation, "shift": self.shift}
        return columns if self.overlap is None else columns | {"overlap": self.overlap}


def correlations(rows: Array, unit: Floats, kept: int, standardised: bool = False) -> Floats:
    """r of each row with a standardised query: NaN for a row that sits out."""
    out = np.empty(len(rows))
    if not rows.flags.c_contiguous:
        run_ranges(lambda *span: kernels.correlate_columns(rows.T, unit, kept, out, *span), len(rows), rows.size)
        if len(extreme := np.flatnonzero(np.isinf(out))):
            out[extreme] = correlations(np.ascontiguousarray(rows[extreme]), unit, kept)
        return out
    run_ranges(
        lambda start, stop: kernels.correlate(rows[start:stop], standardised, unit, kept, out[start:stop]),
        len(rows),
        work=rows.size,
    )
    return out


def merits(r: Floats, order: Order) -> Floats:
    signed = np.abs(r) if order in ("strongest", "uncorrelated") else r
    return -signed if order in ("opposed", "uncorrelated") else signed


def best_places(r: Floats, order: Order, top: int) -> Ints:
    """Best first, and the earlier of equals. NaN is never chosen."""
    faults = -merits(r, order)
    worst = np.partition(faults, top - 1)[top - 1] if top < len(r) else np.nan
    places = np.flatnonzero(faults <= (np.inf if np.isnan(worst) else worst))
    return places[np.argsort(faults[places], kind="stable")[:top]]


def over_shifts(
    rows: Array, units: Floats, kept: Ints, question: Question, standardised: bool = False
) -> tuple[Floats, Ints]:
    """Each row's r at its best shift, and that shift."""
    return at_best_shifts((correlations(rows, *each, standardised) for each in zip(units, kept, strict=True)), question)


def at_best_shifts(by_shift: Iterator[Floats], question: Question) -> tuple[Floats, Ints]:
    """A row is as uncorrelated as it is at its strongest."""
    order: Order = "strongest" if question.order == "uncorrelated" else question.order
    best = next(by_shift)
    shifts = np.zeros(len(best), np.int64)
    for shift, r in zip(question.shifts[1:], by_shift, strict=True):
        better = (merits(r, order) > merits(best, order)) | np.isnan(best)
        best[better], shifts[better] = r[better], shift
    return best, shifts


def ranked(names: Array, r: Floats, shifts: Ints, question: Question, steps: int, without: int | None) -> Similar:
    places = best_places(r, question.order, question.top + (without is not None))
    places = places[places != without][: question.top]
    return Similar(names[places], r[places], shifts[places], int(steps))
