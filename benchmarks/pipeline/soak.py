"""Each service's memory over a long run in which streams come and go."""

import argparse
import tempfile
import time

import polars as pl
import psutil

from benchmarks.pipeline.load import Market, Publisher, monitor, with_every_service
from comove_services.protocol import messages
from comove_services.runners.kafka.topics import prepare
from tests.broker import running_broker
from tests.kafka.deployment import Deployment
from tests.kafka.webhook import running_webhook

STREAMS, LIFETIME, STEPS_A_SECOND = 2000, 2000, 20
TOP = 'step = "50ms"\nhistory = "1m"'
MONITORS = (
    monitor(64, 8)
    + monitor(64, 1).replace('"m"', '"cores"')
    + 'remove = "mean"\n[[discord]]\nname = "any-length"\nstreams = ["*2.*"]\ntransform = "returns"\n'
    + '[incidents]\nlabels = "(?P<generation>[0-9]+)$"\nby = ["generation"]\n'
    + '[[discord]]\nname = "d"\nstreams = ["*0.*"]\nlength = 16\nwindow = 128\n'
    + '[[entropy]]\nname = "e"\nstreams = ["*1.*"]\nwindow = 32\nevery = 8\nthreshold = 0.8\ntransform = "returns"\n'
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    minutes = parser.parse_args().minutes
    with (
        running_broker() as broker,
        tempfile.TemporaryDirectory() as folder,
        running_webhook() as hook,
        Deployment(folder, broker.bootstrap, f'{MONITORS}[[notify]]\nwebhook = "{hook.url}/"', TOP) as deployment,
    ):
        prepare(deployment.cluster)
        ask = with_every_service(deployment)
        processes = {name: psutil.Process(process.pid) for name, [process] in deployment.replicas.items()}
        market, publisher, started = Market(STREAMS), Publisher(deployment.cluster), int(time.time())
        print("minute  " + "  ".join(processes) + "  (MB)", flush=True)
        for step in range(60 * STEPS_A_SECOND * minutes + 1):
            due = started + step / STEPS_A_SECOND
            time.sleep(max(0, due - time.time()))
            # Each stream is replaced by a new one every `LIFETIME` steps, at a moment of its own.
            generation = (pl.int_range(STREAMS, eager=True) + step) // LIFETIME
            publisher.in_arrays(
                market.ticks(round(1000 * due), market.next_prices(), market.names + "." + generation.cast(pl.String))
            )
            if step % 40 == 39:
                ask("network")
            if step and step % (120 * STEPS_A_SECOND) == 0:
                sizes = (f"{process.memory_info().rss / 1e6:{len(name)}.0f}" for name, process in processes.items())
                print(f"{step // (60 * STEPS_A_SECOND):6}  " + "  ".join(sizes), flush=True)
        print(
            f"{STREAMS * (LIFETIME + step) // LIFETIME:,} streams in all; "
            f"{len(deployment.read(messages.DEAD_LETTERS))} dead letters; {len(hook.taken('/'))} notifications"
        )
        print(deployment.command("status", check=False).stdout)


if __name__ == "__main__":
    main()
