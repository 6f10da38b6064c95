"""The arrays of open pairs, and the dashboard's questions about them, against a dict."""

import json
import random

import pytest
from msgspec.structs import replace

from comove import InputError
from comove_services.config.pipeline import parse_config
from comove_services.gateway.pairs import network, search
from comove_services.protocol import open_pairs
from comove_services.protocol.messages import OpenPair, encode
from comove_services.protocol.open_pairs import OpenPairs
from tests.gateway.conftest import CONFIG
from tests.pipeline.simulation import pair_record

SHARDED = parse_config(CONFIG + "[kafka]\nshards = 3\npartitions = 2\n")
PAIR = OpenPair(1, "m", 5, "a", "b", 0.95)


def filled(records, size=50):
    pairs = OpenPairs(SHARDED)
    for start in range(0, len(records), size):
        pairs.take(records[start : start + size])
    return pairs


def history(seed, streams, changes):
    """Records that open, close and reopen pairs, many of them tied, and the pairs that are left open."""
    choose, records, left_open = random.Random(seed), [], {}
    names = [f'{choose.choice(["Web", "db", "é"])} "{number}' for number in range(streams)]
    for time in range(changes):
        r = choose.choice([1.0, -1.0, 0.9, round(choose.uniform(-1, 1), 9)])
        a, b = sorted(choose.sample(names, 2))
        pair = OpenPair(1, choose.choice("mn"), time, a, b, r, choose.choice([None, 0, -3]))
        if choose.random() < 0.3 and left_open:
            pair = left_open.pop(choose.choice(list(left_open)))
            records.append((*pair_record(SHARDED, pair)[:2], None))
        else:
            left_open[pair.monitor, a, b] = pair
            records.append(pair_record(SHARDED, pair))
    return records, list(left_open.values())


@pytest.fixture(params=[(5, 1), (10, 300), (300, 800), (400, 2000), (70, 9000)])
def histories(request, monkeypatch):
    """The same topic, read with its partitions in two different orders."""
    monkeypatch.setattr(open_pairs, "_MOST_UNMERGED", 1000)
    monkeypatch.setattr(open_pairs, "_FEW_STREAMS", 4)
    records, left_open = history(request.param_index, *request.param)
    return filled(records), filled(sorted(records, key=lambda record: record[0]), 777), left_open


@pytest.mark.parametrize("text", ["", "WEB", 'db "1 n', "nowhere"])
def test_every_page_of_a_search(histories, text):
    *both, left_open = histories
    words = text.casefold().split()
    expected = [pair for pair in left_open if all(w in f"{pair.monitor} {pair.a} {pair.b}".casefold() for w in words)]
    expected.sort(key=lambda pair: (-abs(pair.correlation), pair.monitor, pair.a, pair.b))
    for pairs in both:
        assert len(pairs) == len(left_open)
        assert not pairs.strays
        for offset, limit in (0, 10_000), (0, 7), (3, 1), (len(expected) // 2, 40), (len(expected), 5), (0, 0):
            page = expected[offset : offset + limit]
            assert search(pairs, text, offset, limit) == {"total": len(expected), "pairs": page}


def test_the_network_draws_connected_parts_of_the_largest_clusters(histories):
    pairs, reordered, left_open = histories
    links = {frozenset((pair.a, pair.b)): pair.correlation for pair in left_open if pair.monitor == "m"}
    clusters = []
    for link in links:
        touched = [cluster for cluster in clusters if cluster & link]
        clusters = [cluster for cluster in clusters if not cluster & link] + [link.union(*touched)]
    found = network(pairs, "m")
    assert found == network(reordered, "m")
    assert found["total"] == len(clusters)
    assert [drawn["size"] for drawn in found["clusters"]] == sorted(map(len, clusters), reverse=True)[:40]
    for drawn in found["clusters"]:
        streams = drawn["streams"]
        assert len(set(streams)) == min(drawn["size"], 40, 480 // len(found["clusters"]))
        every = [(i, j, links.get(frozenset((a, b)))) for i, a in enumerate(streams) for j, b in enumerate(streams[:i])]
        assert drawn["edges"] == [edge for edge in every if edge[2] is not None]
        assert {edge[0] for edge in drawn["edges"]} == set(range(1, len(streams)))
    assert network(pairs, "unknown") == network(OpenPairs(SHARDED), "m") == {"total": 0, "clusters": []}


def test_the_names_of_streams_that_have_gone_are_forgotten(monkeypatch):
    monkeypatch.setattr(open_pairs, "_FEW_STREAMS", 10)
    pairs = filled([pair_record(SHARDED, PAIR)])
    for number in range(200):
        record = pair_record(SHARDED, replace(PAIR, b=f"pod{number}"))
        pairs.take([record, (*record[:2], None)])
        assert search(pairs, "", 0, 5)["pairs"] == [PAIR]
    assert len(pairs.streams.names) < 20


def test_what_no_verifier_wrote_is_passed_over():
    partition, key, value = pair_record(SHARDED, PAIR)
    wrong = {"ts": 2**63}, {"correlation": 7}, {"lag": 2**40}, {"version": 0}, {"correlation": None}
    strays = [(partition, key, encode(json.loads(value) | fields)) for fields in wrong]
    keys = None, b"\xff", b'["m","b","a"]', b'["m","a","a"]', b'["m", "a", "b"]', b'["a","b"]'
    strays += [(partition, other, each) for other in keys for each in (value, None)]
    strays += [(partition, key, b""), (1 - partition, key, None), (partition, b"theirs", b'{"version":2}')]
    pairs = filled([(partition, key, value), *strays])
    assert search(pairs, "", 0, 5)["pairs"] == [PAIR]
    assert pairs.strays == {partition: len(strays) - 1, 1 - partition: 1}


@pytest.mark.parametrize("value", [encode(replace(PAIR, version=2)), b'{"version":2,"ts":"noon"}'])
def test_a_pair_from_a_later_release_is_refused(value):
    with pytest.raises(InputError, match="upgrade"):
        filled([(*pair_record(SHARDED, PAIR)[:2], value)])
