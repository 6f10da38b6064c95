"""`comove status`."""

import sys

import click

from comove_cli.common.connection import config_option, connected
from comove_services.admin.status import UNWELL, status_lines


@click.command()
@config_option
def status(path: str) -> None:
    """Say how far the pipeline has come, and why it may be silent. Exits with 1 if it is unwell."""
    with connected(path) as cluster:
        lines = list(status_lines(cluster))
    click.echo("\n".join(lines))
    if lines[-1].startswith(UNWELL):
        sys.exit(1)
