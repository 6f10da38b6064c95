"""`comove preview`."""

import click

from comove_cli.common.connection import config_option, connected
from comove_services.admin.preview import preview_lines


@click.command()
@config_option
@click.option("--count", type=click.IntRange(1, 10_000), default=5, help="Messages of each topic.")
@click.option("--new", is_flag=True, help="Wait for new messages, instead of reading the earliest.")
@click.option("--wait", type=click.FloatRange(0, min_open=True), default=10, metavar="SECONDS", help="At the most.")
def preview(path: str, count: int, new: bool, wait: float) -> None:
    """Show how the tick topics' messages would be read. Writes nothing to Kafka."""
    with connected(path) as cluster:
        for line in preview_lines(cluster, count, new, wait):
            # Escaped, so that a message cannot steer the terminal.
            click.echo("".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line))
