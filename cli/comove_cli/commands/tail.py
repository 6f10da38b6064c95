"""`comove tail`."""

import click

from comove_cli.common.connection import config_option, connected, topics_option
from comove_cli.common.progress import note
from comove_cli.common.sentences import default_topics, print_messages
from comove_services.admin.tail import committed_messages


@click.command()
@config_option
@topics_option
@click.option("--new", is_flag=True, help="Skip what is already there.")
@click.option("--follow/--no-follow", default=True, help="Wait for more.")
def tail(path: str, topics: tuple[str, ...], new: bool, follow: bool) -> None:
    """Print committed incidents and alerts, from the earliest on."""
    if new and not follow:
        raise click.UsageError("--new with --no-follow would print nothing")
    with connected(path) as cluster:
        for messages in committed_messages(cluster, list(topics or default_topics()), new, follow, note):
            print_messages(messages, cluster.config.zone)
