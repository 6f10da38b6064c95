"""Questions about stored steps, put to a gateway on Kafka. Give the number of streams, or 50,000."""

import json
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from benchmarks.harness import heading, row, timed
from benchmarks.pipeline.load import monitor
from benchmarks.pipeline.open_pairs import mebibytes
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import KEYFRAME_EVERY, StepsHeader
from comove_services.protocol.messages import STEPS
from comove_services.protocol.partitioning import shard_of
from comove_services.protocol.stage import block_outputs
from comove_services.runners.kafka.cluster import flush, send
from comove_services.runners.kafka.topics import prepare
from tests.broker import free_port, running_broker
from tests.kafka.deployment import Deployment, wait_for
from tests.kafka.test_end_to_end import fetch
from tests.pipeline.simulation import START

STORED = 2000


def store_steps(deployment, streams):
    """A block for each step, as a live feed makes them. Stream 7 shifts for the last minute."""
    config, random = deployment.config, np.random.default_rng(0)
    names = [f"cpu,host=web{number}" for number in range(streams)]
    shards = np.array([shard_of(name, config.kafka.shards) for name in names])
    members = [np.flatnonzero(shards == shard) for shard in range(config.kafka.shards)]
    producer = deployment.cluster.producer(compress=False)
    for step in range(STORED):
        values = random.standard_normal(streams)
        values[7] += 5 * (step >= STORED - 60)
        for shard, own in enumerate(members):
            header = StepsHeader(step, None if step % KEYFRAME_EVERY else [names[number] for number in own])
            arrays = {"times": np.array([START + 1000 * step]), "values": values[None, own], "elapsed": np.ones(1)}
            for output in block_outputs(STEPS, [shard], Block(header, arrays)):
                send(producer, config.topic(STEPS), output.value, output.key, shard)
    flush(producer)


def ask(deployment):
    gateway = deployment.start("gateway", "--listen", port := free_port())
    wait_for(lambda: fetch(port, "/readyz"))

    def get(path):
        return json.load(urllib.request.urlopen(f"http://127.0.0.1:{port}/api/{path}"))

    def since(steps):
        return f"from={START + 1000 * (STORED - steps)}"

    one, other = "stream=cpu,host=web7", "stream=cpu,host=web8"
    assert get(f"changes?{since(60)}")["changes"][0]["stream"] == "cpu,host=web7"
    get(f"similar?{one}&{since(60)}"), get(f"values?{one}&{other}&monitor=m&before=600")  # Kernels are loaded.
    questions = {f"`changes`, {steps:,} steps": f"changes?{since(steps)}" for steps in (60, 600, 1800)}
    questions |= {f"`similar`, {steps:,} steps": f"similar?{one}&{since(steps)}" for steps in (60, 600, 1800)}
    questions["`values` of a pair, 600 steps"] = f"values?{one}&{other}&monitor=m&to={START + 1_500_000}&before=600"
    heading("Request", "Seconds", "Slowest other request meanwhile")
    with ThreadPoolExecutor(1) as pool:
        for label, path in questions.items():
            answer, others = pool.submit(timed, partial(get, path)), []
            while not others or not answer.done():
                others.append(timed(lambda: get("summary"))[0])
                time.sleep(0.05)
            row(label, f"{answer.result()[0]:.2f}", f"{max(others):.2f}")
    print(f"\nThe gateway's peak was {mebibytes(gateway, 'VmHWM'):,} MiB.")


if __name__ == "__main__":
    with (
        running_broker() as broker,
        tempfile.TemporaryDirectory() as folder,
        Deployment(folder, broker.bootstrap, monitor(256, 8), shards=8, partitions=8) as deployment,
    ):
        prepare(deployment.cluster)
        store_steps(deployment, int(sys.argv[1]) if sys.argv[1:] else 50_000)
        ask(deployment)
