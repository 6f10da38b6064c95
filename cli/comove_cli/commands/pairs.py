"""`comove pairs`."""

from collections.abc import Callable
from typing import Any, get_args

import click
import numpy as np

from comove.base.arrays import Array, Ints
from comove.base.wording import counted
from comove.pairs.filters.settings import METHODS, PairSettings, Wavelet
from comove.pairs.find import TablePairs
from comove.pairs.results import PairSummary, Run
from comove.tables.table import Table
from comove_cli.common import options, parameters
from comove_cli.common.output import open_output
from comove_cli.common.progress import followed, note
from comove_cli.common.summary import describe_attendance


def _setting(name: str, kind: Any, explanation: str) -> Callable[[options.Command], options.Command]:
    return click.option(f"--{name.replace('_', '-')}", type=kind, default=getattr(PairSettings, name), help=explanation)


@click.command()
@click.option("--threshold", type=float, help="The least |r| of a pair.  [required without --top]")
@click.option("--top", type=int, metavar="K", help="List each series with its K strongest partners.")
@options.window
@options.every
@options.transform
@options.against
@options.remove
@options.measure
@options.sign
@click.option("--support", is_flag=True, help="Leave out pairs that fall below --release without some one step.")
@_setting("release", float, "For --support.  [default: 0.05 below the threshold]")
@click.option("--watch", nargs=2, multiple=True, metavar="A B", help="List this pair whatever its r. Repeatable.")
@_setting("method", click.Choice(METHODS), "How candidates are found.")
@_setting("recall", float, "A sketch's least chance of finding a new pair.")
@_setting("wavelet", click.Choice(get_args(Wavelet)), "For the method dwt.")
@_setting("max_lag", options.length, "Also look for one series following another by up to this.")
@_setting("min_lag", options.length, "Try no lag shorter than this.")
@options.max_gap
@options.min_overlap
@options.output
@parameters.filter_parameters
@options.labelled_file
def pairs(source: options.Source, output: str | None, **settings: Any) -> None:
    """List the correlated pairs in each window of FILE."""
    if settings["top"] is None and settings["threshold"] is None:
        raise click.UsageError("Missing option '--threshold' or '--top'.")
    with open_output(output, source.path) as out:
        table = source.table(sliding=settings["window"] is not None)
        search = TablePairs(table, **settings)
        out.label(table, times=["time"], names=["a", "b"])
        for index, run in enumerate(search.runs(followed)):
            columns: dict[str, Array] = {"time": np.repeat(run.steps, run.counts), "a": run.a, "b": run.b}
            columns |= {"correlation": run.correlation.round(9)} | ({"lag": run.lag} if search.settings.max_lag else {})
            columns |= {} if run.overlap is None else {"overlap": run.overlap}
            if len(search.watch):
                columns = _with_watched(columns, run, search.watch, len(table.names), bool(search.top))
            if len(columns["a"]) or index == 0:
                out.write(columns)
    attendance = describe_attendance(search.summary.attendance, table, search.settings.transform)
    note(*_describe(search.summary, table), *attendance)


def _with_watched(columns: dict[str, Array], run: Run, watch: Ints, series: int, ranked: bool) -> dict[str, Array]:
    """Each watched pair in its place, unless it is there already. If they are `ranked`, after its series' best."""

    def order(rows: dict[str, Array]) -> Array:
        return np.asarray(((rows["time"] - run.steps[0]) * series + rows["a"]) * series + rows["b"])

    a, b = np.tile(np.sort(watch).T, len(run.steps))
    watched: dict[str, Array] = {
        "time": np.repeat(run.steps, len(watch)),
        "a": a,
        "b": b,
        "correlation": run.watched.round(9).ravel(),
    }
    watched["lag"] = (run.watched_lag * np.sign(watch[:, 1] - watch[:, 0])).ravel()
    watched |= {} if run.watched_overlap is None else {"overlap": run.watched_overlap}
    listed, (keys, once) = order(columns), np.unique(order(watched), return_index=True)
    places = np.searchsorted(listed // series, keys // series, "right") if ranked else np.searchsorted(listed, keys)
    new = ~np.isin(keys, listed) if ranked else np.append(listed, -1)[places] != keys
    return {name: np.insert(column, places[new], watched[name][once[new]]) for name, column in columns.items()}


def _describe(summary: PairSummary, table: Table) -> list[str]:
    methods = ", ".join(
        name if len(summary.methods) == 1 else f"{name} in {count:,}" for name, count in summary.methods.items()
    )
    windows = counted(summary.attendance.windows, "window")
    lines = [f"{counted(summary.pairs, 'pair')} in {windows} of {len(table.names):,} series. Method: {methods}."]
    if summary.unsupported:
        lines.append(f"Left out for resting on one step: {counted(summary.unsupported, 'pair')}.")
    if (audit := summary.audit).recall is not None:
        lines.append(f"Audited recall: {audit.recall:.2%} ({audit.found:,} of {counted(audit.pairs, 'pair')}).")
    elif audit.windows:
        lines.append("Audited recall: not known, as the audited series had no pairs.")
    if summary.strongest:
        a, b, r = summary.strongest
        lines.append(f"The strongest r seen was {r:.4f}, between {table.names[a]!r} and {table.names[b]!r}.")
    return lines
