"""The long fault run: all the services under faults, against an undisturbed run of the same ticks."""

import argparse
import tempfile

from comove_services.protocol import messages
from tests.broker import running_broker
from tests.kafka.deployment import IMPATIENT, Deployment
from tests.kafka.faults import TOP, Faults
from tests.pipeline import scenario
from tests.pipeline.simulation import Simulation


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=["exact", "sketch"], default="exact")
    parser.add_argument("--faults", type=int, default=108)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--normalizers", type=int, default=1)
    options = parser.parse_args()
    names, values = scenario.market(options.seed, steps=1500)
    with running_broker() as broker, tempfile.TemporaryDirectory() as folder:
        calm = Simulation(
            Deployment(
                folder, broker.bootstrap, scenario.MONITORS.format(method="exact"), shards=1, partitions=1
            ).config
        )
        calm.send_table(names, values)
        calm.settle()
        with Deployment(
            folder, broker.bootstrap, scenario.MONITORS.format(method=options.method), TOP, IMPATIENT, partitions=4
        ) as deployment:
            faults = Faults(deployment, broker, options.seed)
            faults.run(names, values, options.faults, normalizers=options.normalizers)
            restores = deployment.log.read_text().count('"restored"')
            alerts, pair_alerts = scenario.by_id(deployment.read()), deployment.read(messages.PAIR_ALERTS)
            assert not deployment.read(messages.DEAD_LETTERS)
    expected = scenario.by_id(calm.public(*messages.ALERTS))
    formed = {identity for identity, alert in expected.items() if alert["type"] == "pair.formed"}
    print(f"{dict(faults.counts)}; {restores} restores")
    print(
        f"{len(alerts):,} alerts, {len(expected):,} undisturbed; "
        f"{len(formed & set(alerts)):,} of {len(formed):,} pairs formed on time"
    )
    if options.method == "exact":
        assert alerts == expected
    for monitor in deployment.config.correlation:
        scenario.assert_true_and_alternating(pair_alerts, monitor, names, values)
    print("Every alert is true, pairs alternate, and no id repeats.", "Identical." if alerts == expected else "")


if __name__ == "__main__":
    main()
