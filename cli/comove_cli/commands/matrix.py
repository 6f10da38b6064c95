"""`comove matrix`."""

from typing import Any

import click

from comove.base.wording import counted
from comove.pairs.rolling import TableMatrices, as_columns
from comove_cli.common import options
from comove_cli.common.output import open_output
from comove_cli.common.progress import followed, note
from comove_cli.common.summary import describe_attendance


@click.command()
@click.option("--window", type=options.length, required=True, help="Steps in a window, or a duration.")
@options.every
@options.transform
@options.against
@options.remove
@options.measure
@options.max_gap
@options.output
@options.labelled_file
def matrix(source: options.Source, output: str | None, **settings: Any) -> None:
    """List every correlation in each window of FILE, with the beta of a on b."""
    with open_output(output, source.path) as out:
        table = source.table(sliding=True)
        found = TableMatrices(table, **settings)
        out.label(table, times=["time"], names=["a", "b"])
        for steps, r, beta in followed(table, found.stream):
            out.write(as_columns(steps, found.rows, found.columns, r.round(9), beta))
    headline = f"{len(found.rows):,} by {len(found.columns):,} series in {counted(found.attendance.windows, 'window')}."
    note(headline, *describe_attendance(found.attendance, table, settings["transform"]))
