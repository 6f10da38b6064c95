"""`comove tune`."""

from typing import Any

import click

from comove.pairs.filters.settings import PairSettings
from comove.tuning import choose
from comove_cli.common import options, parameters


@click.command()
@options.threshold
@options.window
@options.every
@options.transform
@options.sign
@click.option("--method", type=click.Choice(["sketch", "statstream"]), default="sketch", help="The filter to tune.")
@click.option("--recall", type=float, default=PairSettings.recall, help="The share of the file's pairs to find.")
@click.option("--precision", type=float, default=0.02, help="The least share of candidates that are pairs.")
@click.option("--pairs", type=int, default=20_000, help="Pairs in the first sample.")
@click.option("--name", default="tuned", help="Of the printed section.")
@options.max_gap
@parameters.vector_parameters
@options.table_file
def tune(source: options.Source, name: str, **settings: Any) -> None:
    """Find a filter's cheapest parameters on a sample of FILE, and print them as a config section."""
    click.echo(choose.tune(source.table(), **settings).section(name))
