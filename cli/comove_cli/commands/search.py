"""`comove search`."""

from typing import Any

import click

from comove.base.wording import counted
from comove.search.find import find_similar
from comove.tables.table import Table
from comove_cli.common import options, query
from comove_cli.common.output import open_output
from comove_cli.common.progress import note
from comove_cli.common.summary import describe_attendance


def _periods(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(period.partition("..")[0], period.rpartition("..")[2]) for period in given]


@click.command()
@click.option("--like", metavar="SERIES", help="Search with this series of FILE.")
@click.option("--query", "query_file", metavar="FILE", help="Search with your own series, aligned by time.")
@query.column
@click.option("--top", type=int, default=10, help="How many series to list.")
@click.option(
    "--order",
    type=click.Choice(["correlated", "opposed", "strongest", "uncorrelated"]),
    default="correlated",
    help="Highest r first, lowest r, highest |r|, or lowest |r|.",
)
@click.option(
    "--max-shift", type=options.length, default=0, help="Let a series lead or follow by up to this many steps."
)
@click.option(
    "--hold-out", metavar="FIRST..LAST", multiple=True, callback=_periods, help="Leave a period out. Repeatable."
)
@query.parts
@click.option("--recall", type=float, default=0.99, help="The share of the true top that an index aims to find.")
@options.transform
@options.remove
@options.max_gap
@options.min_overlap
@options.output
@options.file_or_pipeline
def search(
    source: options.Source,
    output: str | None,
    query_file: str | None,
    column: str | None,
    parts: tuple[str, ...],
    recall: float,
    **settings: Any,
) -> None:
    """List the series of FILE, an index or a running pipeline that move most like a given one."""
    if (settings["like"] is None) == (query_file is None):
        raise click.UsageError("Give either --like or --query.")

    with open_output(output, source.path, query_file or source.path, *parts) as out:
        series = query.open_series(source, parts)
        own = None if query_file is None else query.one_series(source, query_file, column)
        if isinstance(series, Table):
            found = find_similar(series, query=own, **settings)
            assert found.attendance
            count, lines = len(series.names), describe_attendance(found.attendance, series, settings["transform"])
        else:
            if settings.pop("min_overlap") is not None:
                raise click.UsageError("--min-overlap is for a file: an index holds only series with no hole.")
            if settings.pop("remove"):
                raise click.UsageError("--remove is for a file: an index is arranged by the series as they are.")
            series.require_settings(settings.pop("transform"), settings.pop("max_gap"))
            found = series.search(query=own, recall=recall, **settings)
            count, lines = len(series), [f"The index's transform is '{series.calendar.transform}'."]
        out.write(found.to_dict() | {"series": out.labels(found.series), "correlation": found.correlation.round(9)})
    note(f"The top {len(found):,} of {count:,} series, over {counted(found.steps, 'step')}.", *lines)
