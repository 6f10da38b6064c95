"""An overview as one HTML page, with its data, scripts and styles inside it."""

import re
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from comove.base.arrays import Array
from comove.report.overview import PAIRS_SHOWN, Overview
from comove.tables.table import Table
from comove.windows.transforms import Preparer, default_gap
from comove_cli.common.summary import describe_attendance
from comove_services.gateway.files import PLOTLY, STATIC

_DISCORDS_SHOWN = 20
_POINTS_DRAWN = 2000


def page(title: str, table: Table, overview: Overview) -> str:
    here = Path(__file__).parent
    # Escaped so that no name can close the element that holds the data.
    data = msgspec.json.encode(_data(title, table, overview)).decode().replace("<", "\\u003c")
    files = {
        "style": STATIC / "style.css",
        "plotly": PLOTLY,
        "charts": STATIC / "charts.js",
        "report": here / "report.js",
    }
    parts = {name: path.read_text("utf-8") for name, path in files.items()} | {"data": data}
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], (here / "report.html").read_text("utf-8"))


def _data(title: str, table: Table, overview: Overview) -> dict[str, Any]:
    names, steps = [str(name) for name in table.names], len(table.values)
    times = _times(table.times)
    sizes, drawn = overview.clusters.sizes, np.arange(0, steps, 1 + steps // _POINTS_DRAWN)
    pairs = _pairs(overview)
    columns = sorted({column for pair in pairs for column in pair[:2]})
    transformed = Preparer(len(columns), overview.transform, default_gap(steps)).apply(
        table.values[:, columns], table.elapsed
    )
    data = {
        "title": title,
        "series": len(names),
        "steps": steps,
        "span": times[[0, -1]].tolist(),
        "zone": "UTC" if table.zone else "",
        **{key: getattr(overview, key) for key in ("transform", "threshold", "window", "length")},
        "clusters": sizes[sizes > 1].tolist(),
        "groups": [{"size": len(group), "names": [names[column] for column in group[:3]]} for group in overview.groups],
        "correlogram": overview.correlogram.round(3).tolist(),
        "pairs": pairs,
        "times": times[drawn].tolist(),
        "drawn": {
            column: {
                "name": names[column],
                "values": table.values[drawn, column].tolist(),
                "transformed": moves[drawn].tolist(),
            }
            for column, moves in zip(columns, transformed.T, strict=True)
        },
        "discords": _discords(table, overview, names, times),
        "notes": describe_attendance(overview.clusters.attendance, table),
    }
    if curve := overview.entropy:
        marks = [{"time": times[alert.step].item(), "entropy": alert.entropy} for alert in curve.alerts]
        data["entropy"] = {
            "name": "entropy",
            "times": times[curve.time].tolist(),
            "entropy": curve.entropy.tolist(),
            "marks": marks,
        }
    return data


def _times(times: Array) -> Array:
    """Dates as text, with no more digits than they need."""
    if times.dtype.kind != "M":
        return times
    whole_seconds = (times == times.astype("M8[s]")).all()
    return np.datetime_as_string(times, "D" if times.dtype == "M8[D]" else "s" if whole_seconds else "ms")


def _pairs(overview: Overview) -> list[tuple[int, int, float, int]]:
    if not (found := overview.pairs) or found.overlap is None:
        return []
    strongest = np.argsort(-np.abs(found.correlation), kind="stable")[:PAIRS_SHOWN]
    return list(
        zip(*(each[strongest].tolist() for each in (found.a, found.b, found.correlation, found.overlap)), strict=True)
    )


def _discords(table: Table, overview: Overview, names: list[str], times: Array) -> list[dict[str, Any]]:
    if not (found := overview.discords):
        return []
    return [
        {
            "name": names[found.series[index]],
            "time": times[found.start[index]].item(),
            "matchTime": times[found.neighbor[index]].item(),
            "distance": float(found.distance[index]),
            "values": table.values[found.start[index] :, found.series[index]][: overview.length].tolist(),
            "match": table.values[found.neighbor[index] :, found.series[index]][: overview.length].tolist(),
        }
        for index in np.argsort(-found.distance, kind="stable")[:_DISCORDS_SHOWN]
    ]
