import json
import socket
import tracemalloc
import urllib.error
import urllib.parse
import urllib.request

import numpy as np
import pytest
from prometheus_client import REGISTRY

from comove_services.gateway.events import EVENTS_WAITING
from comove_services.gateway.view import TOPICS
from comove_services.protocol import messages
from tests.gateway.conftest import HOSTILE


def call(gateway, path, method="GET", **headers):
    try:
        with urllib.request.urlopen(
            urllib.request.Request(gateway.url + path, None, headers, method=method)
        ) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def get(gateway, path, *query):
    return json.loads(call(gateway, f"api/{path}?{urllib.parse.urlencode(query)}")[1])


def test_pairs_alerts_and_series(gateway):
    [pair] = get(gateway, "pairs", ("q", "PLAIN img"))["pairs"]
    assert (pair["a"], pair["b"], pair["correlation"]) == (HOSTILE, "plain", -1)
    assert get(gateway, "pairs", ("q", "other")) == {"total": 0, "pairs": []}
    assert [alert["type"] for alert in get(gateway, "alerts")] == ["pair.formed"]
    assert get(gateway, "network", ("monitor", "m"))["clusters"] == [
        {"size": 2, "streams": [HOSTILE, "plain"], "edges": [[1, 0, -1]]}
    ]
    series = get(gateway, "series", ("monitor", "m"), ("stream", HOSTILE), ("stream", "unknown"))
    assert series[HOSTILE]["ts"] == list(range(79_000, 99_000, 1000)), "only the last step is still open"
    assert series[HOSTILE]["values"] == gateway.values[79:99, 0].tolist()
    assert series["unknown"]["values"] == [None] * 20


def test_stray_messages_are_passed_over_and_counted(gateway):
    def answers():
        paths = "summary", "pairs", "alerts", "digests", "entropy", "watch"
        return [get(gateway, path) for path in paths]

    def counts():
        return np.array([REGISTRY.get_sample_value("comove_stray_messages_total", {"topic": t}) or 0 for t in TOPICS])

    before, counted = answers(), counts()
    [alert] = get(gateway, "alerts")
    misshapen = alert | {"ts": "noon"}, alert | {"ts": 10**30}, alert | {"a": 7}, {"type": "discord"}, [], 1, None
    strays = [b"", b"hello", b'{"id": "\xff"}', b'{"x":' + b"[" * 100_000, *map(messages.encode, misshapen)]
    keys = None, b"key", messages.encode(("m", HOSTILE, "plain"))
    gateway.take((topic, 0, key, value) for topic in TOPICS for key in keys for value in strays)
    assert answers() == before
    assert set(counts() - counted) == {len(keys) * len(strays)}


@pytest.mark.parametrize(
    ("path", "options", "status"),
    [
        ("api/pairs", {"method": "POST"}, 405),
        ("api/pairs?limit=-1", {}, 400),
        ("api/series?monitor=x&stream=a", {}, 400),
        ("api/pairs", {"Host": "rebound.example"}, 403),
        ("table/", {}, 404),
        ("%2e%2e/api.py", {}, 404),
    ],
)
def test_what_is_refused(gateway, path, options, status):
    assert call(gateway, path, **options)[0] == status


@pytest.mark.parametrize("gateway", ["secret"], indirect=True)
def test_the_token_guards_the_data_and_not_the_probes(gateway):
    assert [call(gateway, path)[0] for path in ("api/pairs", "api/events", "healthz", "")] == [401, 401, 200, 200]
    assert call(gateway, "api/pairs", Authorization="Bearer secrèt")[0] == 401
    assert call(gateway, "api/pairs", Authorization="Bearer secret")[0] == 200


def test_a_stalled_listener_costs_bounded_memory_and_is_told_what_it_missed(gateway, monkeypatch):
    monkeypatch.setattr(gateway.view._alerts, "_share", 250_000)

    def burst(first):
        for number in range(first, first + 500):
            alert = messages.PairAlert(f"{number:01000}", "pair.formed", "m", number, "a", "b", 1.0, False)
            yield messages.PAIR_ALERTS, 0, None, messages.encode(alert)

    with socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(gateway.url).port), timeout=30) as stalled:
        stalled.sendall(b"GET /api/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert b"text/event-stream" in stalled.recv(4096)
        tracemalloc.start()
        for first in range(0, 50_000, 500):
            gateway.take(burst(first))
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert held < 5 * EVENTS_WAITING * 1000
        received = b""
        while b'"ts":49999' not in received[-200:]:
            received += stalled.recv(1 << 20)
    assert b"event: skipped" in received
