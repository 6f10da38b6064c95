"""The commands that run the pipeline, in this process or on Kafka."""

from dataclasses import replace
from typing import TYPE_CHECKING

import click

from comove_cli import options
from comove_cli.connection import config_option, connected
from comove_cli.preview import preview

if TYPE_CHECKING:
    from comove_cli.alerts import Pieces
    from comove_services.runtime.config import Config

_SERVICES = ["normalizer", "sketcher", "grid-partitioner", "verifier", "discord-monitor", "entropy-monitor", "digest"]
_TOPICS = [
    "alerts.correlation",
    "alerts.discord",
    "alerts.entropy",
    "digest",
    "watch",
    "entropy",
    "pairs",
    "dead-letters",
]


_topics = click.option(
    "--topic", "topics", type=click.Choice(_TOPICS), multiple=True, help="Repeatable.  [default: the alerts]"
)


def _pieces(source: options.Source, config: "Config", path: str | None = None) -> "Pieces":
    from comove.files.read import tick_pieces

    layout = replace(source.layout, zone=source.layout.zone or config.zone)
    return tick_pieces(path or source.path, layout, config.step_ns)


@click.command()
@config_option
@_topics
@click.option("--backfill", "history", metavar="FILE", help="History that comes first, and raises no alert.")
@options.ticks_file
def run(source: options.Source, path: str, topics: tuple[str, ...], history: str | None) -> None:
    """Run the whole pipeline on FILE, with no broker, and print its alerts."""
    from comove_cli.alerts import run_in_process
    from comove_services.runtime.config import load_config
    from comove_services.runtime.messages import ALERTS

    config = load_config(path)
    earlier = _pieces(source, config, history) if history else ()
    run_in_process(config, _pieces(source, config), earlier, topics or ALERTS)


@click.command()
@click.option("--web", is_flag=True, help="Keep going, and show it on the dashboard.")
@click.option("--listen", metavar="[HOST:]PORT", help="For --web.  [default: 127.0.0.1:8080]")
@click.option("--config", "path", metavar="FILE", help="Publish the market to this pipeline's Kafka instead, for ever.")
def demo(web: bool, listen: str | None, path: str | None) -> None:
    """Run the whole pipeline on a made-up market with planted events."""
    from comove_cli import market
    from comove_cli.progress import announce_compiling, note
    from comove_services.runtime.config import load_config

    if web and path:
        raise click.UsageError("--web needs no broker; on Kafka, the dashboard is `comove serve gateway`")
    if path:
        from comove_services.runtime.kafka.replay import Publisher

        with connected(path) as cluster:
            publisher = Publisher(cluster)
            note(f"Publishing to {publisher.topic}.")
            for names, ticks in market.live(after=publisher.latest_time()):
                publisher.send(names, ticks)
    elif web:
        import asyncio

        from comove_services.gateway.local import serve_locally

        announce_compiling()
        config = load_config(str(market.CONFIG))
        asyncio.run(serve_locally(config, market.live(), listen, lambda url: note(f"The dashboard is at {url}")))
    else:
        from comove_cli.alerts import run_in_process

        note(market.STORY)
        run_in_process(load_config(str(market.CONFIG)), [(market.NAMES, market.morning())])


@click.command()
@click.argument("service", type=click.Choice([*_SERVICES, "gateway"]))
@config_option
@click.option("--listen", metavar="[HOST:]PORT", help="For /metrics, /healthz, /readyz and the gateway's dashboard.")
def serve(service: str, path: str, listen: str | None) -> None:
    """Run one replica of a service until SIGTERM. The gateway listens on 127.0.0.1:8080 by default."""
    from comove_services.runtime.config import load_config
    from comove_services.runtime.kafka.process import run_gateway, run_service
    from comove_services.services import GATEWAY, SERVICES

    if service == GATEWAY:
        run_gateway(load_config(path), listen)
    else:
        run_service(load_config(path), SERVICES[service], listen)


@click.command()
@config_option
@click.option(
    "--replicas",
    type=(click.Choice(_SERVICES), click.IntRange(0)),
    multiple=True,
    metavar="SERVICE COUNT",
    help="Instead of one. Repeatable.",
)
@click.option("--listen", metavar="[HOST:]PORT", help="For the dashboard.  [default: 8080, or any free port]")
def up(path: str, replicas: tuple[tuple[str, int], ...], listen: str | None) -> None:
    """Create the topics, and run every service as a local process."""
    from comove_services.runtime.kafka.process import run_all

    with connected(path) as cluster:
        run_all(cluster, ["-m", "comove_cli", "serve", "--config", path], dict(replicas), listen)


@click.command()
@config_option
@click.option(
    "--speed", type=click.FloatRange(0, min_open=True), help="Times real time.  [default: as fast as possible]"
)
@options.ticks_file
def replay(source: options.Source, path: str, speed: float | None) -> None:
    """Publish FILE as ticks."""
    from comove_cli.progress import bar, note
    from comove_services.runtime.kafka.replay import Publisher

    with connected(path) as cluster, bar(0, "ticks") as progress:
        publisher, total = Publisher(cluster), 0
        for sent in publisher.replay(_pieces(source, cluster.config), speed):
            progress.update(sent)
            total += sent
    note(f"Sent {total:,} ticks to {publisher.topic}.")


@click.command()
@config_option
@options.ticks_file
def backfill(source: options.Source, path: str) -> None:
    """Fill the pipeline's windows and baselines from FILE, without alerting."""
    from comove_cli.progress import note
    from comove_services.runtime.kafka import warm_start

    with connected(path) as cluster:
        done = warm_start.backfill(cluster, _pieces(source, cluster.config))
    if done.skipped:
        note(f"Left out {done.skipped:,} ticks of steps that the pipeline has already closed.")
    note(
        f"Stored {done.ticks:,} ticks, up to {done.last}. The services take them first; `comove status` shows how far."
    )


@click.command()
@config_option
@_topics
@click.option("--new", is_flag=True, help="Skip what is already there.")
@click.option("--follow/--no-follow", default=True, help="Wait for more.")
def tail(path: str, topics: tuple[str, ...], new: bool, follow: bool) -> None:
    """Print committed alerts, from the earliest on."""
    from comove_cli.alerts import print_messages
    from comove_services.runtime.kafka.observe import tail
    from comove_services.runtime.messages import ALERTS

    if new and not follow:
        raise click.UsageError("--new with --no-follow would print nothing")
    with connected(path) as cluster:
        for messages in tail(cluster, list(topics or ALERTS), new, follow):
            print_messages(messages)


@click.command()
@config_option
def status(path: str) -> None:
    """Say how far the pipeline has come, and why it may be silent."""
    from comove_services.runtime.kafka.observe import status

    with connected(path) as cluster:
        for line in status(cluster):
            click.echo(line)


COMMANDS = (run, demo, preview, serve, up, replay, backfill, tail, status)
