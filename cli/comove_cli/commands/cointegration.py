"""`comove cointegration`."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import polars as pl

from comove.base.errors import InputError
from comove.base.wording import counted
from comove.cointegration.find import find_cointegration, only_pairs
from comove.cointegration.results import Cointegration
from comove.tables.files.sources import opened
from comove.tables.lengths import in_steps
from comove.tables.sheets.layout import Layout, Notes
from comove.tables.sheets.sheet import Sheet
from comove.windows.transforms import TRANSFORMS
from comove_cli.common import options
from comove_cli.common.output import open_output
from comove_cli.common.progress import bar, note
from comove_cli.common.summary import describe_attendance

_USUAL_RATE = 0.05


@click.command()
@click.option("--threshold", type=float, help="Test only the pairs whose |r| reaches this.  [default: all pairs]")
@click.option(
    "--transform",
    type=click.Choice(TRANSFORMS),
    default="none",
    help="What --threshold correlates. The test itself is on levels.",
)
@click.option("--pair", nargs=2, multiple=True, metavar="A B", help="Test only these pairs. Repeatable.")
@click.option("--pairs", metavar="FILE", help="Or those in the columns a and b of a table.")
@options.window
@options.every
@click.option("--spreads", metavar="FILE", help="Write each listed spread's z-score on the steps after its window.")
@click.option("--log", is_flag=True, help="Test the logarithms of the values.")
@click.option("--lags", metavar="N|aic|bic", default="aic", help="Lagged changes in the test, or how to choose them.")
@click.option("--max-lags", type=int, help="The most that aic or bic may choose.  [default: 12 * (steps / 100) ^ 0.25]")
@click.option(
    "--direction",
    type=click.Choice(["both", "given"]),
    help="Regress both ways and keep the weaker result, or the first on the second.  [default: given, for a list]",
)
@click.option(
    "--correction",
    type=click.Choice(["bh", "by"]),
    default="bh",
    help="Benjamini-Hochberg, or the stricter Benjamini-Yekutieli.",
)
@click.option("--fdr", type=float, metavar="RATE", help="List only the pairs whose q_value is at most this.")
@options.max_gap
@options.min_overlap
@options.output
@options.labelled_file
def cointegration(
    source: options.Source,
    output: str | None,
    lags: str,
    fdr: float | None,
    pair: tuple[tuple[str, str], ...],
    pairs: str | None,
    spreads: str | None,
    **settings: Any,
) -> None:
    """Test the pairs of FILE for cointegration (Engle-Granger), and list them strongest first."""
    if fdr is not None and not 0 < fdr <= 1:
        raise click.BadParameter("must be above 0 and at most 1.", param_hint="--fdr")
    if spreads and settings["window"] is None:
        raise click.UsageError("--spreads are for the steps that follow a window, so they need --window.")
    if spreads and output and Path(spreads).resolve() == Path(output).resolve():
        raise click.UsageError("--spreads and --output must be two files.")
    settings["lags"] = int(lags) if lags.removeprefix("-").isdecimal() else lags

    inputs = [source.path, *filter(None, [pairs])]
    with open_output(output, *inputs) as out, open_output(spreads, *inputs) if spreads else nullcontext() as other:
        table = source.table()
        if pair or pairs:
            table, settings["pairs"] = only_pairs(table, [*pair, *_read_pairs(pairs)])
        settings |= in_steps(table, **settings)
        with bar(0, "pairs" if settings["window"] is None else "steps") as progress:

            def advance(done: int, total: int) -> None:
                progress.total = total
                progress.update(done - progress.n)

            numbered = replace(table, names=np.arange(len(table.names)), times=np.arange(len(table.times)))
            found = find_cointegration(numbered, progress=advance, **settings)
        listed = np.full(len(found), True) if fdr is None else found.q_value <= fdr
        out.label(table, times=["time"], names=["a", "b"])
        out.write({name: column[listed] for name, column in found.to_dict().items()})
        if other:
            other.label(table, times=["time", "fitted"], names=["a", "b"])
            other.write(found.spreads_of(listed & ~found.degenerate).to_dict())
    note(*_describe(found, fdr or _USUAL_RATE), *describe_attendance(found.attendance, table))


def _read_pairs(path: str | None) -> list[tuple[str, ...]]:
    """The columns `a` and `b`, as the commands write them."""
    if path is None:
        return []
    try:
        with opened(Path(path), Layout(header=True), Notes(), None) as sheet:
            if not isinstance(sheet, Sheet):
                raise InputError("it is a folder")
            pieces = sheet.pieces(sheet.find("a,b"), [])
            names = pl.concat(pl.DataFrame(columns).cast(pl.String) for columns, _ in pieces)
    except InputError as error:
        raise InputError(f"{path} must be a table with the columns a and b: {error}") from error
    return [row for row in names.select(pl.all().str.strip_chars().fill_null("")).rows() if any(row)]


def _describe(found: Cointegration, rate: float) -> list[str]:
    degenerate = int(found.degenerate.sum())
    tested = len(found) - degenerate
    windows = "" if found.time is None else f" in {counted(found.attendance.windows, 'window')}"
    lines = [
        f"{counted(tested, 'pair')} tested{windows}; {(found.q_value <= rate).sum():,} cointegrated "
        f"at a false-discovery rate of {rate:g}."
    ]
    if not len(found) and found.tests:
        lines.append("No pair reached the threshold.")
    elif found.tests > tested:
        lines.append(
            f"A screen on levels makes p-values look better than they are, so q_value allows for all "
            f"{found.tests:,} pairs."
        )
    if degenerate:
        lines.append(f"{counted(degenerate, 'degenerate pair')} left untested: copies, or series with no noise.")
    return lines
