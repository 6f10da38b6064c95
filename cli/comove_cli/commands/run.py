"""`comove run`."""

import click

from comove_cli.common import options
from comove_cli.common.connection import config_option, topics_option
from comove_cli.common.in_process import pieces_of, run_in_process
from comove_cli.common.sentences import default_topics
from comove_services.config.pipeline import load_config


@click.command()
@config_option
@topics_option
@click.option("--backfill", "history", metavar="FILE", help="History that comes first, and raises no alert.")
@options.ticks_file
def run(source: options.Source, path: str, topics: tuple[str, ...], history: str | None) -> None:
    """Run the whole pipeline on FILE, with no broker, and print its incidents and alerts."""
    config = load_config(path)
    earlier = pieces_of(source, config, history) if history else ()
    run_in_process(config, pieces_of(source, config), earlier, topics or default_topics())
