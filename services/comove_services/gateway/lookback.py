"""The dashboard's questions about stored steps. Each reads them afresh, and may block."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.base.errors import InputError
from comove.changes.find import default_baseline, find_changes
from comove.clusters.find import find_clusters
from comove.pairs.filters.settings import PairSettings
from comove.pairs.matrices import Batches
from comove.report.thinning import extreme_steps
from comove.search.find import find_similar
from comove.search.question import Order
from comove.search.scan import merits
from comove.tables.lookup import columns_of_pairs, removal_for
from comove.tables.table import Table
from comove.tables.wandering import suitable_transform
from comove.windows.settings import MEAN, as_tuple, removed_names
from comove.windows.transforms import Preparer, Transform, steps_recalled
from comove.windows.window import Window
from comove_services.admin.history import History, Matches
from comove_services.config.monitors import Correlation, Entropy

Found = TypeVar("Found")

# That one question holds at a time. A baseline is cut short so that no more are read in all.
_MOST_VALUES = 1 << 25
_SHORTEST_BASELINE, _SHARDS_AT_ONCE = 200, 2
_STRETCHES_DRAWN, _WINDOWS_DRAWN = 1000, 300


class Span(NamedTuple):
    """From one time (ms) to another, with so many steps around them. By default it is the latest step."""

    first: int | None = None
    last: int | None = None
    before: int = 0
    after: int = 0


def _prepared(table: Table, monitor: Correlation | Entropy) -> Table:
    preparer = Preparer(len(table.names), monitor.longest_transform, monitor.gap)
    preparer.choose(dict(enumerate(map(monitor.transform_of, table.names))))
    return replace(table, values=preparer.apply(table.values, table.elapsed), elapsed=None)


def _milliseconds(table: Table) -> Any:
    return table.times.view(np.int64)


def _require_room(steps: range, streams: int) -> None:
    if len(steps) * streams > _MOST_VALUES:
        raise InputError(
            f"{len(steps):,} steps are too many to read at once: choose {_MOST_VALUES // streams:,} at most, "
            "or use the command line"
        )


def _members(history: History, steps: range, monitor: Correlation | Entropy) -> Table:
    _require_room(steps, history.slots)
    factors = removed_names(monitor.remove)
    return history.table(steps, lambda stream: stream in factors or monitor.matches(stream))


def latest_window(history: History, monitor: Correlation, streams: Sequence[str]) -> dict[str, Any]:
    """Each stream's raw values, and the values that the monitor correlates. NaN is no value."""
    if history.is_empty:
        return {stream: {"ts": [], "values": [], "transformed": []} for stream in streams}
    table = history.streams(history.around(None, None, monitor.history), streams)
    shown, prepared = slice(-monitor.window, None), _prepared(table, monitor).values
    return {
        stream: {
            "ts": _milliseconds(table)[shown].tolist(),
            "values": table.values[shown, column].tolist(),
            "transformed": prepared[shown, column].tolist(),
        }
        for column, stream in enumerate(streams)
    }


def values(
    history: History, streams: Sequence[str], span: Span, monitor: Correlation | None, lag: int
) -> dict[str, Any]:
    """With a monitor, also what it correlates, and for two streams their rolling r. A long span keeps its extremes."""
    shown = history.around(*span)
    steps = history.widened(shown, monitor.history if monitor else 0)
    table, lead = history.streams(steps, streams), shown.start - steps.start
    columns = {"values": table.values}
    found: dict[str, Any] = {}
    if monitor:
        prepared = _prepared(table, monitor)
        columns["transformed"], found["transforms"] = prepared.values, list(map(monitor.transform_of, streams))
        if len(streams) == 2:
            moment = history.around(None, span.last).start - steps.start
            ends, r = _rolling_correlation(history, steps, prepared, monitor, lag, moment)
            found["correlation"] = {
                "ts": _milliseconds(table)[ends[ends >= lead]].tolist(),
                "r": r[ends >= lead].tolist(),
            }
    kept = lead + extreme_steps(np.hstack(list(columns.values()))[lead:], _STRETCHES_DRAWN // len(streams))
    series = [{name: each[kept, at].tolist() for name, each in columns.items()} for at in range(len(streams))]
    return {"ts": _milliseconds(table)[kept].tolist(), "steps": (kept - lead).tolist(), "series": series} | found


def _rolling_correlation(
    history: History, steps: range, pair: Table, monitor: Correlation, lag: int, moment: int
) -> tuple[Ints, Floats]:
    """The rows at which windows end, of which `moment` is one, and r in each. It is empty if r cannot be had again."""
    every, earliest = 1 + len(steps) // _WINDOWS_DRAWN, monitor.window - 1 + abs(lag)
    ends = np.arange(earliest + (moment - earliest) % every, len(steps), every)
    with suppress(InputError):  # Too many steps, or a stream that is gone.
        table = pair
        if MEAN in as_tuple(monitor.remove):
            table = _prepared(_members(history, steps, monitor), monitor)
        elif monitor.remove:
            names = list(dict.fromkeys([*pair.names, *removed_names(monitor.remove)]))
            table = _prepared(history.streams(steps, names), monitor)
        if len(ends):
            [columns] = columns_of_pairs(table, [tuple(pair.names)], "a pair")
            windows_at = cache(lambda delay: _standardised_windows(table, columns, monitor, ends - delay, every))
            return ends, np.vecdot(windows_at(max(lag, 0))[:, 0], windows_at(max(-lag, 0))[:, 1]).clip(-1, 1)
    return ends[:0], np.empty(0)


def _standardised_windows(table: Table, columns: Ints, monitor: Correlation, ends: Ints, every: int) -> Floats:
    """Windows x `columns` x steps, as the monitor compares them: each without the factors of its own steps."""
    remove, window = removal_for(table, monitor.remove), monitor.window
    settings = PairSettings(threshold=1, window=window, every=every, max_gap=0, remove=remove, measure=monitor.measure)
    values = table.values[ends[0] + 1 - window : ends[-1] + 1]
    batches = Batches(settings, Window(settings, len(table.names)), 0).feed(values, np.ones(len(values)))
    return np.concatenate([batch.units.values[:, columns] for batch in batches])


def clusters(history: History, monitor: Entropy, time: int | None) -> dict[str, Any]:
    """Those of the window that ends at `time`, largest first, with every member."""
    steps = history.around(None, time, monitor.window - 1 + steps_recalled(monitor.longest_transform, monitor.gap))
    table = _prepared(_members(history, steps, monitor), monitor)
    window = table.values[-monitor.window :]
    whole = ~np.isnan(window).any(axis=0)
    if len(window) < monitor.window or whole.sum() < 2:
        raise history.not_stored()
    found = find_clusters(
        Table(window[:, whole], table.names[whole], np.arange(len(window))),
        monitor.threshold,
        sign=monitor.sign,
        remove=monitor.remove,
        measure=monitor.measure,
    )
    groups = np.split(found.series[found.order], np.cumsum(found.sizes)[:-1])
    return {
        "ts": int(_milliseconds(table)[-1]),
        "streams": len(found.order),
        "clusters": sorted((sorted(group) for group in groups if len(group) > 1), key=lambda each: (-len(each), each)),
    }


def _by_shard(history: History, steps: range, matches: Matches, find: Callable[[Table], Found]) -> list[Found]:
    """So that all the streams' values are never held at once."""
    _require_room(steps, -(-history.slots // max(1, len(history.shards) // _SHARDS_AT_ONCE)))

    def find_in(shard: Any) -> list[Found]:
        table = history.table_of(shard, steps, matches)
        return [find(table)] if len(table.names) else []

    with ThreadPoolExecutor(_SHARDS_AT_ONCE) as pool:
        return [found for some in pool.map(find_in, history.shards) for found in some]


def _rows(results: list[Any], names: Sequence[str]) -> list[dict[str, Any]]:
    columns = ((result.series.tolist(), *(getattr(result, name).tolist() for name in names)) for result in results)
    return [dict(zip(("stream", *names), row, strict=True)) for each in columns for row in zip(*each, strict=True)]


def changes(history: History, first: int, last: int | None, matches: Matches, top: int) -> dict[str, Any]:
    period = history.period(first, last)
    affordable = max(_SHORTEST_BASELINE, _MOST_VALUES // max(1, history.slots) - len(period))
    steps = history.widened(period, min(default_baseline(len(period)), affordable))
    baseline = period.start - steps.start

    def changed(table: Table) -> Any:
        return find_changes(Table(table.values, table.names, np.arange(len(steps))), baseline, top=top)

    found = _by_shard(history, steps, matches, changed)
    rows = sorted(_rows(found, ("score", "kind", "before", "during")), key=lambda row: (-row["score"], row["stream"]))
    compared = sum(each.compared for each in found)
    return {"steps": len(period), "baseline": baseline, "compared": compared, "changes": rows[:top]}


def similar(
    history: History,
    stream: str,
    first: int,
    last: int | None,
    matches: Matches,
    top: int,
    transform: Transform | None,
    order: Order,
) -> dict[str, Any]:
    steps = history.period(first, last)
    query = history.streams(steps, [stream]).values[:, 0]
    if np.isnan(query).all():
        raise InputError(f"{stream!r} has no value in that time")
    chosen = transform or suitable_transform(query[:, None])

    def alike(table: Table) -> Any:
        return find_similar(table, query=query, top=top, order=order, transform=chosen)

    found = _by_shard(history, steps, lambda name: name != stream and matches(name), alike)
    rows = _rows(found, ("correlation", "overlap"))
    rows.sort(key=lambda row: (-merits(row["correlation"], order), row["stream"]))
    return {"steps": len(steps), "transform": chosen, "similar": rows[:top]}


def compile_kernels() -> None:
    sample = np.random.default_rng(0).random((40, 3))
    table = Table(Preparer(3, "none", 0).apply(sample), np.arange(3), np.arange(40))
    monitor = Correlation(name="any", window=10, threshold=1, transform="none")
    _standardised_windows(table, np.arange(2), monitor, np.array([9, 10]), 1)
    find_changes(table, 20)
    find_similar(table, like=0)
    find_clusters(table, 0.5)
