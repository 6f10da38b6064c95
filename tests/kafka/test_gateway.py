import json

import numpy as np
import pytest

from comove_services.config.ticks import TICKS
from comove_services.protocol import messages
from tests.broker import free_port
from tests.kafka.deployment import wait_for
from tests.kafka.test_end_to_end import fetch
from tests.pipeline.simulation import tick

pytestmark = pytest.mark.xdist_group("broker")

SHAPE = 'name = "m"\nwindow = 20\nthreshold = 0.9\ntransform = "none"\n'


def test_an_event_arrives_live_and_a_killed_gateway_comes_back_the_same(deploy, page):
    deployment, port = (
        deploy(f"[[correlation]]\n{SHAPE}[[entropy]]\n{SHAPE}", top='step = "1s"\nidle = "1s"'),
        free_port(),
    )
    deployment.start_all()
    deployment.start("gateway", "--listen", port)
    wait_for(lambda: fetch(port, "/readyz"), explain=deployment.log.read_text)
    page.goto(f"http://127.0.0.1:{port}/")
    page.get_by_text("No alerts yet").wait_for()

    aborted = deployment.cluster.producer("aborting")
    aborted.init_transactions()
    aborted.begin_transaction()
    ghost = messages.OpenPair(messages.FORMAT_VERSION, "m", 0, "ghost", "phantom", 1.0)
    aborted.produce(deployment.config.topic(messages.PAIRS), messages.encode(ghost), b"ghost", partition=0)
    aborted.flush()
    aborted.abort_transaction()

    values = np.random.default_rng(0).standard_normal((90, 4))
    values[:40, 1], values[50:, 3] = values[:40, 0], -values[50:, 2]
    producer = deployment.cluster.producer()
    for second, row in enumerate(values):
        for name, value in zip("abcd", row, strict=True):
            producer.produce(deployment.config.topic(TICKS), tick(name, second, value), partition=0)
    producer.flush()
    page.locator("#alerts tr", has_text="c ~ d").click()
    page.locator("#detail .js-line").nth(1).wait_for()
    assert page.locator("#detail .legendtext").all_text_contents() == ["c", "d"]
    page.locator("#progress", has_text="verifier: 1 running").wait_for()

    deployment.wait_until_finished(90)
    wait_for(lambda: len(json.loads(fetch(port, "/api/entropy"))["m"]) == 71)
    series = json.loads(fetch(port, "/api/series?monitor=m&stream=d"))
    assert series["d"]["values"] == values[70:, 3].tolist()

    def state():
        return [json.loads(fetch(port, f"/api/{path}")) for path in ("pairs", "alerts", "entropy", "network?monitor=m")]

    before = state()
    assert [(pair["a"], pair["b"]) for pair in before[0]["pairs"]] == [("c", "d")]
    killed = deployment.replicas["gateway"].pop()
    killed.kill()
    killed.wait()
    revived = deployment.start("gateway", "--listen", port)
    wait_for(lambda: fetch(port, "/readyz"), explain=deployment.log.read_text)
    assert state() == before
    revived.terminate()
    assert revived.wait(30) == 0
