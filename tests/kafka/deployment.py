"""A pipeline on a real broker, run through the command line as a user would."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from pathlib import Path

from comove_services.config.pipeline import load_config
from comove_services.protocol import messages
from comove_services.runners.kafka.cluster import KafkaCluster
from comove_services.runners.kafka.stored import current_checkpoints, read_to_end
from comove_services.stages.catalog import NORMALIZER, NOTIFIER, services_for
from comove_services.stages.inputs.windows import Evaluation

COMOVE = [sys.executable, "-m", "comove_cli"]
IMPATIENT = {"session.timeout.ms": 3000, "heartbeat.interval.ms": 300, "transaction.timeout.ms": 5000}


def comove(*arguments, check=True, **options):
    done = subprocess.run([*COMOVE, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
    assert not check or done.returncode == 0, done.stderr
    return done


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def wait_for(condition, seconds=240, explain=lambda: ""):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain\n{explain()}"
        time.sleep(0.3)
    return result


class Deployment:
    def __init__(self, folder, bootstrap, monitors, top='step = "1s"', client=None, **kafka):
        self.folder = Path(folder)
        kafka = {"bootstrap": bootstrap, "prefix": f"test-{uuid.uuid4().hex[:8]}", "shards": 3, "partitions": 2} | kafka
        tables = {"kafka": kafka, "kafka.client": client or {}}
        sections = "".join(
            f"[{name}]\n" + "".join(f"{json.dumps(key)} = {json.dumps(value)}\n" for key, value in table.items())
            for name, table in tables.items()
        )
        self.path = self.folder / f"{kafka['prefix']}.toml"
        self.path.write_text(f"{top}\n{sections}{monitors}")
        self.config = load_config(self.path)
        self.cluster = KafkaCluster(self.config)
        self.log = self.path.with_suffix(".log")
        self.log.touch()
        self.replicas = defaultdict(list)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in (process for processes in self.replicas.values() for process in processes):
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def start(self, service, *options, **environment):
        command = ["up"] if service == "up" else ["serve", service]
        with self.log.open("ab") as log:
            process = subprocess.Popen(
                [*COMOVE, *command, "--config", self.path, *map(str, options)],
                stderr=log,
                env=os.environ | environment,
                start_new_session=True,
            )
        self.replicas[service].append(process)
        return process

    def stop(self):
        processes = [process for service in list(self.replicas) for process in self.replicas.pop(service)]
        for process in processes:
            process.terminate()
        assert not any(process.wait(60) for process in processes)

    def start_all(self):
        for service in services_for(self.config):
            self.start(service.name)
        if self.config.receivers:
            self.start(NOTIFIER)

    def command(self, name, *arguments, **options):
        return comove(name, *arguments, "--config", self.path, **options)

    def read(self, *topics):
        sources = [source for topic in topics or messages.ALERTS for source in self.cluster.sources(topic)]
        return [json.loads(message.value()) for message in read_to_end(self.cluster, sources) if message.value()]

    def checkpoints(self, service):
        started = self.cluster.sources(messages.STATE)
        return current_checkpoints(self.cluster, service) if started else []

    def has_finished(self, steps):
        """Whether every service has done all that `steps` steps allow."""
        for service, processes in self.replicas.items():
            for process in processes:
                assert process.poll() is None, f"{service} ended with {process.returncode}\n{self.errors()}"
        for service in reversed(services_for(self.config)):
            found = self.checkpoints(service)
            by_turns = self.config.correlation and service.name in (
                "sketcher",
                "grid-partitioner",
                "verifier",
                "digest",
            )
            upcoming = [
                Evaluation.of(saved).following(self.config).step if by_turns else saved.step + 1 for saved in found
            ]
            if len(found) < len(service.active_partitions(self.config)) or min(upcoming) < steps:
                return False
        return True

    def wait_until_finished(self, steps, seconds=240):
        wait_for(lambda: self.has_finished(steps), seconds, self.explain)

    def errors(self):
        return "\n".join(line for line in self.log.read_text().splitlines() if not line.startswith("{"))[-3000:]

    def explain(self):
        return self.log.read_text()[-5000:] + self.command("status", check=False).stdout

    def closed_steps(self):
        return max((saved.step + 1 for saved in self.checkpoints(NORMALIZER)), default=0)
