"""An overview as the data of its page. Series are numbered by their column."""

from typing import Any

import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove.base.wording import counted
from comove.clusters.components import SAT_OUT
from comove.report.overview import FEWEST_FOR_DISCORDS, FEWEST_FOR_ENTROPY, PAIRS_SHOWN, Overview
from comove.report.thinning import extreme_steps
from comove.tables.lookup import name_as_text
from comove.tables.steps import on_the_clock, parse_duration
from comove.tables.table import Table
from comove.windows.transforms import Preparer
from comove_cli.common.summary import describe_attendance

_DISCORDS_SHOWN = 20
_STRETCHES_DRAWN = 650
_MANY_CARRIED, _TICKS_A_STEP = 0.1, 10


def page_data(title: str, table: Table, overview: Overview) -> dict[str, Any]:
    times, pairs = _Times(table), _pairs(overview)
    notes = describe_attendance(overview.attendance, table)
    return {
        "title": title,
        "names": list(map(name_as_text, table.names)),
        "steps": len(table.values),
        "span": times[[0, -1]],
        "zone": table.zone,
        "transform": overview.transform,
        "threshold": overview.threshold,
        "notes": [note for note in notes if " series sat out" not in note] + _advice_on_ticks(table, overview),
        "absences": _absences(overview),
        "clusters": _clusters(overview),
        "partners": _partners(overview),
        "groups": [group.tolist() for group in overview.groups],
        "correlogram": overview.correlogram.round(3).tolist(),
        "pairs": pairs,
        "drawn": _drawn(table, overview, sorted({column for pair in pairs for column in pair[:2]}), times),
        "entropy": _entropy(table, overview, times),
        "discords": _discords(table, overview, times),
    }


class _Times:
    """Steps' times on the local clock, with no more digits than they need."""

    def __init__(self, table: Table) -> None:
        self._times = times = table.times
        if times.dtype.kind == "M":
            times = (
                on_the_clock(times.astype("M8[ns]").view(np.int64), table.zone).view("M8[ns]") if table.zone else times
            )
            units = (unit for unit in ("D", "m", "s") if (times.astype(f"M8[{unit}]") == times).all())
            self._times = times.astype(f"M8[{next(units, 'ms')}]")

    def __getitem__(self, steps: Any) -> Any:
        times: Array = self._times[steps]
        return (np.char.replace(times.astype(str), "T", " ") if times.dtype.kind == "M" else times).tolist()


def _rounded(values: Floats) -> list[float]:
    return [float(f"{value:.12g}") for value in values.tolist()]


def _advice_on_ticks(table: Table, overview: Overview) -> list[str]:
    attendance = overview.attendance
    if table.times.dtype.kind != "M" or attendance.carried.sum() <= _MANY_CARRIED * attendance.present.sum():
        return []
    spacing = np.median(np.diff(table.times).astype("m8[ns]").view(np.int64))
    longer = [step for step in ("1s", "1m", "1h") if parse_duration("step", step) >= _TICKS_A_STEP * spacing]
    return [f"The series tick at different times, which hides correlations. Try --step {step}." for step in longer[:1]]


def _absences(overview: Overview) -> list[dict[str, Any]]:
    attendance = overview.attendance
    return [
        {
            "reason": reason,
            "series": (columns := np.flatnonzero(windows)).tolist(),
            "steps": attendance.present[columns].tolist(),
        }
        for reason, windows in attendance.sat_out().items()
        if windows.any()
    ]


def _clusters(overview: Overview) -> list[list[int]]:
    labels = overview.tree.labels(overview.threshold)
    order = np.argsort(labels, kind="stable")[np.count_nonzero(labels == SAT_OUT) :]
    return [
        members.tolist() for members in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(members) > 1
    ]


def _partners(overview: Overview) -> dict[int, tuple[int, float]]:
    """A series' strongest pair is always an edge of the tree."""
    tree, partners = overview.tree, {}
    for a, b, r in zip(*(each[::-1].tolist() for each in (tree.a, tree.b, tree.correlation.round(3))), strict=True):
        partners[a], partners[b] = (b, r), (a, r)
    return partners


def _pairs(overview: Overview) -> list[tuple[int, int, float, int]]:
    if not (found := overview.pairs) or found.overlap is None:
        return []
    strongest = np.argsort(-np.abs(found.correlation), kind="stable")[:PAIRS_SHOWN]
    columns = found.a, found.b, found.correlation, found.overlap
    return list(zip(*(each[strongest].tolist() for each in columns), strict=True))


def _drawn(table: Table, overview: Overview, columns: list[int], times: _Times) -> dict[int, dict[str, Any]]:
    drawn = {}
    for column in columns:
        values = table.values[:, [column]]
        transformed = Preparer(1, overview.transform, overview.max_gap).apply(values, table.elapsed)
        steps = _own_steps(np.hstack([values, transformed]))
        drawn[column] = {
            "times": times[steps],
            "values": _rounded(values[steps, 0]),
            "transformed": transformed[steps, 0].astype(np.float32).astype(str).astype(float).tolist(),
        }
    return drawn


def _own_steps(values: Floats) -> Ints:
    """Those to draw. A series with a tick now and then would be all holes, and so no line."""
    present = np.flatnonzero(~np.isnan(values[:, 0]))
    return present[extreme_steps(values[present], _STRETCHES_DRAWN)]


def _entropy(table: Table, overview: Overview, times: _Times) -> dict[str, Any]:
    if not (curve := overview.curve):
        few = f"A curve needs {FEWEST_FOR_ENTROPY} steps, and there are {len(table.values)}."
        return {"reason": few if len(overview.tree.a) else "Entropy needs two series that can be compared."}
    found = curve.found
    if found.series.max() < 2:
        return {"reason": f"No two series have values throughout any {counted(curve.window, 'step')}. {_remedy(table)}"}
    entropy = np.where(found.series > 1, found.entropy, np.nan)  # A lone series' 0 would look like a lock.
    points = extreme_steps(entropy[:, None], _STRETCHES_DRAWN)
    return {
        "window": curve.window,
        "threshold": curve.threshold,
        "series": found.series[points].tolist(),
        "times": times[found.time[points]],
        "entropy": entropy[points].round(4).tolist(),
        "alerts": [
            {
                "time": times[[alert.time]][0],
                **{key: getattr(alert, key) for key in ("direction", "entropy", "low", "high")},
                "clusters": [list(change.names) for change in alert.changes],
            }
            for alert in found.alerts
        ],
    }


def _remedy(table: Table) -> str:
    return f"Try a larger --max-gap{', or a longer --step' if table.times.dtype.kind == 'M' else ''}."


def _discords(table: Table, overview: Overview, times: _Times) -> dict[str, Any]:
    if not len(overview.searched):
        return {"reason": "Every series sat out."}
    if (found := overview.discords) is None:
        return {"reason": f"Discords need {FEWEST_FOR_DISCORDS} steps, and there are {len(table.values)}."}
    if not len(found):
        return {"reason": f"No series has two long enough stretches without a hole. {_remedy(table)}"}
    length, rows = int(found.length[0]), []
    for index in np.argsort(-found.distance, kind="stable")[:_DISCORDS_SHOWN]:
        column, start, match = int(found.series[index]), found.start[index], found.neighbor[index]
        shapes = {"values": table.values[start:, column][:length], "match": table.values[match:, column][:length]}
        rows.append(
            {"series": column, "distance": float(found.distance[index]), "times": times[[start, match]]}
            | {name: _rounded(values) for name, values in shapes.items()}
        )
    return {"length": length, "rows": rows, "short": np.setdiff1d(overview.tree.members, overview.searched).tolist()}
