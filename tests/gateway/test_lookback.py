"""The API's answers about stored steps, incidents and old alerts."""

import urllib.error
from types import SimpleNamespace

import numpy as np
import pytest

from comove_services.gateway import feed, lookback
from comove_services.gateway.words import holds_all, words_in
from comove_services.protocol import messages
from tests.gateway.conftest import CONFIG, LONG, STOCKS, Gateway, market_values


@pytest.mark.parametrize("keys", ["", 'remove = "mean"', 'remove = "s09"', 'measure = "spearman"'])
@pytest.mark.parametrize("lag", [0, 2, -2])
def test_the_rolling_r_is_the_monitors_own(keys, lag):
    config = CONFIG.replace('watch = [["plain", "other"]]', f"{keys}\nmax_lag = {abs(lag)}")
    values = market_values()[:200, :10]
    values[:, 2] = np.roll(values[:, 2], lag)
    gateway = Gateway(config, STOCKS[:10], values[2:-2])
    alerts = gateway.get("alerts")
    assert {alert["type"] for alert in alerts} == {"pair.formed", "pair.broken"}
    assert alerts[-1].get("lag", 0) == lag
    for alert in alerts:
        pair = {"stream": [alert["a"], alert["b"]], "monitor": "m", "lag": alert.get("lag", 0)}
        curve = gateway.get("values", to=alert["ts"], before=30, after=5, **pair)["correlation"]
        assert curve["r"][curve["ts"].index(alert["ts"])] == pytest.approx(alert["correlation"], abs=1e-5)
    gateway.close()


def test_a_long_span_keeps_its_extremes(market, monkeypatch):
    monkeypatch.setattr(lookback, "_STRETCHES_DRAWN", 10)
    found = market.get("values", stream=LONG[1], before=10**6)
    [line] = found["series"]
    assert len(line["values"]) <= 22 and (min(line["values"]), max(line["values"])) == (40, 160)
    assert line["values"] == market.values[found["steps"], -1].tolist()


def test_changes_and_what_moved_with_a_stream(market):
    period = {"from": "1970-01-01T00:06:40", "to": 419_000}
    found = market.get("changes", limit=3, **period)
    assert (found["steps"], found["baseline"], found["compared"]) == (20, 400, 34)
    assert found["changes"][0]["stream"] == LONG[1]
    assert [each["stream"] for each in market.get("changes", q="api-a", **period)["changes"]] == LONG[:1]
    similar = market.get("similar", stream="s01", transform="diff", **{"from": 0, "to": 99_000})["similar"]
    r = np.corrcoef(np.diff(market.values[:100], axis=0).T)[1]
    assert [each["correlation"] for each in similar] == pytest.approx(sorted(r, key=abs, reverse=True)[1:])


def test_a_word_in_quotes_is_no_part_of_a_longer_one():
    names = ["cpu{host=web1}", "cpu{host=web10}", "cpu_WEB1_idle", "cpu{host=aweb1}"]
    assert list(filter(holds_all(words_in('CPU ~ "web1"')), names)) == names[::2]
    assert list(filter(holds_all(words_in("web1")), names)) == names


@pytest.mark.parametrize(("hour", "is_stale"), [(0.5, True), (5, False)])
def test_no_tick_is_missed_while_the_market_is_closed(monkeypatch, hour, is_stale):
    gateway, now = Gateway(f'hours = "00:00-01:00"\nzone = "UTC"{CONFIG}'), 86_400 * 40_000 + int(3600 * hour)
    monkeypatch.setattr(feed, "time", SimpleNamespace(time=lambda: now, time_ns=lambda: now * 10**9))
    assert gateway.get("feed")["stale"] is is_stale
    gateway.close()


def test_pages_of_alerts_join_up(market):
    paged, before = [], ""
    while found := market.get("alerts", limit=97, before=before):
        paged, before = paged + found, f"{found[-1]['ts']},{found[-1]['id']}"
    assert len(paged) > 200 and paged == market.get("alerts", limit=10_000)


def test_open_incidents_come_first_and_resolved_ones_keep_their_cause(gateway):
    def message(name, kind, second, summary):
        incident = messages.Incident(
            summary, f"incident.{kind}", name, second, ord(name), {}, "warning", summary, [], [name]
        )
        return messages.INCIDENTS, 0, None, messages.encode(incident)

    gateway.take(
        [message("a", "opened", 1, "old"), message("b", "opened", 2, "bad"), message("b", "resolved", 3, "over")]
    )
    found = gateway.get("incidents")
    assert (found["total"], found["open"], [each["summary"] for each in found["incidents"]]) == (2, 1, ["old", "bad"])
    assert [each["summary"] for each in gateway.get("incident", id="b")] == ["bad", "over"]
    assert gateway.get("incidents", stream="b")["total"] == 1


@pytest.mark.parametrize(
    ("path", "query", "status", "words"),
    [
        ("changes", {}, 400, "give from"),
        ("changes", {"from": "noon"}, 400, "like 2024-01-31"),
        ("changes", {"from": 10**9}, 404, "those kept run from 1970-01-01 00:00:00 UTC"),
        ("changes", {"from": 0}, 400, "start later"),
        ("values", {"stream": "s01", "to": -5000}, 404, "not stored"),
        ("values", {"stream": STOCKS}, 400, "1 to 12 times"),
        ("similar", {"stream": "nobody", "from": 0}, 400, "has no value"),
        ("alerts", {"before": "x,y"}, 400, "ts and id"),
        ("clusters", {"monitor": "stocks"}, 400, "['market']"),
    ],
)
def test_what_is_refused(market, path, query, status, words):
    with pytest.raises(urllib.error.HTTPError) as refusal:
        market.get(path, **query)
    assert (refusal.value.code, words in refusal.value.read().decode()) == (status, True)
