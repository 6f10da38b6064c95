import json
from collections import Counter

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from comove_cli.common.sentences import in_words
from comove_services.protocol import messages
from tests.kafka.deployment import comove, json_lines
from tests.pipeline.simulation import Simulation, step_of
from tests.pipeline.test_warm_start import EVERYTHING, NAMES, VALUES, configured


def clusters_of(pairs):
    ends = np.array([[NAMES.index(name) for name in pair] for pair in pairs], int).reshape(-1, 2)
    labels = connected_components(coo_array((np.ones(len(ends)), ends.T), shape=(48, 48)), directed=False)[1]
    return [{name for name, its in zip(NAMES, labels, strict=True) if its == label} for label in set(labels)]


def divided(wholes, pieces):
    parts = (
        (whole, sorted((len(whole & piece) for piece in pieces if whole & piece), reverse=True)) for whole in wholes
    )
    found = [{"size": len(whole), "streams": sorted(whole)[:6], "parts": sizes[:6]} for whole, sizes in parts]
    return sorted((each for each in found if len(each["parts"]) > 1), key=lambda each: (-each["size"], each["streams"]))


def test_digests_are_what_a_reader_of_the_alerts_would_work_out():
    simulation = Simulation(configured(EVERYTHING))
    simulation.send_table(NAMES, VALUES)
    simulation.settle()
    alerts, digests = simulation.public(*messages.ALERTS), simulation.public(messages.DIGEST)
    fast, opened = [digest for digest in digests if digest["monitor"] == "fast"], {}
    assert list(map(step_of, fast)) == list(range(24, 420, 5))
    for digest in fast:
        own = [alert for alert in alerts if (alert["monitor"], alert["ts"]) == ("fast", digest["ts"])]
        before = clusters_of(opened)
        broken = sorted((opened.pop((a["a"], a["b"])), a["a"], a["b"]) for a in own if a["type"] == "pair.broken")
        opened |= {(alert["a"], alert["b"]): alert["ts"] for alert in own if alert["type"] == "pair.formed"}
        after = clusters_of(opened)
        merged, split = divided(after, before), divided(before, after)
        alone = sorted(name for name in NAMES if {name} in after and {name} not in before)
        assert {kind: n for kind, n in digest["counts"].items() if "pair" in kind} == Counter(a["type"] for a in own)
        assert (digest["open_pairs"], digest["clusters"]) == (len(opened), sum(len(each) > 1 for each in after))
        assert (digest["merges"], digest["merged"]) == (len(merged), merged[:5])
        assert (digest["splits"], digest["split"]) == (len(split), split[:5])
        assert [tuple(pair.values()) for pair in digest["longest_lived"]] == broken[:5]
        assert digest["alone"] == {"count": len(alone), "streams": alone[:6]}
    assert sum((Counter(digest["counts"]) for digest in digests), Counter()) == Counter(a["type"] for a in alerts)


def test_discords_that_overlap_come_together_even_with_no_correlation_monitor():
    random = np.random.default_rng(0)
    values = np.sin(np.arange(700)[:, None] * np.pi / 10 + np.arange(5)) + 0.02 * random.standard_normal((700, 5))
    for column, start in enumerate([400, 403, 406, 600]):
        values[start : start + 6, column] += 2
    simulation = Simulation(configured('[[discord]]\nname = "d"\nlength = 20\nwindow = 200'))
    simulation.send_table("abcde", values)
    simulation.struggle(100)
    simulation.settle()
    digests = simulation.public(messages.DIGEST)
    assert sum(digest["counts"]["discord"] for digest in digests) == len(simulation.public(*messages.ALERTS)) == 4
    assert [digest["discords"] for digest in digests[-2:]] == [[{"count": 3, "streams": ["a", "b", "c"]}], []]


def test_the_crash_of_march_2020_fits_on_one_screen(data, tmp_path):
    stocks = pl.read_parquet(data / "us_stocks_daily/adj_close_top500_2000_2024.parquet")
    day = pl.first().cast(pl.String)
    stocks.filter(day.is_between(pl.lit("2019-06"), pl.lit("2020-03-17"))).write_parquet(tmp_path / "stocks.parquet")
    (tmp_path / "c.toml").write_text(
        'step = "1d"\n[[correlation]]\nname = "m"\nwindow = 60\nthreshold = 0.9\ntransform = "returns"'
    )
    topics = "--topic", "digest", "--topic", "alerts.correlation"
    found = json_lines(comove("run", tmp_path / "stocks.parquet", "--config", tmp_path / "c.toml", *topics).stdout)
    *alerts, digest = [message for message in found if message["ts"] == 1584316800000]
    assert len(alerts) > 2000
    assert digest["counts"] == Counter(alert["type"] for alert in alerts)
    lines = in_words(json.dumps(digest).encode()).splitlines()
    assert 4 < len(lines) <= 24
    assert max(map(len, lines)) <= 120
    assert len(json.dumps(digest)) < 80 * 24
