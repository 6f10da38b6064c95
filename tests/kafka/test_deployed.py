"""The containers of the Compose file and of the manifests, as local processes with other addresses and paths."""

import json
import os
import re
import subprocess
import sysconfig
import urllib.error
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions

from comove_services.config.pipeline import parse_config
from comove_services.runners.kafka.cluster import KafkaCluster
from comove_services.stages.catalog import SERVICES
from tests.broker import free_port
from tests.deploy.containers import compose_containers, kubernetes_containers, manifests
from tests.kafka.deployment import wait_for

pytestmark = pytest.mark.xdist_group("broker")

CONFIG, BOOTSTRAP = "/etc/comove/pipeline.toml", "COMOVE_KAFKA_BOOTSTRAP_SERVERS"


def with_prefix(config, prefix):
    renamed, count = re.subn(r"(?m)^prefix = .*$", f'prefix = "{prefix}"', config)
    return renamed if count else f'{config}\n[kafka]\nprefix = "{prefix}"\n'


class Process:
    """A container whose file system is `root`."""

    def __init__(self, container, root, bootstrap, prefix):
        self.container, self.root = container, root
        self.ports = {port: free_port() for port, _ in container.probes}
        files = container.files | {CONFIG: with_prefix(container.files[CONFIG], prefix)}
        for path, text in files.items():
            self.inside(path).parent.mkdir(parents=True, exist_ok=True)
            self.inside(path).write_text(text)
        self.inside("/tmp").mkdir()
        self.inside("/read-only").mkdir()
        moved = {path: self.inside(path) for path in files}
        moved |= {f"0.0.0.0:{port}": f"127.0.0.1:{free}" for port, free in self.ports.items()}
        command = [moved.get(argument, argument) for argument in container.command]
        assert not any("0.0.0.0" in str(argument) for argument in command), "no probe has the port it listens on"
        assert BOOTSTRAP in container.environment
        assert container.environment["NUMBA_CACHE_DIR"].startswith("/tmp/")
        environment = {name: moved.get(value, value) for name, value in container.environment.items()} | {
            BOOTSTRAP: bootstrap,
            "PATH": sysconfig.get_path("scripts"),
            "NUMBA_CACHE_DIR": os.environ.get("NUMBA_CACHE_DIR", ""),  # Where the kernels are compiled already.
            "TMPDIR": self.inside("/tmp"),
            "HOME": self.inside("/read-only"),
        }
        with self.inside("/log").open("w") as log:
            self.child = subprocess.Popen(command, env=environment, cwd=environment["HOME"], stdout=log, stderr=log)

    def inside(self, path):
        return self.root / path.lstrip("/")

    def log(self):
        return f"{self.root.name}: {self.inside('/log').read_text()[-1500:]}"

    def get(self, path, port=8080, **headers):
        assert self.child.poll() is None, self.log()
        request = urllib.request.Request(f"http://127.0.0.1:{self.ports[port]}{path}", headers=headers)
        with urllib.request.urlopen(request, timeout=30) as response:
            return response.read()

    def passes_probes(self):
        try:
            return all(self.get(path, port) for port, path in self.container.probes)
        except OSError:
            return False


@contextmanager
def running(containers, folder, bootstrap, prefix):
    """Once all have passed their probes. They must then stop cleanly, and have written only to /tmp."""
    with ExitStack() as stack:
        processes = {}
        for name, container in containers.items():
            processes[name] = Process(container, folder / name, bootstrap, prefix)
            stack.callback(stack.enter_context(processes[name].child).kill)
        services = [processes[name] for name in (*SERVICES, "gateway", "notifier")]
        for service in services:
            assert service.container.probes
            wait_for(service.passes_probes, explain=service.log)
        yield processes
        for service in services:
            service.child.terminate()
        for service in services:
            assert service.child.wait(60) == 0, service.log()
        assert not [path for process in processes.values() for path in process.inside("/read-only").iterdir()]


def wait_for_the_planted_pair(processes, **headers):
    def has_formed():
        assert all(process.child.poll() is None for process in processes.values()), logs()
        alerts = json.loads(processes["gateway"].get("/api/alerts?type=pair.formed", **headers))
        return ("stock.007", "stock.008") in [(alert["a"], alert["b"]) for alert in alerts]

    def logs():
        return "\n".join(process.log() for process in processes.values())

    wait_for(has_formed, explain=logs)


@pytest.fixture
def prefix():
    """The broker is shared, so each test has topics of its own."""
    return f"deployed-{uuid.uuid4().hex[:8]}"


def test_the_demo_of_compose_reaches_the_dashboard(broker, tmp_path, prefix):
    with running(compose_containers(), tmp_path, broker.bootstrap, prefix) as processes:
        wait_for_the_planted_pair(processes)
        assert b"<title>" in processes["gateway"].get("/")
        wait_for(lambda: json.loads(processes["gateway"].get("/api/entropy")), explain=processes["entropy-monitor"].log)


def test_the_trial_runs_the_very_containers_of_compose():
    """So the test above is the trial's too. Its probes are those of production, below."""
    trial, compose = (
        {name: (each.command, each.environment, each.files) for name, each in containers.items()}
        for containers in (kubernetes_containers("trial", {}), compose_containers())
    )
    assert trial == compose


def test_production_alerts_over_tls_with_the_credentials_of_its_secrets(broker, authority, hook, tmp_path, prefix):
    secrets = {
        "kafka": {"username": "comove", "password": "open-sesame", "ca.crt": authority.cert_pem.bytes().decode()},
        "gateway": {"token": "let-me-in"},
        "notify": {"webhook": hook.url},
    }
    containers = kubernetes_containers("production", secrets)
    verifier = containers["verifier"]
    containers["demo"] = verifier._replace(command=["comove", "demo", "--config", CONFIG], probes=set())
    with running(containers, tmp_path, f"127.0.0.1:{broker.secure_port}", prefix) as processes:
        with pytest.raises(urllib.error.HTTPError, match="401"):
            processes["gateway"].get("/api/alerts")
        wait_for_the_planted_pair(processes, Authorization="Bearer let-me-in")
        for service in ("normalizer", "verifier"):
            assert_keda_would_see_little_lag(service, verifier, secrets, broker.bootstrap, prefix)


def assert_keda_would_see_little_lag(service, verifier, secrets, bootstrap, prefix):
    scaling = manifests("production")["ScaledObject", service]["spec"]
    [trigger] = scaling["triggers"]
    login = manifests("production")["TriggerAuthentication", trigger["authenticationRef"]["name"]]["spec"]
    assert {secrets[each["name"]][each["key"]] for each in login["secretTargetRef"]} == set(secrets["kafka"].values())
    watched = trigger["metadata"]
    assert watched["bootstrapServersFromEnv"] == BOOTSTRAP

    config = parse_config(verifier.files[CONFIG])
    assert scaling["maxReplicaCount"] == config.kafka.partitions
    group, topic = (watched[key].replace(config.kafka.prefix, prefix, 1) for key in ("consumerGroup", "topic"))
    config.kafka.prefix, config.kafka.bootstrap = prefix, bootstrap
    cluster = KafkaCluster(config)
    ends = cluster.ends(cluster.sources(topic.removeprefix(f"{prefix}.")))

    def has_caught_up():
        answer = cluster.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])[group].result()
        offsets = [place.offset for place in answer.topic_partitions if place.topic == topic and place.offset > 0]
        lag = sum(ends.values()) - sum(offsets)
        return len(offsets) >= sum(map(bool, ends.values())) > 0 and lag < int(watched["lagThreshold"])

    wait_for(has_caught_up, 60)
