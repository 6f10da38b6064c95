"""Ticks a second through the whole pipeline, beside Faust, Quix Streams and `COMOVE_RELEASE`, and each stage's cost."""

import argparse
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
import psutil
from confluent_kafka.admin import NewTopic

from benchmarks import release
from benchmarks.pipeline.load import Market, Progress, Publisher, monitor
from comove_services.config.ticks import TICKS
from comove_services.protocol.messages import STATE
from comove_services.runners.kafka.topics import prepare
from comove_services.stages.catalog import services_for
from tests.broker import free_port, running_broker
from tests.kafka.deployment import COMOVE, Deployment, wait_for
from tests.pipeline.simulation import START

STREAMS, WINDOW, EVERY = 50_000, 256, 32
# The normalizer is held still while its input piles up, and must not be thrown out of its group for that.
PATIENT = {"session.timeout.ms": 600_000}
TOP = 'step = "1s"\nlateness = "2s"'
PEERS = Path(__file__).parents[2] / ".kafka/peers"


def usage(processes, ports):
    """By service: CPU seconds and committed bytes so far."""
    used = {}
    for name, process in processes.items():
        metrics = urllib.request.urlopen(f"http://127.0.0.1:{ports[name]}/metrics").read().decode()
        written = float(re.search(r"^comove_output_bytes_total (\S+)", metrics, re.MULTILINE)[1])
        used[name] = np.array([sum(process.cpu_times()[:2]), written])
    return used


def measure(deployment, evaluations, **environment):
    ports = {service.name: free_port() for service in services_for(deployment.config)}
    processes = {
        name: psutil.Process(deployment.start(name, "--listen", port, **environment).pid)
        for name, port in ports.items()
    }
    wait_for(lambda: deployment.cluster.sources(TICKS) and deployment.cluster.sources(STATE))
    market, publisher, progress = Market(STREAMS), Publisher(deployment.cluster), Progress(deployment.cluster)
    keys = [name.encode() for name in market.names]
    # Three more than is evaluated, because lateness keeps that many open.
    step = WINDOW + EVERY + 4
    for second in range(step):
        publisher.in_arrays(market.ticks(START + 1000 * second, market.next_prices()))
    publisher.flush()
    progress.wait_for(step - 4)
    rates = {}
    for form, steps in (("arrays of 500", 2 * evaluations * EVERY), ("single ticks", evaluations * EVERY)):
        time.sleep(2)
        before = usage(processes, ports)
        processes["normalizer"].send_signal(signal.SIGSTOP)
        for second in range(step, step + steps):
            ticks = market.ticks(START + 1000 * second, market.next_prices())
            publisher.singly(ticks, keys) if form == "single ticks" else publisher.in_arrays(ticks)
        publisher.flush()
        step += steps
        started = time.perf_counter()
        processes["normalizer"].send_signal(signal.SIGCONT)
        progress.wait_for(step - 4)
        rates[form] = steps * STREAMS / (time.perf_counter() - started)
        print(f"\n{form}: {rates[form]:,.0f} ticks a second\n{'':18}CPU ms a step   kB a step   memory MB")
        for name, after in usage(processes, ports).items():
            seconds, written = (after - before[name]) / steps
            print(
                f"{name:18}{1000 * seconds:13.1f}{written / 1000:12.0f}{processes[name].memory_info().rss / 1e6:12.0f}"
            )
    progress.close()
    return rates["single ticks"]


def peer_rate(script, deployment, replicas, seconds=12):
    """The sum of the replicas' rates."""
    group = f"{script}-{replicas}"
    command = [
        PEERS / "bin/python",
        Path(__file__).with_name(f"{script}.py"),
        deployment.config.kafka.bootstrap,
        "peers",
        group,
        str(seconds),
    ]
    running = [
        subprocess.Popen(command, cwd=deployment.folder, stdout=subprocess.PIPE, text=True) for _ in range(replicas)
    ]
    try:
        printed = "".join(process.communicate(timeout=90)[0] for process in running)
        rates = re.findall(r"rate (\d+)", printed)
        assert len(rates) == replicas, printed
        return sum(map(int, rates))
    finally:
        for process in running:
            process.kill()


def compare(folder, broker, ours):
    if not PEERS.exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
        subprocess.run([PEERS / "bin/pip", "install", "-qr", Path(__file__).with_name("peers.txt")], check=True)
    deployment = Deployment(folder, broker.bootstrap, monitor(WINDOW, EVERY), top='step = "1s"\nticks.topic = "peers"')
    deployment.cluster.admin.create_topics([NewTopic("peers", 8)])["peers"].result()
    prepare(deployment.cluster)
    market, publisher = Market(STREAMS), Publisher(deployment.cluster)
    for second in range(120):
        publisher.singly(market.ticks(START + 1000 * second, market.next_prices()), market.names)
    publisher.flush()
    for script in ("peer_quix", "peer_faust"):
        rates = [peer_rate(script, deployment, replicas) for replicas in (1, 2)]
        print(
            f"{script}: {rates[0]:,.0f} ticks a second in one process, {rates[1]:,.0f} in two; "
            f"comove {ours / max(rates):.1f}x"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluations", type=int, default=3, help="of single ticks, and twice as many of arrays")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    with running_broker() as broker, tempfile.TemporaryDirectory() as folder:
        for name, python in (("The release", release.PYTHON), ("comove", sys.executable)):
            if python:
                print(f"\n{name}")
                COMOVE[0], settings = python, {"client": PATIENT, "shards": 8, "partitions": 8}
                with Deployment(folder, broker.bootstrap, monitor(WINDOW, EVERY), TOP, **settings) as deployment:
                    rate = measure(deployment, options.evaluations, **({} if name == "comove" else {"PYTHONPATH": ""}))
        if not options.no_peers:
            compare(folder, broker, rate)


if __name__ == "__main__":
    main()
