"""`comove discords`."""

from typing import Any

import click
import numpy as np

from comove.base.arrays import Ints
from comove.base.wording import counted
from comove.discords.find import TableSearch
from comove.tables.absence import examples
from comove.tables.lengths import in_steps
from comove.tables.table import Table
from comove_cli.common import options
from comove_cli.common.output import open_output
from comove_cli.common.progress import bar, note


@click.command()
@click.option("--length", type=options.length, help="Steps in a shape: about one beat or cycle.  [default: 4 to 512]")
@click.option("--top", type=int, default=1, help="Discords per series, none overlapping another.")
@click.option(
    "--window",
    type=options.length,
    help="With --length: slide a window, and list each change.  [default: the whole file]",
)
@click.option(
    "--noise-floor",
    type=float,
    default=2.0,
    help="Keeps jitter on a flat line from counting as a shape. 0 is plain z-normalisation.",
)
@click.option("--min-deviation", type=float, default=0.0, help="Never magnify a deviation smaller than this.")
@click.option("--normalize/--no-normalize", default=True, help="Compare shapes, or else raw values.")
@click.option("--epsilon", type=float, default=0.0, help="Accept a discord within 1 + epsilon of the best.")
@click.option(
    "--max-gap",
    type=options.length,
    help="Most steps in a row to fill with the last value.  [default: a tenth of the length]",
)
@options.output
@options.labelled_file
def discords(source: options.Source, output: str | None, **settings: Any) -> None:
    """List the most unusual stretches of each series in FILE."""
    with open_output(output, source.path) as out:
        table = source.table(sliding=settings["window"] is not None)
        search = TableSearch(table, **in_steps(table, **settings))
        out.label(table, times=["time", "start_time"], names=["series"])
        rows = np.zeros(len(table.names), np.int64)
        with bar(table.values.size, "values") as progress:
            for batch in search.batches():
                columns = {
                    "series": batch.series,
                    "start": batch.start,
                    "start_time": batch.start,
                    "distance": batch.distance,
                    "neighbor": batch.neighbor,
                }
                if settings["length"] is None:
                    columns |= {"length": batch.length, "score": batch.score}
                out.write({"time": batch.step, **columns} if settings["window"] else columns)
                rows += np.bincount(batch.series, minlength=len(rows))
                progress.update(search.values_done - progress.n)
    note(*_describe(search, rows, table))


def _describe(search: TableSearch, rows: Ints, table: Table) -> list[str]:
    lines = [f"{counted(rows.sum(), 'discord')} in {len(rows):,} series of {len(table.values):,} steps."]
    for which, what in (
        (rows == 0, "sat out, as holes left no two whole stretches to compare"),
        ((rows > 0) & (search.holes > 0), "had stretches left out for a gap too long to fill"),
    ):
        if which.any():
            lines.append(f"{which.sum():,} series {what}: {examples(table.names, which)}.")
    if len(lines) == 1:
        lines.append("No series sat out.")
    if search.carried:
        share = search.carried / (table.values.size - search.holes.sum())
        lines.append(f"{counted(search.carried, 'value')} ({share:.1%}) carried forward from an earlier step.")
    return lines
