"""`comove delete`."""

import click

from comove.base.wording import counted
from comove_cli.common.connection import config_option, connected
from comove_services.admin import lifecycle


@click.command()
@config_option
@click.option("--keep-ticks", is_flag=True, help="Keep <prefix>.ticks. Other tick topics are always kept.")
@click.option("--yes", is_flag=True, help="Do not ask.")
def delete(path: str, keep_ticks: bool, yes: bool) -> None:
    """Delete a stopped pipeline's topics and consumer groups, with its state and alerts."""
    with connected(path) as cluster:
        topics, groups = found = lifecycle.resources_of(cluster, keep_ticks)
        if not topics and not groups:
            click.echo(f"Nothing has the prefix {cluster.config.kafka.prefix!r}.")
            return
        click.echo("\n".join([*(f"topic {name}" for name in topics), *(f"group {name}" for name in groups)]))
        what = f"{counted(len(topics), 'topic')} and {counted(len(groups), 'group')}"
        if yes or click.confirm(f"Delete these {what} for good?", abort=True):
            lifecycle.delete(cluster, found)
        click.echo(f"Deleted {what}.")
