"""The same ticks with 1, 2, 4 and 8 grid-partitioners and verifiers: are the alerts equal, and the work even?"""

import tempfile
from itertools import product

import numpy as np
import psutil

from benchmarks.pipeline.load import Market, Progress, Publisher, monitor
from comove_services.runners.kafka.topics import prepare
from comove_services.stages.catalog import GRID_PARTITIONER, VERIFIER
from tests.broker import running_broker
from tests.kafka.deployment import Deployment, wait_for
from tests.kafka.in_process import create
from tests.pipeline.scenario import by_id
from tests.pipeline.simulation import START

STREAMS, WINDOW, EVERY, EVALUATIONS = 20_000, 64, 4, 16
WORK = {GRID_PARTITIONER: "meetings_total", VERIFIER: "candidates_total"}


def shares(deployment, service, replicas):
    """Each replica's partitions, once all of them have joined."""
    name = deployment.cluster.group(service.name)
    outcome = deployment.cluster.admin.describe_consumer_groups([name])[name]
    members = [] if outcome.exception() else outcome.result().members
    owned = [[place.partition for place in member.assignment.topic_partitions] for member in members]
    return owned if len(owned) == replicas and all(owned) else None


def run(deployment, replicas):
    started = {
        service: [psutil.Process(deployment.start(service.name).pid) for _ in range(replicas)] for service in WORK
    }
    owned = {service: wait_for(lambda service=service: shares(deployment, service, replicas)) for service in WORK}
    idle = {process: sum(process.cpu_times()[:2]) for processes in started.values() for process in processes}
    deployment.start("normalizer")
    deployment.start("sketcher")
    progress = Progress(deployment.cluster)
    progress.wait_for(WINDOW + EVERY * (EVALUATIONS - 1))
    progress.close()
    line = f"{replicas} replicas"
    for service, figure in WORK.items():
        done = {
            saved.offsets[0][1]: saved.reports[0].figures.get(figure, 0) for saved in deployment.checkpoints(service)
        }
        work = np.array([sum(done[partition] for partition in partitions) for partitions in owned[service]])
        seconds = np.array([sum(process.cpu_times()[:2]) - idle[process] for process in started[service]])
        if work.any():
            line += f"; busiest {service.name} {work.max() / work.mean():.2f}x the mean work, "
            line += f"{seconds.max() / seconds.mean():.2f}x the CPU"
    return line, by_id(deployment.read())


def main():
    with running_broker() as broker, tempfile.TemporaryDirectory() as folder:
        first, top = {}, 'step = "1s"\nlateness = "2s"\nticks.topic = "shared"'
        for method, replicas in product(("sketch", "auto"), (1, 2, 4, 8)):
            monitors = monitor(WINDOW, EVERY, method)
            with Deployment(folder, broker.bootstrap, monitors, top, shards=8, partitions=8) as deployment:
                if not first:
                    create(deployment, "shared", 8)
                    market, publisher = Market(STREAMS), Publisher(deployment.cluster)
                    for second in range(WINDOW + EVERY * EVALUATIONS):
                        publisher.in_arrays(market.ticks(START + 1000 * second, market.next_prices()))
                    publisher.flush()
                prepare(deployment.cluster)
                line, alerts = run(deployment, replicas)
                same = alerts == first.setdefault(method, alerts)
                print(f"{method}, {line}; {len(alerts):,} alerts, {'the same' if same else 'DIFFERENT'}", flush=True)
                assert same


if __name__ == "__main__":
    main()
