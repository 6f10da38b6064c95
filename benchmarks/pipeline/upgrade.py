"""A pipeline of the installation in `COMOVE_RELEASE` is upgraded while ticks flow. Its alerts must be undisturbed."""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks import release
from comove_services.config.ticks import TICKS
from comove_services.protocol import messages
from tests.broker import running_broker
from tests.kafka.deployment import COMOVE, Deployment, comove, json_lines, wait_for
from tests.kafka.test_end_to_end import as_file
from tests.pipeline import scenario
from tests.pipeline.simulation import tick

STEPS, STEPS_A_SECOND = 900, 15


def publish(deployment, names, values):
    producer, topic = deployment.cluster.producer(), deployment.config.topic(TICKS)
    for step, row in enumerate(values):
        for column in np.flatnonzero(~np.isnan(row)):
            producer.produce(topic, tick(names[column], step, row[column]), names[column])
        time.sleep(1 / STEPS_A_SECOND)
    assert producer.flush(60) == 0
    for source in deployment.cluster.sources(TICKS):
        producer.produce(topic, messages.END_OF_REPLAY, partition=source.partition)
    assert producer.flush(60) == 0


def measure(folder, broker, method):
    names, values = scenario.market(2, STEPS)
    COMOVE[0] = release.PYTHON
    with Deployment(folder, broker.bootstrap, scenario.MONITORS.format(method=method)) as deployment:
        file = as_file(deployment.folder, names, values)
        expected = json_lines(comove("run", file, "--config", deployment.path, env=release.environment()).stdout)
        deployment.start("up", "--listen", 0, PYTHONPATH="")
        wait_for(lambda: deployment.cluster.sources(TICKS))
        with ThreadPoolExecutor() as pool:
            published = pool.submit(publish, deployment, names, values)
            wait_for(lambda: len(deployment.read()) > len(expected) / 3)
            # As the changelog says, with the setting that keeps the release's alerts.
            deployment.stop()
            before, COMOVE[0] = len(deployment.read()), sys.executable
            text = deployment.path.read_text()
            deployment.path.write_text(text.replace("[[correlation]]\n", "[[correlation]]\nsupport = false\n"))
            deployment.command("check")
            deployment.start("up", "--listen", 0, "--metrics", 0)
            published.result()
        deployment.wait_until_finished(STEPS)
        found, expected = scenario.by_id(deployment.read()), scenario.by_id(expected)
        assert not deployment.read(messages.DEAD_LETTERS)
    print(f"{method}: {before:,} alerts before and {len(found) - before:,} after, with no id repeated")
    print(f"  {len(expected.keys() - found)} of {len(expected):,} are lost, {len(found.keys() - expected)} new")
    assert found.keys() == expected.keys()


if __name__ == "__main__":
    with running_broker() as running, tempfile.TemporaryDirectory() as place:
        for each in ("exact", "sketch"):
            measure(place, running, each)
