"""Publish three pumps' pressures, a tick a second. Two of them share a pipe in every other minute.

It needs only confluent-kafka: a tick is plain JSON, which any Kafka client can send.
"""

import argparse
import itertools
import json
import os
import random
import sys
import time
from contextlib import suppress

from confluent_kafka import Producer

HISTORY_SECONDS = 300


def pressure_changes(second: int) -> dict[str, float]:
    changes = {pump: random.gauss(0, 1) for pump in ("pump.east", "pump.north", "pump.west")}
    if second // 60 % 2 == 0:
        changes["pump.west"] = changes["pump.east"] + random.gauss(0, 0.1)
    return changes


def stop_on_failure(error, _message) -> None:
    if error:
        sys.exit(f"a tick was not delivered: {error.str()}")


def publish(producer: Producer, topic: str) -> None:
    pressures: dict[str, float] = {}
    # Starting in the past fills the first window at once.
    for second in itertools.count(int(time.time()) - HISTORY_SECONDS):
        producer.poll(0)
        time.sleep(max(0, second - time.time()))
        for pump, change in pressure_changes(second).items():
            pressures[pump] = pressures.get(pump, 500) + change
            tick = {"stream": pump, "ts": 1000 * second, "value": pressures[pump]}
            producer.produce(topic, json.dumps(tick), key=pump, on_delivery=stop_on_failure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bootstrap", default=os.environ.get("COMOVE_KAFKA_BOOTSTRAP_SERVERS", "127.0.0.1:9092"))
    parser.add_argument("--prefix", default="example")
    arguments = parser.parse_args()
    # Idempotence keeps a stream's ticks in order when a send is retried.
    producer = Producer({"bootstrap.servers": arguments.bootstrap, "enable.idempotence": True})
    with suppress(KeyboardInterrupt):
        publish(producer, f"{arguments.prefix}.ticks")
    if unsent := producer.flush(10):
        sys.exit(f"{unsent} ticks were not delivered")


if __name__ == "__main__":
    main()
