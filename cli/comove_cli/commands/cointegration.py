"""`comove cointegration`."""

from dataclasses import replace
from typing import Any

import click
import numpy as np
import polars as pl

from comove.base.wording import counted
from comove.cointegration.find import Cointegration, find_cointegration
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
@click.option("--log", is_flag=True, help="Test the logarithms of the values.")
@click.option("--lags", metavar="N|aic|bic", default="aic", help="Lagged changes in the test, or how to choose them.")
@click.option("--max-lags", type=int, help="The most that aic or bic may choose.  [default: 12 * (steps / 100) ^ 0.25]")
@click.option(
    "--direction",
    type=click.Choice(["both", "given"]),
    default="both",
    help="Regress both ways and keep the weaker result, or the earlier column on the later.",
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
@options.table_file
def cointegration(source: options.Source, output: str | None, lags: str, fdr: float | None, **settings: Any) -> None:
    """Test the pairs of FILE for cointegration (Engle-Granger), and list them strongest first."""
    if fdr is not None and not 0 < fdr <= 1:
        raise click.BadParameter("must be above 0 and at most 1.", param_hint="--fdr")

    with open_output(output, source.path) as out:
        table = source.table()
        with bar(0, "pairs") as progress:

            def advance(done: int, total: int) -> None:
                progress.total = total
                progress.update(done - progress.n)

            settings["lags"] = int(lags) if lags.removeprefix("-").isdecimal() else lags
            numbered = replace(table, names=np.arange(len(table.names)))
            found = find_cointegration(numbered, progress=advance, **settings)
        listed = len(found) if fdr is None else np.count_nonzero(found.q_value <= fdr)
        columns = {name: pl.Series(column[:listed], nan_to_null=True) for name, column in found.to_dict().items()}
        out.write(columns | {side: out.names(table).gather(columns[side]) for side in "ab"})
    note("\n".join(_describe(found, fdr or _USUAL_RATE) + describe_attendance(found.attendance, table)))


def _describe(found: Cointegration, rate: float) -> list[str]:
    degenerate = int(found.degenerate.sum())
    tested = len(found) - degenerate
    lines = [
        f"{counted(tested, 'pair')} tested; {(found.q_value <= rate).sum():,} cointegrated "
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
