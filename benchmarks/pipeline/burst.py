"""A million pairs form in one window, and the verifier is killed while it reports them."""

import tempfile
import time

from benchmarks.pipeline.load import Market, Progress, Publisher, monitor, with_every_service
from comove_services.protocol import messages
from comove_services.runners.kafka.topics import prepare
from comove_services.stages.catalog import VERIFIER
from tests.broker import running_broker
from tests.kafka.deployment import Deployment, wait_for
from tests.pipeline.scenario import by_id
from tests.pipeline.simulation import START

STREAMS, WINDOW = 1415, 64


def main():
    with (
        running_broker() as broker,
        tempfile.TemporaryDirectory() as folder,
        Deployment(
            folder, broker.bootstrap, monitor(WINDOW, WINDOW), 'step = "1s"\nidle = "1s"\nlateness = "0s"'
        ) as deployment,
    ):
        prepare(deployment.cluster)
        market, publisher, progress = Market(STREAMS), Publisher(deployment.cluster), Progress(deployment.cluster)
        for second in range(WINDOW + 1):
            publisher.in_arrays(market.ticks(START + 1000 * second, market.next_prices()[[0] * STREAMS]))
        publisher.flush()
        ask = with_every_service(deployment)
        wait_for(lambda: sum(saved.totals("m")["alerts_total"] for saved in deployment.checkpoints(VERIFIER)) > 100_000)
        started = time.monotonic()
        deployment.replicas[VERIFIER.name][0].kill()
        before = sum(saved.totals("m")["alerts_total"] for saved in deployment.checkpoints(VERIFIER))
        deployment.start(VERIFIER.name)
        progress.wait_for(WINDOW)
        progress.close()
        seconds = time.monotonic() - started
        alerts = by_id(deployment.read(messages.PAIR_ALERTS))
        wait_for(lambda: (ask("pairs?monitor=m") or {}).get("total") == len(alerts))
    print(f"Killed after {before:,} alerts; {seconds:.0f} s later, {len(alerts):,} with no id repeated.")
    assert len(alerts) == STREAMS * (STREAMS - 1) // 2


if __name__ == "__main__":
    main()
