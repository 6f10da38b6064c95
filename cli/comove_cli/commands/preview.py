"""`comove preview`."""

from collections.abc import Iterable

import click

from comove_cli.common.connection import config_option, connected
from comove_services.admin.preview import file_preview_lines, preview_lines
from comove_services.config.pipeline import load_config


@click.command()
@config_option
@click.option("--count", type=click.IntRange(1, 10_000), default=5, help="Messages of each topic.")
@click.option("--new", is_flag=True, help="Wait for new messages, instead of reading the earliest.")
@click.option("--wait", type=click.FloatRange(0, min_open=True), default=10, metavar="SECONDS", help="At the most.")
@click.argument("file", required=False)
def preview(path: str, count: int, new: bool, wait: float, file: str | None) -> None:
    """Show how the tick topics' messages would be read, or those of a .jsonl FILE. Writes nothing to Kafka."""
    if file:
        _show(file_preview_lines(load_config(path), file, count))
    else:
        with connected(path) as cluster:
            _show(preview_lines(cluster, count, new, wait))


def _show(lines: Iterable[str]) -> None:
    for line in lines:
        # Escaped, so that a message cannot steer the terminal.
        click.echo("".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line))
