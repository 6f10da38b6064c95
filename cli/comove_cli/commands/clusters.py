"""`comove clusters`."""

from typing import Any

import click
import polars as pl

from comove.base.wording import counted
from comove.clusters.components import SAT_OUT
from comove.clusters.find import Clusters, find_clusters
from comove.pairs.filters.settings import PairSettings
from comove.tables.lookup import on_steps_of
from comove_cli.common import options
from comove_cli.common.output import open_output
from comove_cli.common.progress import note
from comove_cli.common.summary import describe_attendance


@click.command()
@click.option("--threshold", type=float, help="The least |r| that links two series.")
@click.option("--count", type=int, help="Make this many clusters, in place of a threshold.")
@click.option("--match", metavar="FILE", help="Add each series' best match in a second file of the same layout.")
@options.transform
@options.remove
@options.measure
@options.sign
@click.option(
    "--method",
    type=click.Choice(["auto", "exact", "sketch"]),
    default="auto",
    help="A sketch is far faster on a huge set, and may miss a link.",
)
@click.option("--recall", type=float, default=PairSettings.recall, help="A sketch's least chance of finding a link.")
@options.max_gap
@options.min_overlap
@options.output
@options.table_file
def clusters(source: options.Source, output: str | None, match: str | None, **settings: Any) -> None:
    """Group the series of FILE by single linkage. Cluster 0 is the largest."""
    if (settings["threshold"] is None) == (settings["count"] is None):
        raise click.UsageError("Give either --threshold or --count.")

    with open_output(output, source.path, match or source.path) as out:
        table = source.table()
        other = on_steps_of(table, source.table(match)) if match else None
        found = find_clusters(table, match=other, **settings)
        order = found.order
        columns = {"series": out.names(table).gather(order), "cluster": found.cluster[order]}
        lines = _describe(found, settings["recall"])
        lines += describe_attendance(found.attendance, table, settings["transform"])
        if other and found.matches:
            matched = pl.Series(found.matches.column[order]).replace(SAT_OUT, None)
            columns["match"] = out.names(other).gather(matched)
            columns["correlation"] = found.matches.correlation[order].round(9)
            columns["overlap"] = found.matches.overlap[order]
            lines += [f"In {match}: {line}" for line in describe_attendance(found.matches.attendance, other)]
        out.write(columns)
    note(*lines)


def _describe(found: Clusters, recall: float) -> list[str]:
    sizes = found.sizes
    lines = [
        f"{counted(len(sizes), 'cluster')} of {sizes.sum():,} series. "
        f"Largest: {sizes.max(initial=0):,} series. Alone: {(sizes == 1).sum():,}."
    ]
    if found.tree is None:
        return [*lines, f"Method: sketch, with recall {recall}. --method exact misses no link."]
    correlations, links = found.tree.correlation, sizes.sum() - len(sizes)
    if links:
        lines.append(f"The weakest link within a cluster has r {correlations[links - 1]:.4f}.")
    if links < len(correlations):
        lines.append(f"The strongest r between two clusters is {correlations[links]:.4f}.")
    return lines
