"""Print a pipeline's alerts, and after a restart carry on from the last one handled.

It needs only confluent-kafka. Put your own action in `handle`.
"""

import argparse
import json
import os
import sys
from contextlib import closing, suppress
from datetime import UTC, datetime

from confluent_kafka import Consumer, KafkaException


def handle(alert: dict) -> None:
    """A crash can bring an alert here twice. Its `id` is then the same, so use that as an idempotency key."""
    subject = f"{alert['a']} ~ {alert['b']}" if "a" in alert else alert.get("stream", alert["monitor"])
    print(f"{datetime.fromtimestamp(alert['ts'] / 1000, UTC):%Y-%m-%d %H:%M:%S}", alert["type"], subject, flush=True)


def follow(consumer: Consumer) -> None:
    while True:
        message = consumer.poll(0.5)
        if message is None:
            continue
        if not (error := message.error()):
            handle(json.loads(message.value()))
            consumer.store_offsets(message)
        elif error.fatal():
            raise KafkaException(error)
        else:
            print(error.str(), file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bootstrap", default=os.environ.get("COMOVE_KAFKA_BOOTSTRAP_SERVERS", "127.0.0.1:9092"))
    parser.add_argument("--prefix", default="example")
    arguments = parser.parse_args()
    settings = {
        "bootstrap.servers": arguments.bootstrap,
        "group.id": f"{arguments.prefix}.example-consumer",
        # Otherwise the alerts of a transaction that was aborted would be read too. Java's client needs telling.
        "isolation.level": "read_committed",
        "auto.offset.reset": "earliest",
        # An alert counts as read only once it has been handled.
        "enable.auto.offset.store": False,
    }
    with closing(Consumer(settings)) as consumer, suppress(KeyboardInterrupt):
        consumer.subscribe([f"{arguments.prefix}.alerts.{kind}" for kind in ("correlation", "discord", "entropy")])
        follow(consumer)


if __name__ == "__main__":
    main()
