"""Each kind of monitor through a real broker: how long the services take over a backfill, and who does the work."""

import argparse
import tempfile
import time

import numpy as np
import psutil

from benchmarks.pipeline.load import Market, monitor
from comove.base.units import SECOND
from comove.tables.steps import Ticks
from comove_services.admin.backfill import send_history
from comove_services.runners.kafka.topics import prepare
from tests.broker import running_broker
from tests.kafka.deployment import Deployment, wait_for
from tests.pipeline.simulation import START

WINDOW, EVERY = 256, 32
PAIRS = monitor(WINDOW, EVERY)
# The keys at the top of the config, and its monitors.
CASES = {
    "pairs": ("", PAIRS),
    "hours": ('hours = "17:00-17:20,17:21-23:00"\nzone = "America/New_York"', PAIRS),
    "remove": ("", PAIRS + 'remove = "mean"'),
    "watch": ("", PAIRS + f"watch = {[[f'stock.{n:06}', f'stock.{n + 7:06}'] for n in range(100)]}"),
    "lags": ("", PAIRS + "max_lag = 2"),
    "spreads": ("", PAIRS + "spread = {}"),
    "entropy": ("", PAIRS.replace("correlation", "entropy").replace('method = "auto"', "")),
    "discords": ("", '[[discord]]\nname = "d"\nstreams = ["*0"]\nlength = 20\nwindow = 500'),
}


def pieces(market, first, last):
    names = market.names.to_numpy()
    for second in range(first, last):
        times = np.full(len(names), START * 10**6 + second * SECOND)
        yield names, Ticks.of(np.arange(len(names)), times, market.next_prices().copy())


def measure(deployment, streams, steps):
    """After a first window, which pays for loading the kernels."""
    market, warm = Market(streams), WINDOW + EVERY + 1
    prepare(deployment.cluster)
    deployment.start_all()
    send_history(deployment.cluster, pieces(market, 0, warm))
    deployment.wait_until_finished(warm)
    processes = {name: psutil.Process(replicas[0].pid) for name, replicas in deployment.replicas.items()}
    before = {name: sum(process.cpu_times()[:2]) for name, process in processes.items()}
    history, started = list(pieces(market, warm, warm + steps)), time.perf_counter()
    send_history(deployment.cluster, history)
    # A minute of it may be outside the hours.
    wait_for(lambda: deployment.closed_steps() >= warm + steps - 60)
    deployment.wait_until_finished(deployment.closed_steps())
    seconds = time.perf_counter() - started
    used = ", ".join(f"{name} {sum(each.cpu_times()[:2]) - before[name]:.1f}" for name, each in processes.items())
    return f"{seconds:5.1f} s, {streams * steps / seconds:9,.0f} ticks a second. CPU seconds: {used}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--streams", type=int, default=10_000)
    parser.add_argument("--steps", type=int, default=1024)
    options = parser.parse_args()
    with running_broker() as broker, tempfile.TemporaryDirectory() as folder:
        for case in options.cases:
            top, monitors = CASES[case]
            with Deployment(folder, broker.bootstrap, monitors, f'step = "1s"\n{top}', shards=8, partitions=8) as each:
                print(f"{case:9}{measure(each, options.streams, options.steps)}", flush=True)


if __name__ == "__main__":
    main()
