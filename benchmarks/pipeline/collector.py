"""From a real Prometheus, through a real OpenTelemetry collector, to an alert, with the config of `comove init`.

The collector needs the otlp and prometheus receivers, and the kafka exporter, as otelcol-contrib has them.
"""

import argparse
import json
import subprocess
import tempfile
import time
import urllib.parse
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
from confluent_kafka.admin import AdminClient, NewTopic
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from tests.broker import free_port, running_broker
from tests.kafka.deployment import COMOVE, comove, json_lines, wait_for

RECIPE = Path(__file__).parents[2] / "examples/collector.yaml"
SECONDS = 90


class Server:
    """Its CPU follows its requests only if it is `linked`."""

    def __init__(self, seed, linked):
        self._random, self._linked, self._total = np.random.default_rng(seed), linked, 0

    def collect(self):
        requests, other = self._random.integers(50, 500, 2).tolist()
        self._total += requests
        yield GaugeMetricFamily("cpu", "", (requests if self._linked else other) / 10 + self._random.normal())
        counter = CounterMetricFamily("requests", "", labels=["path"])
        counter.add_metric(["/a,b"], self._total)
        yield counter


def run(stack, *command, **options):
    process = stack.enter_context(subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL, **options))
    stack.callback(process.terminate)


def start_feed(stack, folder, collector, encoding, broker):
    """Gives Prometheus's address."""
    targets, prometheus = [], f"127.0.0.1:{free_port()}"
    for seed in range(3):
        (registry := CollectorRegistry()).register(Server(seed, linked=seed == 1))
        targets.append(f"127.0.0.1:{start_http_server(0, '127.0.0.1', registry)[0].server_port}")
    scrape = {"job_name": "web", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
    run(
        stack,
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={prometheus}",
        cwd=folder,
    )
    addresses = {"127.0.0.1:9090": prometheus, "127.0.0.1:9092": broker.bootstrap, "4318": str(free_port())}
    # Five times a step, since a step this short leaves no room for the two scrapes' jitter.
    recipe = RECIPE.read_text().replace("15s", "200ms") + "  telemetry: {metrics: {level: none}}\n"
    for old, new in (addresses | {"otlp_proto": encoding}).items():
        recipe = recipe.replace(old, new)
    (folder / "collector.yaml").write_text(recipe)
    run(stack, collector, "--config", folder / "collector.yaml")
    return prometheus


def formed(stack, config):
    """The pairs of the first alerts, once the services have started."""
    run(stack, *COMOVE, "up", "--config", config, "--listen", "0")

    def pairs():
        alerts = json_lines(comove("tail", "--config", config, "--no-follow", "--topic", "alerts.correlation").stdout)
        return [(alert["a"], alert["b"]) for alert in alerts if alert["type"] == "pair.formed"]

    return wait_for(pairs, 400)


def exported(config):
    comove("export", "--config", config, "--output", path := config.with_suffix(".parquet"), "--select", "[cr]*")
    return pl.read_parquet(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("collector", help="the program")
    parser.add_argument("--encoding", choices=["otlp_proto", "otlp_json"], default="otlp_proto")
    options = parser.parse_args()
    with running_broker() as broker, tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        admin, folder = AdminClient({"bootstrap.servers": broker.bootstrap}), Path(name)
        admin.create_topics([NewTopic("otlp_metrics", 4)])["otlp_metrics"].result()
        prometheus = start_feed(stack, folder, options.collector, options.encoding, broker)
        time.sleep(SECONDS)
        comove("init", "--topic", "otlp_metrics", "--bootstrap", broker.bootstrap, "-o", config := folder / "live.toml")
        print(config.read_text())
        with ExitStack() as services:
            print("With no edit:", formed(services, config))
        live = exported(config)

        (warm := folder / "warm.toml").write_text(config.read_text().replace('"comove"', '"warm"'))
        end = int(live["time"].max().timestamp()) - 5
        query = {"query": '{job=~".+"} offset -1s', "start": end - 70, "end": end, "step": 1}
        url = f"http://{prometheus}/api/v1/query_range?{urllib.parse.urlencode(query)}"
        urllib.request.urlretrieve(url, history := folder / "history.json")
        print(comove("backfill", history, "--config", warm).stderr)
        with ExitStack() as services:
            run(services, *COMOVE, "up", "--config", warm, "--listen", "0")
            wait_for(lambda: comove("tail", "--config", warm, "--no-follow", "--topic", "pairs").stdout, 400)
            print(comove("status", "--config", warm, check=False).stdout)
        both = exported(warm).join(live, on=["time", "stream"])
        assert set(exported(warm)["stream"]) == set(live["stream"])
        same = (both["value"] == both["value_right"]).mean()
        print(f"The warm start has the same names, and {same:.1%} of {len(both):,} values are those of the live feed.")


if __name__ == "__main__":
    main()
