"""`comove run`."""

import gc
from collections.abc import Iterator

import click

from comove.base.arrays import Array
from comove.tables.steps import Ticks
from comove_cli.common import options
from comove_cli.common.connection import config_option, topics_option
from comove_cli.common.progress import announce_compiling, bar, note
from comove_cli.common.sentences import default_topics, print_messages
from comove_cli.common.ticks import pieces_of
from comove_services.admin.run import Run
from comove_services.config.pipeline import load_config


@click.command()
@config_option
@topics_option
@click.option("--backfill", "history", metavar="FILE", help="History that comes first, and raises no alert.")
@options.ticks_file
def run(source: options.Source, path: str, topics: tuple[str, ...], history: str | None) -> None:
    """Run the whole pipeline on FILE, with no broker, and print its incidents and alerts."""
    config = load_config(path)
    announce_compiling()
    gc.set_threshold(100_000)  # A crash is a million alerts, which the collector would go through again and again.
    whole = Run(config, topics or default_topics())

    def with_progress(file: str | None) -> Iterator[tuple[Array, Ticks]]:
        for names, ticks in pieces_of(source, config, file) if file else ():
            yield names, ticks
            progress.update(len(ticks.times))

    with bar(0, "ticks") as progress:
        for outputs in whole.outputs(with_progress(source.path), with_progress(history)):
            progress.clear()
            print_messages((output.value for output in outputs if output.value), config.zone)
    note(whole.summary())
