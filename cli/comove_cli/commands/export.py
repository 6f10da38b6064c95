"""`comove export`."""

import click
import numpy as np

from comove.tables.sheets.layout import Layout
from comove_cli.common import options
from comove_cli.common.connection import config_option
from comove_cli.common.output import open_output
from comove_cli.common.progress import note
from comove_cli.common.stored import stored_table


@click.command()
@config_option
@options.output
@options.selection
def export(path: str, output: str | None, start: str | None, end: str | None, select: tuple[str, ...]) -> None:
    """Write the pipeline's stored steps as rows of time, stream and value."""
    with open_output(output) as sink:
        table = stored_table(path, Layout(select=select, start=start, end=end), lambda _: 0)
        sink.label(table, ["time"], ["stream"])
        for step, values in enumerate(table.values):
            streams = np.flatnonzero(~np.isnan(values))
            sink.write({"time": np.full(len(streams), step), "stream": streams, "value": values[streams]})
    note(f"Wrote {len(table.times):,} steps of {len(table.names):,} streams.")
