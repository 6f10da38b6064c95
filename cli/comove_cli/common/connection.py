"""What the commands that use Kafka share."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click
import structlog
from confluent_kafka import KafkaException

from comove_services.config.pipeline import Config, load_config
from comove_services.protocol.messages import PUBLIC
from comove_services.runners.kafka.cluster import KafkaCluster

config_option = click.option("--config", "path", metavar="FILE", required=True, help="The pipeline's TOML file.")


@contextmanager
def connected(config: str | Config) -> Iterator[KafkaCluster]:
    # A failure to connect is reported once, below, and not on every attempt.
    logging.getLogger("librdkafka").setLevel(logging.CRITICAL)
    structlog.configure(logger_factory=lambda *_: structlog.PrintLogger(sys.stderr))  # Not among the results.
    try:
        cluster = KafkaCluster(load_config(config) if isinstance(config, str) else config)
        cluster.connect()
        yield cluster
    except KafkaException as error:
        raise click.ClickException(f"Kafka: {error.args[0].str()}") from None


topics_option = click.option(
    "--topic",
    "topics",
    type=click.Choice(PUBLIC),
    multiple=True,
    help="Repeatable.  [default: alerts, and on a terminal incidents]",
)
