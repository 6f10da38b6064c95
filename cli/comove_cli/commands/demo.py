"""`comove demo`."""

import asyncio

import click

from comove_cli.commands import market
from comove_cli.common.connection import connected
from comove_cli.common.progress import announce_compiling, note
from comove_cli.common.sentences import in_words
from comove_services.admin.replay import Publisher
from comove_services.admin.run import Run
from comove_services.config.pipeline import load_config
from comove_services.gateway.local import serve_locally
from comove_services.protocol.messages import ALERTS, INCIDENTS


@click.command()
@click.option("--web", is_flag=True, help="Keep going, and show it on the dashboard.")
@click.option("--listen", metavar="[HOST:]PORT", help="For --web.  [default: 127.0.0.1:8080]")
@click.option("--config", "path", metavar="FILE", help="Publish the market to this pipeline's Kafka instead, for ever.")
def demo(web: bool, listen: str | None, path: str | None) -> None:
    """Run the whole pipeline on a made-up market with planted events."""
    if web and path:
        raise click.UsageError("--web needs no broker; on Kafka, the dashboard is `comove serve gateway`")
    if path:
        with connected(path) as cluster:
            publisher = Publisher(cluster)
            note(f"Publishing to {publisher.topic}.")
            for names, ticks in market.live(after=publisher.latest_time()):
                publisher.send(names, ticks)
    elif web:
        note(market.STORY + market.LIVE_STORY)
        announce_compiling()
        config = load_config(str(market.CONFIG))
        asyncio.run(serve_locally(config, market.live(), listen, lambda url: note(f"The dashboard is at {url}")))
    else:
        click.echo(market.STORY)
        announce_compiling()
        run = Run(load_config(str(market.CONFIG)), (INCIDENTS, *ALERTS))
        outputs = [output for batch in run.outputs([(market.NAMES, market.morning())]) for output in batch]
        outputs.sort(key=lambda output: output.topic != INCIDENTS)
        click.echo("\n".join([*(in_words(output.value or b"") for output in outputs), "", run.summary()]))
