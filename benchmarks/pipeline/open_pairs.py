"""Every stream locks together, and then the verifier and the gateway restart. Give the number of streams, or 5,000."""

import json
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.harness import heading, row, timed
from benchmarks.pipeline.load import Market, Progress, Publisher, monitor
from comove_services.runners.kafka.topics import prepare
from comove_services.stages.catalog import GATEWAY, VERIFIER
from tests.broker import free_port, running_broker
from tests.kafka.deployment import Deployment, wait_for
from tests.kafka.test_end_to_end import fetch
from tests.pipeline.simulation import START

WINDOW, EVERY, EVALUATIONS = 256, 8, 3
PAIRS, NETWORK = "pairs?limit=200", "network?monitor=m"


def mebibytes(process, field):
    """Linux's `VmRSS`, or its highest so far, `VmHWM`."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) // 1024


class Crash:
    """One verifier has every tile, at the default numbers of shards and partitions."""

    def __init__(self, deployment, streams):
        self.deployment, self.streams, self.pairs = deployment, streams, streams * (streams - 1) // 2
        prepare(deployment.cluster)
        self._market, self._publisher, self._steps = Market(streams), Publisher(deployment.cluster), 0

    def send(self, steps):
        """Every price follows the first, but for a little noise of its own."""
        for second in range(self._steps, self._steps + steps):
            prices = self._market.next_prices()
            self._publisher.in_arrays(self._market.ticks(START + 1000 * second, prices[0] + prices / 500))
        self._publisher.flush()
        self._steps += steps

    def wait_for_verifier(self):
        with closing(Progress(self.deployment.cluster)) as progress:
            progress.wait_for(self._steps - 1, seconds=1800)

    def form_pairs(self):
        self.send(WINDOW + 1)
        self.deployment.start_all()
        self.wait_for_verifier()

    def restart_verifier(self):
        deployment = self.deployment
        self.send(EVALUATIONS * EVERY)
        self.wait_for_verifier()
        first = deployment.replicas[VERIFIER.name].pop()
        running, forming = mebibytes(first, "VmRSS"), mebibytes(first, "VmHWM")
        first.terminate()
        first.wait()
        self.send(EVALUATIONS * EVERY)
        second = deployment.start(VERIFIER.name)
        seconds, _ = timed(self.wait_for_verifier)
        restoring = mebibytes(second, "VmHWM")
        saved = deployment.checkpoints(VERIFIER)
        assert sum(each.reports[0].figures["open_pairs"] for each in saved) == self.pairs
        assert sum(each.totals("m")["alerts_total"] for each in saved) == self.pairs
        heading("Pairs", "Running, MiB", "Peak before", "Peak in restoring", "Of running", "Seconds to catch up")
        row(f"{self.pairs:,}", running, forming, restoring, f"{restoring / running:.2f}", f"{seconds:.0f}")

    def start_gateway(self):
        """With a dashboard open on it all the while."""
        gateway = self.deployment.start(GATEWAY, "--listen", port := free_port())

        def get(path):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}").read()

        waits = []

        def is_ready():
            waits.extend(timed(partial(fetch, port, f"/api/{path}"))[0] for path in ("summary", PAIRS, NETWORK))
            return fetch(port, "/readyz")

        ready, _ = timed(lambda: wait_for(is_ready, 600))
        assert json.loads(get("api/summary"))["pairs"] == self.pairs
        a, b = self._market.names[:2]
        # The gateway remembers eight answers, so none of these is among them by its turn.
        paths = [
            *(f"pairs?q={words}" for words in ("stock", "7", "stock+7", "1+2+3+4+5+6+7+8", "nowhere", a)),
            *(f"pairs?offset={offset}&limit=10000" for offset in (0, self.pairs // 2, self.pairs - 1)),
            *(PAIRS, NETWORK, "summary", "alerts", "digests", "entropy", "watch", "progress"),
            f"series?monitor=m&stream={a}&stream={b}",
        ]
        heading("Request", "Seconds", "Slowest other request meanwhile")
        with ThreadPoolExecutor(1) as pool:
            for path in paths:
                answer, others = pool.submit(timed, partial(get, f"api/{path}")), []
                while not others or not answer.done():
                    others.append(timed(lambda: get("api/alerts?limit=1"))[0])
                    time.sleep(0.02)
                row(path, f"{answer.result()[0]:.2f}", f"{max(others):.2f}")
        heading("Seconds until ready", "Slowest request until then", "Peak, MiB")
        row(f"{ready:.0f}", f"{max(waits):.2f}", mebibytes(gateway, "VmHWM"))


@contextmanager
def crash_of(streams):
    top = 'step = "1s"\nidle = "1s"\nlateness = "0s"'
    with (
        running_broker() as broker,
        tempfile.TemporaryDirectory() as folder,
        Deployment(folder, broker.bootstrap, monitor(WINDOW, EVERY), top, shards=8, partitions=8) as deployment,
    ):
        yield Crash(deployment, streams)


if __name__ == "__main__":
    with crash_of(int(sys.argv[1]) if sys.argv[1:] else 5000) as crash:
        crash.form_pairs()
        crash.restart_verifier()
        crash.start_gateway()
