"""`comove check`."""

import click

from comove_cli.common.connection import config_option, connected
from comove_services.admin.lifecycle import check_lines


@click.command()
@config_option
def check(path: str) -> None:
    """Say whether the config fits the topics and the stored state, and what it would change. Writes nothing."""
    with connected(path) as cluster:
        for line in check_lines(cluster):
            click.echo(line)
