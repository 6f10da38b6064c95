"""Each series' best match in a second set."""

from dataclasses import replace

import numpy as np

from comove.clusters.sweep import sweep
from comove.errors import InputError
from comove.kernels import linkage
from comove.kernels.linkage import Edges, Members
from comove.table import Table


def best_matches(members: Members, others: Members) -> Edges:
    """One edge for each member, to the strongest of `others`, of which there is at least one."""
    best = Edges(np.empty(len(members.rows), np.int64), np.full(len(members.rows), -np.inf))
    sweep(
        members.unit,
        others.unit,
        lambda: best,
        lambda edges, tile, top, left: linkage.match(tile, top, left, members, others, edges),
    )
    return best


def on_steps_of(table: Table, other: Table) -> Table:
    """`other` at the times of `table`, with NaN where it has no row."""
    if _kind_of_time(table) != _kind_of_time(other):
        raise InputError(f"the first set has {_kind_of_time(table)}, but the second has {_kind_of_time(other)}")
    if np.array_equal(table.times, other.times):
        return replace(other, opens=table.opens)
    if table.times.dtype.kind == "i" and table.times[0] == other.times[0] == 0 and table.times[-1] != other.times[-1]:
        raise InputError(
            f"without times, the two sets need the same rows, not {table.times[-1] + 1} and {other.times[-1] + 1}"
        )
    if any(len(np.unique(times)) < len(times) for times in (table.times, other.times)):
        raise InputError("the two sets cannot be matched by time, because a time is repeated")
    shared, steps, other_steps = np.intersect1d(table.times, other.times, assume_unique=True, return_indices=True)
    if not len(shared):
        raise InputError("the two sets have no time in common")
    values = np.full((len(table.times), other.values.shape[1]), np.nan)
    values[steps] = other.values[other_steps]
    return replace(other, values=values, times=table.times, opens=table.opens)


def _kind_of_time(table: Table) -> str:
    if not len(table.times):
        return "no steps"
    if table.zone or getattr(table.times[0], "tzinfo", None):
        return "dates with a time zone"
    return {"M": "dates", "O": "labelled rows"}.get(table.times.dtype.kind, "numbered rows")
