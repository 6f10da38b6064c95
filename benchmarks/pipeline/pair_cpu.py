"""The CPU that the three correlation services use at `every = 1`, beside that of the installation in `COMOVE_RELEASE`.

Each step is sent once the one before has been verified, as in a live feed, so every step pays for its own commits.
"""

import argparse
import sys
import tempfile

import psutil

from benchmarks import release
from benchmarks.harness import heading, row
from benchmarks.pipeline.load import Market, Progress, Publisher, monitor
from tests.broker import running_broker
from tests.kafka import deployment as deployments
from tests.pipeline.simulation import START

WINDOW, WARM_UP = 256, 8
SERVICES = "sketcher", "grid-partitioner", "verifier"
TOP = 'step = "1s"\nlateness = "2s"'


def measure(python, bootstrap, folder, streams, steps):
    """Milliseconds a step, for each service."""
    deployments.COMOVE[0], environment = python, {} if python == sys.executable else {"PYTHONPATH": ""}
    with deployments.Deployment(folder, bootstrap, monitor(WINDOW, 1), TOP, shards=8, partitions=8) as deployment:
        started = [psutil.Process(deployment.start(name, **environment).pid) for name in (*SERVICES, "normalizer")]
        cluster, market = deployment.cluster, Market(streams)
        topics = {cluster.config.topic(name) for name in ("ticks", "state")}
        deployments.wait_for(lambda: topics <= set(cluster.admin.list_topics(timeout=10).topics))
        publisher, progress, used = Publisher(cluster), Progress(cluster), []
        for step in range(WINDOW + WARM_UP + steps + 1):
            publisher.in_arrays(market.ticks(START + 1000 * step, market.next_prices()))
            if step >= WINDOW + 4:
                publisher.flush()
                progress.wait_for(step - 4)
                used.append([sum(process.cpu_times()[:2]) for process in started[:-1]])
        progress.close()
    return [1e3 * (after - before) / steps for before, after in zip(used[-1 - steps], used[-1], strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, nargs="+", default=[10_000, 50_000])
    parser.add_argument("--steps", type=int, default=WINDOW * 3 // 4, help="enough for a whole cycle of a core")
    options = parser.parse_args()
    heading("CPU ms a step", "Streams", *SERVICES, "Together")
    with running_broker() as broker, tempfile.TemporaryDirectory() as folder:
        for streams in options.streams:
            for name, python, steps in (("comove", sys.executable, options.steps), ("Release", release.PYTHON, 30)):
                if python:
                    used = measure(python, broker.bootstrap, folder, streams, steps)
                    row(name, f"{streams:,}", *(f"{each:.1f}" for each in (*used, sum(used))))


if __name__ == "__main__":
    main()
