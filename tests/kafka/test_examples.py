import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from comove_services.runtime import messages
from comove_services.runtime.kafka.setup import prepare
from tests.deploy.programs import ROOT
from tests.kafka.deployment import wait_for

pytestmark = pytest.mark.xdist_group("broker")

EXAMPLES = ROOT / "examples"


@contextmanager
def example(name, kafka, output):
    """Yields a function for the lines printed so far, and ends as Ctrl-C would."""
    command = [sys.executable, EXAMPLES / name, "--bootstrap", kafka.bootstrap, "--prefix", kafka.prefix]
    with output.open("w") as file, subprocess.Popen(command, stdout=file, preexec_fn=heed_ctrl_c) as process:
        try:
            yield lambda: output.read_text().splitlines()
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
        finally:
            process.kill()


def heed_ctrl_c():
    # A shell's background jobs, and so their children, ignore it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_the_consumer_prints_the_alerts_that_the_producer_causes(deploy, tmp_path):
    monitors = "[[" + (EXAMPLES / "pipeline.toml").read_text().partition("[[")[2]
    deployment = deploy(monitors)
    kafka = deployment.config.kafka
    prepare(deployment.cluster)
    deployment.start_all()
    with example("producer.py", kafka, tmp_path / "sent"), example("consumer.py", kafka, tmp_path / "read") as lines:
        expected = {"pair.formed pump.east ~ pump.west", "pair.broken pump.east ~ pump.west"}
        wait_for(lambda: expected <= {line.split(" ", 2)[-1] for line in lines()}, explain=deployment.log.read_text)
    assert len(set(lines())) == len(lines())
    assert not deployment.read(messages.DEAD_LETTERS)
