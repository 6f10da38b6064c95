"""`comove search` and `comove index`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from comove_cli import options, query

if TYPE_CHECKING:
    from comove.search.build import BuildSummary

# A larger file goes through the disk, which takes longer.
_LARGEST_READ_WHOLE = 1 << 26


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
@click.option("--max-shift", type=int, default=0, help="Let a series lead or follow by up to this many steps.")
@click.option(
    "--hold-out", metavar="FIRST..LAST", multiple=True, callback=_periods, help="Leave a period out. Repeatable."
)
@query.parts
@click.option("--recall", type=float, default=0.99, help="The share of the true top that an index aims to find.")
@options.transform
@options.max_gap
@options.output
@options.table_file
def search(
    source: options.Source,
    output: str | None,
    query_file: str | None,
    column: str | None,
    parts: tuple[str, ...],
    recall: float,
    **settings: Any,
) -> None:
    """List the series of FILE, or of an index, that move most like a given one."""
    if (settings["like"] is None) == (query_file is None):
        raise click.UsageError("Give either --like or --query.")

    from comove.search.find import find_similar
    from comove.table import Table
    from comove.wording import counted
    from comove_cli.output import open_output
    from comove_cli.progress import note
    from comove_cli.summary import describe_attendance

    with open_output(output, source.path, query_file or source.path, *parts) as out:
        series = query.open_series(source, parts)
        own = None if query_file is None else query.one_series(source, query_file, column)
        if isinstance(series, Table):
            found = find_similar(series, query=own, **settings)
            assert found.attendance
            count, lines = len(series.names), describe_attendance(found.attendance, series)
        else:
            series.require_settings(settings.pop("transform"), settings.pop("max_gap"))
            found = series.search(query=own, recall=recall, **settings)
            count, lines = len(series), [f"The index's transform is '{series.calendar.transform}'."]
        out.write({"series": out.labels(found.series), "correlation": found.correlation.round(9), "shift": found.shift})
    note("\n".join([f"The top {len(found):,} of {count:,} series, over {counted(found.steps, 'step')}.", *lines]))


@click.command()
@click.option("--output", "-o", metavar="INDEX", required=True, help="The index to write, such as stocks.index.")
@click.option("--extend", is_flag=True, help="Add to the index, at its steps and with its transform.")
@options.transform
@options.max_gap
@options.table_file
def index(source: options.Source, output: str, extend: bool, **settings: Any) -> None:
    """Save the series of FILE for fast searches. FILE may be larger than memory, and may be a .npy array."""
    from comove.files.batches import file_batches
    from comove.search.build import build_index, extend_index
    from comove.search.index import SearchIndex
    from comove_cli.progress import announce_compiling, note

    announce_compiling()
    file = Path(source.path)
    small = file.is_file() and file.suffix.lower() != ".npy" and file.stat().st_size <= _LARGEST_READ_WHOLE
    batches = source.table() if small else file_batches(source.path, source.layout, scratch=Path(output).parent)
    if extend:
        SearchIndex(output).require_settings(**settings)
    summary = extend_index(batches, output) if extend else build_index(batches, output, **settings)
    note("\n".join(_describe(summary, output)))


def _describe(summary: "BuildSummary", path: str) -> list[str]:
    import numpy as np

    from comove.wording import counted
    from comove_cli.summary import examples

    lines = [f"{path} holds {summary.series:,} series of {summary.steps:,} steps, {summary.added:,} of them new."]
    for names, reason in ((summary.with_holes, "for a gap too long to fill"), (summary.constant, "as constant")):
        if names:
            lines.append(f"{len(names):,} left out {reason}: {examples(np.array(names), np.arange(len(names)))}.")
    if summary.carried or summary.unusable:
        lines.append(f"{counted(summary.carried, 'value')} carried forward; {summary.unusable:,} left as holes.")
    return lines
