"""`comove init`."""

import shlex
from pathlib import Path
from typing import Any

import click

from comove.base.atomic import whole_file
from comove.base.errors import InputError
from comove.base.units import SECOND
from comove.tables.files.read import tick_pieces
from comove.tables.steps import Grid
from comove_cli.common import options
from comove_cli.common.connection import connected
from comove_cli.common.progress import announce_compiling, note
from comove_services.admin.captured import captured_batches, is_captured
from comove_services.admin.suggest.samples import Sample, latest_messages, sample_of_messages, sample_of_table
from comove_services.admin.suggest.text import config_text
from comove_services.config.pipeline import Kafka, parse_config
from comove_services.config.sections import Limits


@click.command()
@click.option("--topic", metavar="NAME", help="Sample this topic's latest messages, instead of a FILE.")
@click.option("--bootstrap", metavar="HOST:PORT", default=Kafka().bootstrap, help="Kafka's address.")
@click.option("--prefix", metavar="NAME", default=Kafka().prefix, help="Of the pipeline's own topics.")
@click.option("--registry", metavar="URL", help="The schema registry of Avro or Protobuf messages.")
@click.option("--output", "-o", metavar="FILE", default="comove.toml", help="A new file, or - to print the config.")
@options.optional_ticks_file
def init(
    source: options.Source, topic: str | None, bootstrap: str, prefix: str, registry: str | None, output: str
) -> None:
    """Write a config that suits a sample of FILE, or of a topic.

    FILE is a table, or a .jsonl file with a message on each line.
    """
    if bool(source.path) == bool(topic):
        raise click.UsageError("give either FILE or --topic")
    if output != "-" and Path(output).exists():
        raise InputError(f"{output} exists: delete it, or choose another --output")
    announce_compiling()
    place: dict[str, dict[str, Any]] = {"kafka": {"bootstrap": bootstrap, "prefix": prefix}, "ticks": {"topic": topic}}
    if topic:
        with connected(parse_config({"step": "1s", "discord": [{"name": "any"}], **place})) as cluster:
            sample = sample_of_messages([latest_messages(cluster)], registry)
    else:
        sample = _sample_of_file(source)
    text, verdict = config_text(sample, place, source.layout.zone)
    if output == "-":
        click.echo(text, nl=False)
        return
    with whole_file(output) as file:
        file.write(text.encode())
    note(f"Wrote {output}. {verdict}")
    note(f"Next: comove {shlex.join([*(['up'] if topic else ['run', source.path]), '--config', output])}")


def _sample_of_file(source: options.Source) -> Sample:
    if is_captured(source.path):
        return sample_of_messages(captured_batches(source.path, Limits().message_bytes))
    # Dates start in the zone, and rows with no time are a second apart.
    return sample_of_table(tick_pieces(source.path, source.layout, Grid(SECOND, source.layout.zone)))
