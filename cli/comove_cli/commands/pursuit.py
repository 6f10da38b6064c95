"""`comove pursuit`."""

from typing import Any

import click

from comove.base.wording import counted
from comove.pursuit.find import on_shared_steps, pursue
from comove.tables.table import Table
from comove_cli.common import options, query
from comove_cli.common.output import open_output
from comove_cli.common.progress import note
from comove_cli.common.summary import describe_attendance


@click.command()
@click.option("--like", metavar="SERIES", help="Explain this series of FILE by the others.")
@click.option("--target", metavar="FILE", help="Explain your own series, aligned by time.")
@query.column
@click.option("--atoms", type=int, default=10, help="The most series to pick.")
@click.option("--explain", type=float, default=1.0, help="Stop once this share of the variance is explained.")
@click.option("--orthogonal/--plain", default=True, help="Whether all weights are fitted again after each pick.")
@click.option("--exact", is_flag=True, help="Scan every series at full precision for each pick.")
@query.parts
@options.transform
@options.max_gap
@options.output
@options.table_file
def pursuit(
    source: options.Source,
    output: str | None,
    target: str | None,
    column: str | None,
    parts: tuple[str, ...],
    **settings: Any,
) -> None:
    """Explain one series by a few series of FILE, or of an index."""
    if (settings["like"] is None) == (target is None):
        raise click.UsageError("Give either --like or --target.")

    with open_output(output, source.path, target or source.path, *parts) as out:
        series = query.open_series(source, parts)
        own = None if target is None else query.one_series(source, target, column)
        if own is not None and isinstance(series, Table):
            series, own = on_shared_steps(series, own)
        found = pursue(series, target=own, **settings)
        out.write({"series": out.labels(found.series), "weight": found.weight, "explained": found.explained.round(9)})
    lines = [
        f"{found.explained.max(initial=0):.2%} of the variance over {len(found.residual):,} steps is explained by "
        f"{counted(len(found), 'pick')}. The intercept is {found.intercept:.9g}."
    ]
    if found.attendance and isinstance(series, Table):
        lines += describe_attendance(found.attendance, series, settings["transform"])
    note(*lines)
