"""A run in which services are killed, frozen, added and removed, and the broker restarts, while ticks flow."""

import signal
import threading
import time
from collections import Counter

import numpy as np
from confluent_kafka import KafkaException

from comove_services.admin.trim import trim
from comove_services.config.ticks import TICKS
from comove_services.protocol import messages
from comove_services.runners.kafka.topics import prepare
from comove_services.stages.catalog import NORMALIZER, NOTIFIER, SERVICES
from tests.kafka.deployment import IMPATIENT, wait_for
from tests.pipeline.simulation import tick

# Long enough that a producer which is waiting out a broker restart never leaves its partitions idle.
TOP = 'step = "1s"\nidle = "60s"'


class Faults:
    def __init__(self, deployment, broker, seed):
        self.deployment, self.broker = deployment, broker
        self.random = np.random.default_rng(seed)
        self.counts = Counter()
        self._least = dict.fromkeys([*SERVICES, *[NOTIFIER] * bool(deployment.config.receivers)], 1)

    def kill(self, service):
        victim = self._pick(service)
        victim.kill()
        victim.wait()
        self.deployment.start(service)

    def freeze(self, service):
        """Past the session timeout, with another replica to take over, so that it wakes as a zombie."""
        victim = self._pick(service)
        victim.send_signal(signal.SIGSTOP)
        if not self.deployment.replicas[service]:
            self.deployment.start(service)
        self.deployment.replicas[service].append(victim)
        pause = IMPATIENT["session.timeout.ms"] / 1000 + self.random.uniform(1, 4)
        threading.Timer(pause, victim.send_signal, [signal.SIGCONT]).start()

    def scale(self, service):
        if len(self.deployment.replicas[service]) <= self._least[service]:
            self.deployment.start(service)
        else:
            victim = self._pick(service)
            victim.terminate()
            assert victim.wait(120) in (0, -signal.SIGTERM), (
                f"{service}: {victim.returncode}\n{self.deployment.errors()}"
            )

    def _pick(self, service):
        replicas = self.deployment.replicas[service]
        return replicas.pop(self.random.integers(len(replicas)))

    def run(self, names, values, count, pause=2.5, normalizers=1):
        """Every service meets every kind of fault in turn, in a seeded order. Ticks are spread over the run."""
        deployment, random = self.deployment, self.random
        prepare(deployment.cluster)
        deployment.start_all()
        for _ in range(normalizers - 1):
            deployment.start("normalizer")
        self._least["normalizer"] = normalizers
        producer, topic = deployment.cluster.producer(), deployment.config.topic(TICKS)
        kinds = [self.kill, self.freeze, self.scale]
        plan = [(kinds[n % 3], list(self._least)[n % len(self._least)]) for n in range(count)]
        slices = iter(np.array_split(np.arange(len(values)), 5 * count + 1))

        def publish():
            for step in next(slices).tolist():
                for column in np.flatnonzero(~np.isnan(values[step])):
                    producer.produce(topic, tick(names[column], step, values[step, column]), names[column])
            producer.poll(0)

        publish()
        wait_for(lambda: deployment.checkpoints(NORMALIZER))
        for number, index in enumerate(random.permutation(count)):
            for _ in range(5):
                publish()
                time.sleep(random.uniform(0, 0.4 * pause))
            fault, service = plan[index]
            fault(service)
            self.counts[fault.__name__] += 1
            if number % 25 == min(count // 2, 12):
                self.broker.restart()
                self.counts["broker restart"] += 1
            if number % 10 == 9:
                try:
                    trim(deployment.cluster)
                except KafkaException:
                    self.counts["trim postponed"] += 1
        assert producer.flush(120) == 0
        for source in deployment.cluster.sources(TICKS):
            producer.produce(topic, messages.END_OF_REPLAY, partition=source.partition)
        assert producer.flush(120) == 0
        deployment.wait_until_finished(len(values))
