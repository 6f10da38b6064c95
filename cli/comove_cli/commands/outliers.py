"""`comove outliers`."""

from collections import Counter
from typing import Any

import click
import numpy as np

from comove.base.wording import counted
from comove.outliers.find import outlier_monitor_for
from comove_cli.common import options
from comove_cli.common.output import open_output
from comove_cli.common.progress import followed, note
from comove_cli.common.summary import describe_attendance


@click.command()
@click.option("--top", type=int, default=10, help="How many series to list in each window.")
@click.option("--neighbors", type=int, default=1, metavar="K", help="Judge a series by its Kth nearest neighbour.")
@options.window
@options.every
@options.transform
@click.option(
    "--sign",
    type=click.Choice(["positive", "both", "negative"]),
    default="positive",
    help="Which correlations make two series near.",
)
@options.max_gap
@options.output
@options.labelled_file
def outliers(source: options.Source, output: str | None, **settings: Any) -> None:
    """List the series of FILE that are farthest from their nearest neighbours."""
    leads: Counter[int] = Counter()
    with open_output(output, source.path) as out:
        table = source.table(sliding=settings["window"] is not None)
        monitor = outlier_monitor_for(table, **settings)
        out.label(table, times=["time"], names=["series", "neighbor"])
        for found in followed(table, monitor.stream):
            out.write(
                {
                    "time": np.full(len(found), found.step),
                    "series": found.series,
                    "distance": found.distance.round(9),
                    "neighbor": found.neighbor,
                    "correlation": found.correlation.round(9),
                }
            )
            leads.update(found.series[:1].tolist())
    windows = monitor.attendance.windows
    lines = [f"{counted(windows, 'window')} of {len(table.names):,} series."]
    for series, count in leads.most_common(1):
        lines[0] += f" The farthest is {table.names[series]!r}" + (f", in {count:,} of them." if windows > 1 else ".")
    if empty := windows - leads.total():
        lines.append(f"In {counted(empty, 'window')}, too few series took part to compare.")
    note(*lines, *describe_attendance(monitor.attendance, table, settings["transform"]))
