"""`comove replay`."""

import click

from comove_cli.common import options
from comove_cli.common.connection import config_option, connected
from comove_cli.common.in_process import pieces_of
from comove_cli.common.progress import bar, note
from comove_services.admin.backfill import grid_of
from comove_services.admin.replay import Publisher


@click.command()
@config_option
@click.option(
    "--speed", type=click.FloatRange(0, min_open=True), help="Times real time.  [default: as fast as possible]"
)
@options.ticks_file
def replay(source: options.Source, path: str, speed: float | None) -> None:
    """Publish FILE as ticks."""
    with connected(path) as cluster, bar(0, "ticks") as progress:
        publisher, total = Publisher(cluster), 0
        for sent in publisher.replay(pieces_of(source, cluster.config, grid=grid_of(cluster)), speed):
            progress.update(sent)
            total += sent
    note(f"Sent {total:,} ticks to {publisher.topic}.")
