"""`comove changes`."""

from dataclasses import replace
from typing import Any

import click
import numpy as np

from comove.base.arrays import Floats
from comove.base.wording import counted
from comove.changes.find import default_baseline, find_changes
from comove.kernels.changes.scores import FEWEST_BEFORE
from comove_cli.common import options
from comove_cli.common.output import open_output
from comove_cli.common.progress import note


@click.command()
@click.option("--top", type=int, default=10, help="How many series to list.")
@click.option(
    "--baseline",
    type=options.length,
    help="Steps before --from to compare with, or a duration.  [default: 2,000, or 8 times the period]",
)
@options.transform
@options.output
@options.file_or_pipeline
def changes(source: options.Source, output: str | None, **settings: Any) -> None:
    """List the series of FILE, or of a running pipeline, that changed most from --from to --to."""
    start, end, baseline = source.options["start"], source.options["end"], settings["baseline"]
    if start is None:
        raise click.UsageError("Give --from: the time since then is compared with the time before.")
    with open_output(output, source.path) as out:
        if source.is_pipeline:
            table = source.stored(default_baseline if baseline is None else lambda _: baseline)
        else:
            table = replace(source, options=source.options | {"start": None, "end": None}).table()
        found = find_changes(table, start, end, **settings)
        levels = {"before": _rounded(found.before), "during": _rounded(found.during)}
        out.write(found.to_dict() | {"series": out.labels(found.series), "score": found.score.round(3)} | levels)
    lines = [
        f"The top {len(found):,} of {found.compared:,} series, over {counted(found.steps, 'step')}, against the "
        f"{found.baseline:,} before. A score of 1 or less is nothing new."
    ]
    if young := len(table.names) - found.compared:
        lines.append(f"{young:,} series had fewer than {FEWEST_BEFORE} values before, and sat out.")
    note(*lines)


def _rounded(values: Floats) -> Floats:
    return np.array([float(f"{value:.9g}") for value in values.tolist()])
