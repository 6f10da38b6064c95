"""`comove status`."""

import click

from comove_cli.common.connection import config_option, connected
from comove_services.admin.status import status_lines


@click.command()
@config_option
def status(path: str) -> None:
    """Say how far the pipeline has come, and why it may be silent."""
    with connected(path) as cluster:
        for line in status_lines(cluster):
            click.echo(line)
