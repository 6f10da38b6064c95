"""`comove entropy`."""

from itertools import islice
from typing import Any

import click
import numpy as np

from comove.base.wording import counted
from comove.entropy import EntropyAlert
from comove.entropy.find import COLUMNS, entropy_monitor_for, row_of
from comove.tables.absence import examples
from comove.tables.table import Table
from comove_cli.common import options
from comove_cli.common.output import open_output
from comove_cli.common.progress import followed, note
from comove_cli.common.summary import describe_attendance

_ROWS_PER_WRITE = 256


@click.command()
@options.threshold
@click.option("--window", type=options.length, required=True, help="Steps in a window, or a duration.")
@options.every
@options.transform
@options.remove
@options.measure
@options.sign
@options.max_gap
@options.output
@options.labelled_file
def entropy(source: options.Source, output: str | None, **settings: Any) -> None:
    """Follow the structural entropy of FILE: it falls as series lock together."""
    alerts = []
    with open_output(output, source.path) as out:
        table = source.table(sliding=True)
        monitor = entropy_monitor_for(table, **settings)
        out.label(table, times=["time"])
        curve = followed(table, monitor.stream)
        while points := list(islice(curve, _ROWS_PER_WRITE)):
            columns = (np.round(column, 9) for column in zip(*map(row_of, points), strict=True))
            out.write(dict(zip(("time", *COLUMNS), columns, strict=True)))
            for alert in filter(None, (point.alert for point in points)):
                alerts.append(_describe(alert, table, out.times(table, np.array([alert.step]))[0]))
    windows = counted(monitor.attendance.windows, "window")
    headline = f"{counted(len(alerts), 'alert')} in {windows} of {len(table.names):,} series."
    note(headline, *alerts, *describe_attendance(monitor.attendance, table, settings["transform"]))


def _describe(alert: EntropyAlert, table: Table, time: object) -> str:
    largest = alert.changes[0]
    moved, changed = ("rose", "split into") if alert.direction == "rise" else ("fell", "merged from")
    return (
        f"{time}: entropy {moved} to {alert.entropy:.2f}, from a usual {alert.low:.2f} to "
        f"{alert.high:.2f}. A cluster of {len(largest.members):,} {changed} {len(largest.parts):,}: "
        f"{examples(table.names, largest.members)}."
    )
