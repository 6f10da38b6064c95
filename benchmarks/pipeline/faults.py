"""The long fault run: all the services under faults, against an undisturbed run of the same ticks."""

import argparse
import tempfile

from comove_services.config.pipeline import parse_config
from comove_services.protocol import messages
from tests.broker import running_broker
from tests.kafka.deployment import IMPATIENT, Deployment, wait_for
from tests.kafka.faults import TOP, Faults
from tests.kafka.webhook import running_webhook
from tests.pipeline import scenario
from tests.pipeline.simulation import Simulation

MORE_OPTIONS = """
[[correlation]]
name = "cores"
window = 96
threshold = 0.75
transform = {{ "s1*" = "returns", "s2*" = "log-returns", "*" = "diff" }}
streams = ["!s4?"]
method = "{method}"
watch = [["s1", "s7"], ["s2", "s8"]]
drift = {{ entry = 2.0 }}

[[correlation]]
name = "lagged"
window = 30
every = 3
threshold = 0.75
transform = "diff"
max_lag = 2
remove = "mean"
spread = {{ entry = 2.5 }}
method = "{method}"

[[correlation]]
name = "ranks"
window = 30
every = 6
threshold = 0.8
transform = "diff"
measure = "spearman"
against = ["s1", "s2"]

[[discord]]
name = "any-length"
transform = "diff"

[incidents]
labels = '(?P<last>\\d)$'
by = ["last"]
"""
ALONE = 'step = "1s"\nkafka = {shards = 1, partitions = 1}\n'
WITH_IDS = (*messages.ALERTS, messages.DIGEST, messages.INCIDENTS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=["exact", "sketch"], default="exact")
    parser.add_argument("--faults", type=int, default=108)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--normalizers", type=int, default=1)
    options = parser.parse_args()
    (names, values), monitors = scenario.market(options.seed, steps=1500), scenario.MONITORS + MORE_OPTIONS
    with running_broker() as broker, running_webhook() as hook, tempfile.TemporaryDirectory() as folder:
        calm = Simulation(parse_config(ALONE + monitors.format(method="exact")))
        calm.send_table(names, values)
        calm.settle()
        sections = monitors.format(method=options.method) + f'[[notify]]\nwebhook = "{hook.url}/"'
        with Deployment(folder, broker.bootstrap, sections, TOP, IMPATIENT, partitions=4) as deployment:
            faults = Faults(deployment, broker, options.seed)
            faults.run(names, values, options.faults, normalizers=options.normalizers)
            found = {topic: scenario.by_id(deployment.read(topic)) for topic in WITH_IDS}
            wait_for(
                lambda: {post["id"] for post in hook.taken("/")} == found[messages.INCIDENTS].keys(),
                120,
                deployment.explain,
            )
            restores = deployment.log.read_text().count('"restored"')
            assert not deployment.read(messages.DEAD_LETTERS)
    print(f"{dict(faults.counts)}; {restores} restores; {len(hook.taken('/')):,} notifications")
    expected = {topic: scenario.by_id(calm.public(topic)) for topic in WITH_IDS}
    for topic, own in found.items():
        same = sum(own.get(identity) == message for identity, message in expected[topic].items())
        print(f"{topic}: {len(own):,} ids; {same:,} of the undisturbed {len(expected[topic]):,} are the same")
        odd = [message for identity, message in own.items() if expected[topic].get(identity) != message]
        assert options.method == "sketch" or own == expected[topic], odd[:3]
    for monitor in parse_config(ALONE + scenario.MONITORS.format(method="exact")).correlation:
        scenario.assert_true_and_alternating(list(found[messages.PAIR_ALERTS].values()), monitor, names, values)


if __name__ == "__main__":
    main()
