"""`comove up`."""

import click

from comove_cli.common.connection import config_option, connected
from comove_services.admin.processes import run_all
from comove_services.stages.catalog import NOTIFIER, SERVICES


@click.command()
@config_option
@click.option(
    "--replicas",
    type=(click.Choice([*SERVICES, NOTIFIER]), click.IntRange(0)),
    multiple=True,
    metavar="SERVICE COUNT",
    help="Instead of one. Repeatable.",
)
@click.option("--listen", metavar="[HOST:]PORT", help="For the dashboard.  [default: 8080, or any free port]")
@click.option(
    "--metrics", metavar="[HOST:]PORT", help="For every service's /metrics.  [default: 9464, or any free port]"
)
def up(path: str, replicas: tuple[tuple[str, int], ...], listen: str | None, metrics: str | None) -> None:
    """Create the topics, and run every service as a local process."""
    with connected(path) as cluster:
        run_all(cluster, ["-m", "comove_cli", "serve", "--config", path], dict(replicas), listen, metrics)
