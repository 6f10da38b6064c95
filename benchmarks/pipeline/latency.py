"""From a step's end plus `lateness` to its last committed alert at a consumer, at 100,000 live ticks a second."""

import argparse
import json
import tempfile
import threading
import time

import numpy as np

from benchmarks.pipeline.load import Market, Progress, Publisher, monitor
from comove_services.admin.tail import committed_messages
from comove_services.protocol import headers, messages
from comove_services.protocol.blocks import Assembler
from comove_services.protocol.stage import Source
from comove_services.runners.kafka.stored import read_to_end
from comove_services.runners.kafka.topics import prepare
from comove_services.stages.catalog import NORMALIZER, VERIFIER
from tests.broker import running_broker
from tests.kafka.deployment import Deployment

STREAMS, WINDOW, EVERY, LATENESS = 50_000, 256, 4, 2
BURSTS = 50
TOP = f'step = "1s"\nlateness = "{LATENESS}s"'


def listen(cluster, arrivals, stop):
    for batch in committed_messages(cluster, [messages.PAIR_ALERTS], only_new=True, follow=True, note=print):
        arrivals.update((json.loads(alert)["ts"] / 1000, time.time()) for alert in batch)
        if stop.is_set():
            return


def commit_times(cluster, service):
    """By step, when the service began the commit that finished it."""
    assembler, first = Assembler(headers.Checkpoint), {}
    for message in read_to_end(cluster, [Source(messages.STATE, service.state_partition)]):
        if block := assembler.add(message.value(), 0):
            first.setdefault((block.header.step, block.sender), message.timestamp()[1] / 1000)
    return {step: at for (step, _), at in sorted(first.items(), key=lambda item: item[1])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluations", type=int, default=100)
    parser.add_argument("--array", type=int, default=1, help="ticks in a message")
    options = parser.parse_args()
    with (
        running_broker() as broker,
        tempfile.TemporaryDirectory() as folder,
        Deployment(folder, broker.bootstrap, monitor(WINDOW, EVERY), TOP, shards=8, partitions=8) as deployment,
    ):
        prepare(deployment.cluster)
        deployment.start_all()
        market, publisher, progress = Market(STREAMS), Publisher(deployment.cluster), Progress(deployment.cluster)
        keys = [name.encode() for name in market.names]
        first = int(time.time()) - WINDOW - 2 * EVERY
        for second in range(first, first + WINDOW + 2 * EVERY):
            publisher.in_arrays(market.ticks(1000 * second, market.next_prices()))
        publisher.flush()
        progress.wait_for(WINDOW + EVERY)
        progress.close()
        arrivals, stop = {}, threading.Event()
        listener = threading.Thread(target=listen, args=(deployment.cluster, arrivals, stop))
        listener.start()
        # The gap since the window was filled has no steps, like a night.
        live = int(time.time()) + 1
        measured_from = live + 2 * EVERY
        measured_to = measured_from + options.evaluations * EVERY
        size, behind = 2 * STREAMS // BURSTS, 0.0
        for second in range(live, measured_to + LATENESS + 2):
            prices = market.next_prices()
            for burst in range(BURSTS):
                span = slice(burst * size % STREAMS, burst * size % STREAMS + size)
                due = second + burst / BURSTS
                ticks = market.ticks(round(1000 * due), prices[span], market.names[span])
                behind = max(behind, time.time() - due)
                time.sleep(max(0, due - time.time()))
                publisher.singly(ticks, keys[span]) if options.array == 1 else publisher.in_arrays(ticks, options.array)
        stop.set()
        listener.join()
        delays = [at - (step + 1 + LATENESS) for step, at in arrivals.items() if measured_from <= step < measured_to]
        for service in (NORMALIZER, VERIFIER):
            # Steps are numbered without the gap.
            skipped = live - WINDOW - 2 * EVERY + 1 + LATENESS
            since = [
                at - skipped - step
                for step, at in commit_times(deployment.cluster, service).items()
                if step % EVERY == 0 and step >= WINDOW + 4 * EVERY
            ]
            print(f"{service.name} begins its commit after {np.median(since):.2f} s")
        median, p99 = np.percentile(delays, [50, 99])
        print(f"{len(delays)} evaluations: median {median:.2f} s, p99 {p99:.2f} s, worst {max(delays):.2f} s")
        print(
            f"The producer was at most {behind:.2f} s behind; "
            f"{len(deployment.read(messages.DEAD_LETTERS))} dead letters"
        )


if __name__ == "__main__":
    main()
