"""Options that several commands share."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import click

from comove.base.errors import LeftOutWarning
from comove.tables.files.read import read_table
from comove.tables.lengths import Length
from comove.tables.sheets.layout import Layout
from comove.tables.steps import AGGREGATES
from comove.tables.table import Table
from comove.windows.settings import MEASURES, SIGNS
from comove.windows.transforms import TRANSFORMS
from comove_cli.common.progress import announce_compiling, note

Command = Callable[..., None]


def length(text: str | int) -> str | int:
    """A number of steps, or a duration that the library turns into one once the step is known."""
    return int(text) if str(text).removeprefix("-").isdecimal() else text


_GRID = {
    "step": click.option("--step", metavar="DURATION", help="Put ticks on a grid, such as 1s or 5m."),
    "aggregate": click.option("--aggregate", type=click.Choice(AGGREGATES), default="last", help="A step's value."),
    "hours": click.option(
        "--hours", metavar="OPEN-CLOSE", help="Keep only trading hours, such as 09:30-16:00. No change spans a close."
    ),
    "days": click.option("--days", metavar="DAYS", help="On which --hours open, such as mon-fri.  [default: all]"),
}
_LABEL = {
    "label": click.option(
        "--label", type=click.Choice(["start", "end"]), default="start", help="Name a step by its start or its end."
    )
}
_CONFIG = click.option("--config", metavar="FILE", help="In place of FILE: the steps that this pipeline has kept.")
_PERIOD = {
    "start": click.option("--from", "start", metavar="TIME", help="Only from this time on, such as 2024-01-31T09:30."),
    "end": click.option("--to", "end", metavar="TIME", help="Only up to this time. A date takes in its whole day."),
}
_COLUMNS = {
    "select": click.option(
        "--select", metavar="PATTERN", multiple=True, help="Only these series, or with ! not these."
    ),
    "missing": click.option("--missing", metavar="TEXT", multiple=True, help="A cell that means no value. Repeatable."),
    "time": click.option("--time", metavar="COLUMNS|each|none", help="The time, if it is not obvious."),
    "stream": click.option("--stream", metavar="COLUMNS", help="The column of series names, if it is not obvious."),
    "value": click.option("--value", metavar="COLUMN", help="In a long file or a folder, the column of values."),
    "ignore": click.option("--ignore", metavar="COLUMN", multiple=True, help="Leave a column out. Repeatable."),
    "series_in": click.option("--series-in", type=click.Choice(["columns", "rows"]), help="Which way series run."),
    "time_format": click.option("--time-format", metavar="FORMAT", help="Such as '%d/%m/%Y %H:%M'."),
    "time_unit": click.option(
        "--time-unit", type=click.Choice(["s", "ms", "us", "ns", "excel"]), help="Of numeric times."
    ),
    "zone": click.option(
        "--zone", metavar="NAME", help="Of days, hours, and times with no offset, such as Asia/Tokyo."
    ),
    "sheet": click.option("--sheet", metavar="NAME", help="Of a workbook that has several."),
    "separator": click.option("--separator", metavar="CHARACTER", help="Between the fields of a text file."),
    "decimal_comma": click.option("--decimal-comma/--decimal-point", default=None, help="How 1,234 is meant."),
    "skip_rows": click.option("--skip-rows", type=click.IntRange(0), help="Lines above the header."),
    "header": click.option("--header/--no-header", default=None, help="Whether the first line holds names."),
    "encoding": click.option("--encoding", metavar="NAME", help="Of a text file.  [default: UTF-8]"),
}


@dataclass(frozen=True)
class Source:
    """The FILE argument, with the options that say how to read it. If it `is_pipeline`, `path` is a config's."""

    path: str
    options: dict[str, Any]
    label: str = "start"
    is_pipeline: bool = False

    @property
    def layout(self) -> Layout:
        return Layout(**self.options, report=note)

    def table(self, path: str | None = None, *, sliding: bool = False) -> Table:
        """The file, or another that is laid out the same way. For a `sliding` window, a large one stays on disk."""
        announce_compiling()
        layout = replace(self.layout, select=()) if path else self.layout
        return read_table(path or self.path, layout, Path(gettempdir()) if sliding else None).labelled(self.label)

    def stored(self, baseline: Callable[[int], Length] = lambda _: 0) -> Table:
        """What the pipeline has kept. Kafka's client is loaded only now, so that a file does not wait for it."""
        announce_compiling()
        table: Table = import_module("comove_cli.common.stored").stored_table(self.path, self.layout, baseline)
        return table


def _pipeline_source(config: str, chosen: dict[str, Any]) -> Source:
    context = click.get_current_context()
    for option in context.command.params:
        is_given = context.get_parameter_source(str(option.name)) != click.core.ParameterSource.DEFAULT
        if is_given and option.name in chosen.keys() - {"start", "end", "select", "zone"}:
            raise click.UsageError(f"{option.opts[0]} is for a file: a pipeline's steps are as its config made them.")
    return Source(config, chosen, is_pipeline=True)


def _file_argument(
    options: dict[str, Any], or_pipeline: bool = False, optional: bool = False
) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_source(file: str | None, config: str | None = None, **given: Any) -> None:
            warnings.simplefilter("ignore", LeftOutWarning)  # The summary says the same.
            chosen = {name: given.pop(name) for name in options}
            if config is None and (file is not None or optional):
                command(Source(file or "", chosen, chosen.pop("label", "start")), **given)
            elif file is None and config is not None:
                command(_pipeline_source(config, chosen), **given)
            else:
                raise click.UsageError("Give either FILE or --config.")

        decorated: Command = with_source
        for option in reversed(options.values()):
            decorated = option(decorated)
        if or_pipeline:
            decorated = _CONFIG(decorated)
        return click.argument("file", required=not (or_pipeline or optional))(decorated)

    return decorate


# Each passes a `Source` as the command's first argument. List it last, so that its options come last in --help.
table_file = _file_argument(_GRID | _PERIOD | _COLUMNS)
file_or_pipeline = _file_argument(_GRID | _PERIOD | _COLUMNS, or_pipeline=True)
# For a command whose results have times.
labelled_file = _file_argument(_LABEL | _GRID | _PERIOD | _COLUMNS)
ticks_file = _file_argument(_PERIOD | _COLUMNS)
optional_ticks_file = _file_argument(_PERIOD | _COLUMNS, optional=True)


def selection(command: Command) -> Command:
    """`start`, `end` and `select`, for a command that reads no file."""
    selecting: Command = _PERIOD["start"](_PERIOD["end"](_COLUMNS["select"](command)))
    return selecting


output = click.option("--output", "-o", metavar="FILE", help="Write a .csv, .parquet or .jsonl file.")
threshold = click.option("--threshold", type=float, required=True, help="The least |r| of a pair.")
window = click.option("--window", type=length, help="Steps in a window, or a duration.  [default: the whole file]")
every = click.option("--every", type=length, default=1, help="Steps between windows.")
transform = click.option(
    "--transform",
    type=click.Choice(TRANSFORMS),
    default="none",
    help="Applied to each series first.",
)
remove = click.option(
    "--remove",
    metavar="mean|SERIES",
    multiple=True,
    help="Correlate what is left after regressing out the mean of the series, or that series. Repeatable.",
)
measure = click.option("--measure", type=click.Choice(MEASURES), default="pearson", help="Correlate values, or ranks.")
against = click.option(
    "--against",
    metavar="PATTERN",
    multiple=True,
    help="Only pairs of one of these series, such as 'XL*', with one of the others. Repeatable.",
)
sign = click.option(
    "--sign",
    type=click.Choice(SIGNS),
    default="both",
    help="Which correlations count.",
)
max_gap = click.option(
    "--max-gap",
    type=length,
    help="Most steps in a row to fill with the last value.  [default: a tenth of the window]",
)
min_overlap = click.option(
    "--min-overlap",
    type=length,
    help="Without a window, the fewest steps that a pair must share.  [default: a quarter of them, from 30 to 250]",
)
