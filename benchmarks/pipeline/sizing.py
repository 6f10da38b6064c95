"""What each service takes for so many streams, on a real broker, and whether the planted pairs are found."""

import argparse
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.pipeline.load import Market, Progress, Publisher, monitor
from benchmarks.pipeline.throughput import EVERY, PATIENT, TOP, WINDOW, usage
from comove_services.admin.trim import trim
from comove_services.protocol.messages import DEAD_LETTERS, PAIR_ALERTS
from comove_services.runners.kafka.topics import prepare
from comove_services.stages.catalog import services_for
from tests.broker import free_port, running_broker
from tests.kafka.deployment import Deployment
from tests.pipeline.simulation import START

OPEN = 4


def planted_pairs(names, prices):
    """`prices` are the first window's, by step, of each planted pair's two streams."""
    returns = prices[1:] / prices[:-1] - 1
    returns -= returns.mean(axis=0)
    correlations = returns.prod(axis=2).sum(axis=0) / np.sqrt((returns**2).sum(axis=0).prod(axis=1))
    return {(names[20 * pair], names[20 * pair + 1]) for pair in np.flatnonzero(correlations >= 0.9).tolist()}


def peak_megabytes(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=1_000_000)
    parser.add_argument("--evaluations", type=int, default=2, help="that are measured, after the first")
    options = parser.parse_args()
    settings = {"client": PATIENT, "shards": 8, "partitions": 8}
    with (
        running_broker() as broker,
        tempfile.TemporaryDirectory() as folder,
        Deployment(folder, broker.bootstrap, monitor(WINDOW, EVERY), f'{TOP}\nidle = "1h"', **settings) as deployment,
    ):
        prepare(deployment.cluster)
        ports = {service.name: free_port() for service in services_for(deployment.config)}
        processes = {name: psutil.Process(deployment.start(name, "--listen", at).pid) for name, at in ports.items()}
        market, publisher, progress = (
            Market(options.streams),
            Publisher(deployment.cluster),
            Progress(deployment.cluster),
        )
        planted = []

        def publish(seconds):
            for second in seconds:
                prices = market.next_prices()
                planted.append(prices.reshape(-1, 20)[:, :2].round(6))
                publisher.in_arrays(market.ticks(START + 1000 * second, prices))
            publisher.flush()
            progress.wait_for(seconds.stop - OPEN, 1800)
            trim(deployment.cluster)

        publish(range(WINDOW + OPEN))
        steps, before, started = options.evaluations * EVERY, usage(processes, ports), time.perf_counter()
        publish(range(WINDOW + OPEN, WINDOW + OPEN + steps))
        print(f"{steps * options.streams / (time.perf_counter() - started):,.0f} ticks a second, in arrays of 500")
        print(f"{'':18}CPU ms a step   kB a step   peak memory MB")
        for name, after in usage(processes, ports).items():
            seconds, written = (after - before[name]) / steps
            print(f"{name:18}{1000 * seconds:13.1f}{written / 1000:12.0f}{peak_megabytes(processes[name]):17.0f}")
        alerts = deployment.read(PAIR_ALERTS)
        assert not deployment.read(DEAD_LETTERS)
    first = {(alert["a"], alert["b"]) for alert in alerts if alert["ts"] == START + 1000 * WINDOW}
    expected = planted_pairs(market.names, np.array(planted[: WINDOW + 1]))
    open_pairs = sum(1 if alert["type"] == "pair.formed" else -1 for alert in alerts)
    print(f"{len(first & expected):,} of {len(expected):,} planted pairs formed, and {len(first - expected)} others")
    print(f"{open_pairs:,} pairs are open")


if __name__ == "__main__":
    main()
