"""A real, throwaway Kafka broker on loopback: in Docker where an engine answers, or else on Java."""

import hashlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

POM = Path(__file__).with_name("pom.xml")
IMAGE = "apache/kafka:4.1.2"
CLUSTER_ID = "Y29tb3ZlLXRocm93YXdheQ"


class NoBroker(Exception):
    pass


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _properties(ports, controller, interface):
    single_node = ["offsets.topic", "transaction.state.log", "share.coordinator.state.topic"]
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@127.0.0.1:{controller}",
        "controller.listener.names": "CONTROLLER",
        "listeners": ",".join(
            f"{name}://{interface}:{port}" for name, port in (ports | {"CONTROLLER": controller}).items()
        ),
        "advertised.listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
        "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SECURE:SASL_SSL",
        "inter.broker.listener.name": "PLAINTEXT",
        **{f"{topic}.replication.factor": 1 for topic in single_node},
        **{f"{topic}.min.isr": 1 for topic in single_node[1:]},
        **{f"{topic}.num.partitions": 2 for topic in single_node},
        "auto.create.topics.enable": "false",
        # Only a user who logs in is held to ACLs, and only where there are any.
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "allow.everyone.if.no.acl.found": "true",
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
        "broker.session.timeout.ms": 3000,
        "broker.heartbeat.interval.ms": 500,
    }


class Broker:
    """`secure` has the properties of a second listener, on `secure_port`, that requires SASL over TLS."""

    def __init__(self, port, secure):
        self.bootstrap = f"127.0.0.1:{port}"
        self.secure_port = free_port() if secure else None
        self.ports = {"PLAINTEXT": port} | ({"SECURE": self.secure_port} if secure else {})
        self.extra = secure or {}

    def is_running(self):
        raise NotImplementedError

    def wait(self):
        deadline = time.monotonic() + 180
        while self.is_running() and time.monotonic() < deadline:
            try:
                if AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0}).list_topics(timeout=1).brokers:
                    return
            except KafkaException:
                time.sleep(0.2)
        raise RuntimeError(f"the broker did not start on {self.bootstrap}:\n{self.log()[-3000:]}")

    def limit_producers(self, client_id, bytes_a_second):
        """confluent-kafka cannot set a quota, so Kafka's own tool does."""
        entity = ["--entity-type", "clients", "--entity-name", client_id]
        quota = ["--alter", "--add-config", f"producer_byte_rate={bytes_a_second}"]
        self.configure(["--bootstrap-server", self.bootstrap, *entity, *quota])

    def restart(self, away=0.0):
        self.kill()
        time.sleep(away)
        self.start()


class JavaBroker(Broker):
    def __init__(self, port, secure):
        super().__init__(port, secure)
        self._java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        self._java += ["-cp", f"{_jars()}/*"]
        self._folder = Path(tempfile.mkdtemp(prefix="comove-kafka-"))
        self._file = self._folder / "server.properties"
        properties = (
            _properties(self.ports, free_port(), "127.0.0.1") | self.extra | {"log.dirs": self._folder / "data"}
        )
        self._file.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        formatting = ["kafka.tools.StorageTool", "format", "--cluster-id", CLUSTER_ID, "--config", self._file]
        subprocess.run([*self._java, *formatting], check=True, stdout=subprocess.DEVNULL)
        self.process = None

    def start(self):
        with (self._folder / "log").open("ab") as log:
            self.process = subprocess.Popen([*self._java, "kafka.Kafka", self._file], stdout=log, stderr=log)
        self.wait()

    def is_running(self):
        return self.process.poll() is None

    def configure(self, arguments):
        subprocess.run([*self._java, "kafka.admin.ConfigCommand", *arguments], check=True, capture_output=True)

    def log(self):
        return (self._folder / "log").read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def remove(self):
        if self.process:
            self.kill()
        shutil.rmtree(self._folder)


def _jars():
    folder = Path(__file__).parents[2] / ".kafka" / hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    if not folder.exists():
        partial = folder.with_suffix(f".{os.getpid()}")
        subprocess.run(
            ["mvn", "-q", "-B", "-f", POM, "dependency:copy-dependencies", f"-DoutputDirectory={partial}"], check=True
        )
        partial.rename(folder)
    return folder


class DockerBroker(Broker):
    def __init__(self, port, secure):
        from testcontainers.core.container import DockerContainer

        super().__init__(port, secure)
        self._container = DockerContainer(IMAGE).with_env("CLUSTER_ID", CLUSTER_ID)
        for key, value in (_properties(self.ports, 29093, "0.0.0.0") | self.extra).items():
            self._container.with_env("KAFKA_" + key.upper().replace(".", "_"), str(value))
        for number in self.ports.values():
            self._container.with_bind_ports(number, ("127.0.0.1", number))
        self._started = None

    def start(self):
        if self._started:
            self._started.start()
        else:
            self._started = self._container.start().get_wrapped_container()
        self.wait()

    def is_running(self):
        self._started.reload()
        return self._started.status != "exited"

    def configure(self, arguments):
        status, output = self._started.exec_run(["/opt/kafka/bin/kafka-configs.sh", *arguments])
        assert status == 0, output

    def log(self):
        return self._started.logs().decode()

    def kill(self):
        self._started.kill()
        self._started.wait()

    def remove(self):
        self._container.stop()


@contextmanager
def running_broker(port=None, secure=None):
    if shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True).returncode == 0:
        broker = DockerBroker(port or free_port(), secure)
    elif shutil.which("java") and shutil.which("mvn"):
        broker = JavaBroker(port or free_port(), secure)
    else:
        raise NoBroker("a Kafka broker needs a running Docker engine, or Java 17 and Maven")
    try:
        broker.start()
        yield broker
    finally:
        broker.remove()
