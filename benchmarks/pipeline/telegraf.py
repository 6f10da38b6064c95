"""Two real Telegraf agents that flush out of phase, with no `lateness` set: no tick may be late.

Build one with `go build -tags custom,inputs.cpu,inputs.mem,outputs.kafka,serializers.json ./cmd/telegraf`.
"""

import argparse
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from comove_services.config.ticks import TICKS
from comove_services.protocol import messages
from comove_services.runners.kafka.topics import prepare
from comove_services.stages.catalog import NORMALIZER
from tests.broker import running_broker
from tests.kafka.deployment import Deployment

PIPELINE = """
[ticks]
stream = "{name}.{tags.*}.{$field}"
time = "timestamp"
time_unit = "s"
value = "fields.*"

[[correlation]]
name = "hosts"
window = 60
threshold = 0.9
transform = "diff"
"""
# It samples every second. The flush interval is Telegraf's default, ten seconds.
AGENT = """
[agent]
interval = "1s"
hostname = "{host}"
[[inputs.cpu]]
[[inputs.mem]]
[[outputs.kafka]]
brokers = ["{broker}"]
topic = "{topic}"
data_format = "json"
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("telegraf", help="the program")
    parser.add_argument("--minutes", type=float, default=10)
    options, agents = parser.parse_args(), []
    with (
        running_broker() as broker,
        tempfile.TemporaryDirectory() as folder,
        Deployment(folder, broker.bootstrap, PIPELINE, shards=8, partitions=8) as deployment,
    ):
        prepare(deployment.cluster)
        deployment.start(NORMALIZER.name)
        try:
            for host in ("east", "west"):
                config = Path(folder, f"{host}.conf")
                config.write_text(
                    AGENT.format(host=host, broker=broker.bootstrap, topic=deployment.config.topic(TICKS))
                )
                agents.append(subprocess.Popen([options.telegraf, "--quiet", "--config", config]))
                time.sleep(4.5)
            time.sleep(60 * options.minutes)
            [saved] = deployment.checkpoints(NORMALIZER)
        finally:
            for agent in agents:
                agent.terminate()
                agent.wait()
        figures, letters = saved.reports[0].figures, deployment.read(messages.DEAD_LETTERS)
        print(f"{figures['ticks_total']:,.0f} ticks of {figures['streams']:.0f} streams; {saved.step + 1} steps closed")
        reasons = Counter(letter["reason"] for letter in letters)
        print(f"Steps wait {figures['lateness_seconds']:.0f} s. Dead letters: {dict(reasons)}")


if __name__ == "__main__":
    main()
