"""What the commands that use Kafka share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from comove_services.runtime.kafka.cluster import Cluster

config_option = click.option("--config", "path", metavar="FILE", required=True, help="The pipeline's TOML file.")


@contextmanager
def connected(path: str) -> "Iterator[Cluster]":
    import logging

    from confluent_kafka import KafkaException

    from comove_services.runtime.config import load_config
    from comove_services.runtime.kafka.cluster import Cluster

    # A failure to connect is reported once, below, and not on every attempt.
    logging.getLogger("librdkafka").setLevel(logging.CRITICAL)
    try:
        cluster = Cluster(load_config(path))
        cluster.connect()
        yield cluster
    except KafkaException as error:
        raise click.ClickException(f"Kafka: {error.args[0].str()}") from None
