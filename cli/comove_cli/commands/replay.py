"""`comove replay`."""

import click

from comove.base.errors import InputError
from comove_cli.common import options
from comove_cli.common.connection import config_option, connected
from comove_cli.common.progress import bar, note
from comove_cli.common.ticks import pieces_of
from comove_services.admin.backfill import grid_of
from comove_services.admin.captured import as_captured, captured_batches, is_captured
from comove_services.admin.replay import Publisher


@click.command()
@config_option
@click.option(
    "--speed", type=click.FloatRange(0, min_open=True), help="Times real time.  [default: as fast as possible]"
)
@options.ticks_file
def replay(source: options.Source, path: str, speed: float | None) -> None:
    """Publish FILE as ticks. If no topic takes flat ticks, the messages of a .jsonl file go as they are."""
    with connected(path) as cluster, bar(0, "ticks") as progress:
        config, total = cluster.config, 0
        if is_captured(source.path) and not any(form.is_flat_json for form in config.tick_formats.values()):
            topic, layout = as_captured(config, source.path)[1], source.layout
            if not config.tick_formats[topic].encoding.endswith("json"):
                raise InputError(f"topic {config.topic(topic)} does not take JSON: use `comove backfill`")
            if speed or layout.start or layout.end or layout.select:
                raise InputError("--speed, --from, --to and --select need flat ticks: add an empty [[ticks]]")
            publisher, unit = Publisher(cluster, topic), "messages"
            sending = publisher.replay_messages(captured_batches(source.path, config.limits.message_bytes))
        else:
            publisher, unit = Publisher(cluster), "ticks"
            sending = publisher.replay(pieces_of(source, config, grid=grid_of(cluster)), speed)
        for sent in sending:
            progress.update(sent)
            total += sent
    note(f"Sent {total:,} {unit} to {publisher.topic}.")
