"""1, 2 and 4 normalizers on one backlog of single ticks: each process's CPU, and the share that cannot be divided."""

import argparse
import hashlib
import signal
import tempfile
import time
import uuid
from contextlib import ExitStack

import numpy as np
import psutil
from confluent_kafka.admin import NewTopic

from benchmarks.pipeline.load import Market, Progress, Publisher, monitor
from benchmarks.pipeline.throughput import PATIENT
from comove_services.protocol.messages import STEPS
from comove_services.runners.kafka.fetcher import batch_of
from comove_services.runners.kafka.stored import read_to_end
from comove_services.stages.catalog import NORMALIZER
from comove_services.stages.inputs.steps import Selection, StepReader
from tests.broker import running_broker
from tests.broker.registry import running_registry
from tests.kafka.deployment import Deployment, wait_for
from tests.pipeline.feeds import feeds
from tests.pipeline.simulation import START

STREAMS, WARM_UP, OPEN = 50_000, 6, 3


def publish(publisher, market, feed, seconds):
    keys = [name.encode() for name in market.names]
    for second in seconds:
        time, prices = START + 1000 * second, market.next_prices()
        if feed.settings:
            values = dict(zip((name.partition(".")[::2] for name in market.names), prices.tolist(), strict=True))
            publisher.singly([message for _, message in feed.messages(time, values)], keys)
        else:
            publisher.singly(market.ticks(time, prices), keys)
    publisher.flush()


def fingerprint(deployment, count):
    """Of the first steps' values, by stream's name."""
    digest = hashlib.sha256()
    for source in deployment.cluster.sources(STEPS):
        reader, selection = StepReader(source.partition, 0), Selection(bool)
        reader.take(batch_of(source, list(read_to_end(deployment.cluster, [source]))))
        for steps in reader.read(count - 1):
            values = selection.pick(steps)
            digest.update(np.ascontiguousarray(values[:, np.argsort(selection.names)]))
    return digest.hexdigest()


def measure(folder, broker, feed, steps):
    topic = f"ticks-{uuid.uuid4().hex[:8]}"
    ticks = "[ticks]\n" + "".join(f'{key} = "{value}"\n' for key, value in (feed.settings | {"topic": topic}).items())
    with ExitStack() as stack:
        top, options = 'step = "1s"\nlateness = "2s"\nidle = "1h"', {"client": PATIENT, "shards": 8, "partitions": 8}
        deployments = {
            count: stack.enter_context(Deployment(folder, broker.bootstrap, monitor(256, 32) + ticks, top, **options))
            for count in (1, 2, 4)
        }
        deployments[1].cluster.admin.create_topics([NewTopic(topic, 8)])[topic].result()
        market, publisher, groups = Market(STREAMS), Publisher(deployments[1].cluster), {}
        publish(publisher, market, feed, range(WARM_UP))
        for count, each in deployments.items():
            groups[count] = [psutil.Process(each.start("normalizer").pid) for _ in range(count)]
            wait_for(lambda each=each, count=count: each.cluster.replicas("decoder") == count and each.closed_steps())
            time.sleep(4)
            for process in groups[count]:
                process.send_signal(signal.SIGSTOP)
        publish(publisher, market, feed, range(WARM_UP, WARM_UP + steps))
        for count, each in deployments.items():
            before, started = np.array([sum(p.cpu_times()[:2]) for p in groups[count]]), time.perf_counter()
            for process in groups[count]:
                process.send_signal(signal.SIGCONT)
            Progress(each.cluster, NORMALIZER).wait_for(WARM_UP + steps - OPEN - 1)
            rate = steps * STREAMS / (time.perf_counter() - started)
            used = np.sort([sum(p.cpu_times()[:2]) for p in groups[count]] - before)
            each.stop()
            undivided = f"; undivided {(used[-1] - used[:-1].mean()) / used.sum():.1%}" if count > 1 else ""
            print(f"  {count}: {rate:,.0f} ticks a second; CPU seconds {used.round(2).tolist()}{undivided}")
        assert len({fingerprint(each, WARM_UP + steps - OPEN) for each in deployments.values()}) == 1
        print("  The steps are identical.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=["own", "avro"])
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    with running_broker() as broker, running_registry() as registry, tempfile.TemporaryDirectory() as folder:
        for name in options.formats:
            print(f"{name}, {options.steps * STREAMS:,} ticks")
            measure(folder, broker, feeds(registry)[name], options.steps)


if __name__ == "__main__":
    main()
