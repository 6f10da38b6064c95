"""A feed of many streams, and a cheap way to see how far the verifiers have come."""

import json
import time
import urllib.request
from contextlib import suppress

import numpy as np
import polars as pl
from confluent_kafka import OFFSET_BEGINNING

from comove_services.protocol import headers, messages
from comove_services.protocol.blocks import Assembler
from comove_services.protocol.stage import Source
from comove_services.runners.kafka.cluster import send
from comove_services.stages.catalog import GATEWAY, VERIFIER
from tests.broker import free_port


def monitor(window, every, method="auto"):
    return (
        f'[[correlation]]\nname = "m"\nwindow = {window}\nevery = {every}\nthreshold = 0.9\n'
        f'transform = "returns"\nmethod = "{method}"\n'
    )


def with_every_service(deployment):
    """Starts them. Gives a function that asks the gateway for a path of its API."""
    deployment.start_all()
    deployment.start(GATEWAY, "--listen", port := free_port())

    def ask(path):
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/api/{path}", timeout=30) as answer:
            return json.load(answer)

    return ask


class Market:
    """Prices with market and sector factors. One stream in ten has a partner near the threshold.

    Each step, one more pair jumps together, so that every window has an alert.
    """

    def __init__(self, streams, seed=0):
        self.names = pl.Series("stream", [f"stock.{number:06}" for number in range(streams)])
        self._random = np.random.default_rng(seed)
        self._prices = np.full(streams, 100.0)
        self._steps = 0

    def next_prices(self):
        random, count = self._random, len(self._prices)
        moves = 0.4 * random.standard_normal() + 0.4 * random.standard_normal(50)[np.arange(count) % 50]
        moves += random.standard_normal(count)
        moves[1::20] = moves[::20][: len(moves[1::20])] + 0.55 * random.standard_normal(len(moves[1::20]))
        jumper = (20 * self._steps + 10) % (count - 1)
        moves[jumper : jumper + 2] += 200
        self._steps += 1
        self._prices *= 1 + 1e-4 * moves
        return self._prices

    def ticks(self, milliseconds, prices, names=None):
        frame = pl.DataFrame({"stream": self.names if names is None else names, "value": prices.round(6)})
        return (
            frame.select("stream", ts=pl.lit(pl.Series(np.full(len(prices), milliseconds))), value="value")
            .write_ndjson()
            .encode()
            .splitlines()
        )


class Publisher:
    def __init__(self, cluster):
        [name] = cluster.config.tick_formats
        self._topic = cluster.config.topic(name)
        self._partitions = len(cluster.sources(name))
        self._producer = cluster.producer()
        self._sent = 0

    def singly(self, ticks, names):
        for tick, name in zip(ticks, names, strict=True):
            send(self._producer, self._topic, tick, name)
        self._producer.poll(0)

    def in_arrays(self, ticks, size=500):
        for start in range(0, len(ticks), size):
            self._sent += 1
            send(
                self._producer,
                self._topic,
                b"[%s]" % b",".join(ticks[start : start + size]),
                None,
                self._sent % self._partitions,
            )
        self._producer.poll(0)

    def flush(self):
        assert self._producer.flush(120) == 0


class Progress:
    """Follows a service's checkpoints."""

    def __init__(self, cluster, service=VERIFIER):
        self._consumer = cluster.consumer()
        self._consumer.assign([cluster.partition(Source(messages.STATE, service.state_partition), OFFSET_BEGINNING)])
        self._assembler = Assembler(headers.Checkpoint)
        self._steps = dict.fromkeys(service.active_partitions(cluster.config), -1)

    def wait_for(self, step, seconds=600):
        deadline = time.monotonic() + seconds
        while min(self._steps.values()) < step:
            assert time.monotonic() < deadline, f"the partitions are at {self._steps}, not {step}"
            message = self._consumer.poll(0.5)
            if message is not None and not message.error() and (block := self._assembler.add(message.value(), 0)):
                self._steps[block.sender] = block.header.step

    def close(self):
        self._consumer.close()
