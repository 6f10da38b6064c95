"""`comove backfill`."""

import click

from comove_cli.common import options
from comove_cli.common.connection import config_option, connected
from comove_cli.common.progress import note
from comove_cli.common.ticks import pieces_of
from comove_services.admin.backfill import grid_of, send_history


@click.command()
@config_option
@options.ticks_file
def backfill(source: options.Source, path: str) -> None:
    """Fill the pipeline's windows and baselines from FILE, without alerting."""
    with connected(path) as cluster:
        done = send_history(cluster, pieces_of(source, cluster.config, grid=grid_of(cluster)))
    if done.skipped:
        note(f"Left out {done.skipped:,} ticks of steps that the pipeline has already closed.")
    note(
        f"Stored {done.ticks:,} ticks, up to {done.last}. The services take them first; `comove status` shows how far."
    )
