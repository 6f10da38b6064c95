"""`comove entropy`."""

from typing import TYPE_CHECKING, Any

import click

from comove_cli import options

if TYPE_CHECKING:
    from polars import Series

    from comove.entropy import EntropyAlert
    from comove.table import Table

_ROWS_PER_WRITE = 256


@click.command()
@options.threshold
@click.option("--window", type=int, required=True, help="Steps in a window.")
@options.every
@options.transform
@options.sign
@options.max_gap
@options.output
@options.table_file
def entropy(source: options.Source, output: str | None, **settings: Any) -> None:
    """Follow the structural entropy of FILE: it falls as series lock together."""
    from comove.entropy.find import entropy_monitor_for
    from comove.wording import counted
    from comove_cli.output import open_output
    from comove_cli.progress import bar, note
    from comove_cli.summary import describe_attendance

    rows, alerts = [], []
    with open_output(output, source.path) as out:
        table = source.table()
        monitor = entropy_monitor_for(table, **settings)
        times = out.times(table)
        with bar(len(table.values), "steps") as progress:
            for point in monitor.stream(table.values):
                rows.append((point.step, point.entropy, point.clusters, point.series))
                if point.alert:
                    alerts.append(_describe(point.alert, table, times))
                if len(rows) == _ROWS_PER_WRITE or point.step + monitor.settings.every >= len(times):
                    out.write(_columns(rows, times))
                    rows.clear()
                progress.update(point.step + 1 - progress.n)
    windows = counted(monitor.attendance.windows, "window")
    headline = f"{counted(len(alerts), 'alert')} in {windows} of {len(table.names):,} series."
    note("\n".join([headline, *alerts, *describe_attendance(monitor.attendance, table)]))


def _columns(rows: list[tuple[int, float, int, int]], times: "Series") -> dict[str, "Series"]:
    import polars as pl

    steps, bits, clusters, series = (pl.Series(column) for column in zip(*rows, strict=True))
    return {
        "time": times.gather(steps),
        "entropy": bits.round(9).fill_nan(None),
        "clusters": clusters,
        "series": series,
    }


def _describe(alert: "EntropyAlert", table: "Table", times: "Series") -> str:
    from comove_cli.summary import examples

    largest = alert.changes[0]
    moved, changed = ("rose", "split into") if alert.direction == "rise" else ("fell", "merged from")
    return (
        f"{times[alert.step]}: entropy {moved} to {alert.entropy:.2f}, from a usual {alert.low:.2f} to "
        f"{alert.high:.2f}. A cluster of {len(largest.members):,} {changed} {len(largest.parts):,}: "
        f"{examples(table.names, largest.members)}."
    )
