"""Options that several commands share."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from comove.files.layout import Layout
    from comove.table import Table

Command = Callable[..., None]

TRANSFORMS = ["none", "diff", "returns", "log-returns", "rate"]

_GRID = {
    "step": click.option("--step", metavar="DURATION", help="Put ticks on a grid, such as 1s or 5m."),
    "aggregate": click.option(
        "--aggregate", type=click.Choice(["last", "mean", "sum"]), default="last", help="A step's value."
    ),
}
_COLUMNS = {
    "time": click.option("--time", metavar="COLUMN", help="The time column, if it is not obvious."),
    "stream": click.option("--stream", metavar="COLUMN", help="In a long file, the column of series names."),
    "value": click.option("--value", metavar="COLUMN", help="In a long file, the column of values."),
    "ignore": click.option("--ignore", metavar="COLUMN", multiple=True, help="Leave a column out. Repeatable."),
    "time_format": click.option("--time-format", metavar="FORMAT", help="Such as '%d/%m/%Y %H:%M'."),
    "time_unit": click.option("--time-unit", type=click.Choice(["s", "ms", "us", "ns"]), help="Of numeric times."),
    "zone": click.option("--zone", metavar="NAME", help="Of times with no offset, such as America/New_York."),
    "separator": click.option("--separator", metavar="CHARACTER", help="Between the fields of a text file."),
    "decimal_comma": click.option("--decimal-comma", is_flag=True, help="Numbers are written 1,5."),
    "skip_rows": click.option("--skip-rows", type=click.IntRange(0), default=0, help="Lines above the header."),
    "header": click.option("--header/--no-header", default=None, help="Whether the first line holds names."),
    "encoding": click.option("--encoding", default="utf-8-sig", help="Of a text file."),
}


@dataclass(frozen=True)
class Source:
    """The FILE argument, with the options that say how to read it."""

    path: str
    options: dict[str, Any]

    @property
    def layout(self) -> "Layout":
        from comove.files.layout import Layout

        return Layout(**self.options)

    def table(self, path: str | None = None) -> "Table":
        """The file, or another that is laid out the same way."""
        from comove.files.read import read_table
        from comove_cli.progress import announce_compiling

        announce_compiling()
        return read_table(path or self.path, self.layout)


def _file_argument(options: dict[str, Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_source(file: str, **given: Any) -> None:
            command(Source(file, {name: given.pop(name) for name in options}), **given)

        decorated: Command = with_source
        for option in reversed(options.values()):
            decorated = option(decorated)
        return click.argument("file")(decorated)

    return decorate


# Each passes a `Source` as the command's first argument. List it last, so that its options come last in --help.
table_file = _file_argument(_GRID | _COLUMNS)
ticks_file = _file_argument(_COLUMNS)

output = click.option("--output", "-o", metavar="FILE", help="Write a .csv, .parquet or .jsonl file.")
threshold = click.option("--threshold", type=float, required=True, help="The least |r| of a pair.")
window = click.option("--window", type=int, help="Steps in a window.  [default: the whole file]")
every = click.option("--every", type=int, default=1, help="Steps between windows.")
transform = click.option(
    "--transform",
    type=click.Choice(TRANSFORMS),
    default="none",
    help="Applied to each series first.",
)
remove = click.option(
    "--remove",
    metavar="mean|SERIES",
    help="Correlate what is left after regressing out the mean of the series, or that series.",
)
sign = click.option(
    "--sign",
    type=click.Choice(["both", "positive", "negative"]),
    default="both",
    help="Which correlations count.",
)
max_gap = click.option(
    "--max-gap",
    type=int,
    help="Most steps in a row to fill with the last value.  [default: a tenth of the window]",
)
