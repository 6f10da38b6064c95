import time

import polars as pl
import pytest

from comove_services.admin.trim import trim
from comove_services.gateway.pairs import search
from comove_services.protocol import headers, messages
from comove_services.runners.kafka.open_pairs import read_open_pairs
from comove_services.runners.kafka.tick_topics import new_topic_starts
from comove_services.runners.kafka.topics import prepare
from tests.kafka.deployment import IMPATIENT, json_lines, wait_for
from tests.kafka.test_end_to_end import PLAIN
from tests.pipeline import scenario
from tests.pipeline.simulation import START, tick

pytestmark = pytest.mark.xdist_group("broker")

PAIRS = '[[correlation]]\nname = "pairs"\nwindow = 60\nthreshold = 0.9\ntransform = "returns"\nmethod = "exact"\n'
ENTROPY = '[[entropy]]\nname = "market"\nwindow = 60\nthreshold = 0.8\ntransform = "returns"\n'


def test_half_the_stocks_backfilled_and_half_streamed_with_a_monitor_added_on_the_way(data, deploy, tmp_path):
    stocks = pl.read_parquet(data / "us_stocks_daily/adj_close_top500_2000_2024.parquet")
    stocks = stocks.filter(pl.first().cast(pl.String).is_between(pl.lit("2018-06"), pl.lit("2020-10")))
    half = len(stocks) // 2
    parts = {"whole": stocks, "history": stocks[:half], "live": stocks[half:-50], "last": stocks[-50:]}
    for name, part in parts.items():
        part.write_parquet(tmp_path / f"{name}.parquet")
    first = deploy(PAIRS + ENTROPY, top='step = "1d"', client=IMPATIENT)
    first.command("replay", tmp_path / "live.parquet")
    first.command("backfill", tmp_path / "history.parquet")
    first.start_all()
    expected = json_lines(first.command("run", tmp_path / "whole.parquet").stdout)
    first.wait_until_finished(len(stocks) - 50)
    trim(first.cluster)
    assert (
        "must come before the first step closes"
        in first.command("backfill", tmp_path / "history.parquet", check=False).stderr
    )
    first.stop()

    added = PAIRS.replace('"pairs"', '"added"').replace("60", "55")
    added += '[[discord]]\nname = "added"\ntransform = "returns"\n'
    second = deploy(PAIRS + ENTROPY + added, top='step = "1d"', client=IMPATIENT, prefix=first.config.kafka.prefix)
    second.start_all()
    second.command("replay", tmp_path / "last.parquet")
    second.wait_until_finished(len(stocks))

    live_from = stocks[half:, 0].cast(pl.Date).dt.epoch("ms")[0]
    alerts = second.read()
    later = [alert for alert in expected if alert["ts"] >= live_from]
    assert {alert["type"] for alert in later} >= {"pair.formed", "pair.broken", "entropy.fall"}
    assert scenario.by_id([alert for alert in alerts if alert["monitor"] != "added"]) == scenario.by_id(later)
    discords = [alert["ts"] for alert in alerts if alert["type"] == "discord"]
    assert min(discords) >= stocks[-50:, 0].cast(pl.Date).dt.epoch("ms")[0], "March 2020 is stored, and is no news"
    assert any(alert["monitor"] == "added" and "a" in alert for alert in alerts), "50 new steps alone do not fill it"
    opened = set()
    for alert in expected:
        opened ^= {messages.encode(("pairs", alert["a"], alert["b"]))} if "a" in alert else set()
    found = search(read_open_pairs(second.cluster, [0, 1]), "pairs", 0, 10**6)["pairs"]
    stored = {messages.encode((pair.monitor, pair.a, pair.b)) for pair in found}
    assert stored == opened != set()
    assert sum(sum(digest["counts"].values()) for digest in second.read(messages.DIGEST)) == len(alerts)


def test_a_failed_backfill_stores_nothing(deploy, tmp_path):
    deployment = deploy(PLAIN)
    times = [START + second for second in range(300_000)] + [int(time.time() + 86_400) * 1000]
    pl.DataFrame({"ts": times}).with_columns(a=1.0).write_parquet(tmp_path / "history.parquet")
    assert "in the future" in deployment.command("backfill", tmp_path / "history.parquet", check=False).stderr
    assert not deployment.read(messages.BACKFILL)


@pytest.mark.parametrize(("start", "offset"), [('"earliest"', 0), ('"latest"', 10), ("2023-11-14T23:13:20Z", 6)])
def test_where_a_new_pipeline_starts(deploy, start, offset):
    deployment = deploy(PLAIN, top=f'step = "1s"\nstart = {start}')
    prepare(deployment.cluster)
    producer = deployment.cluster.producer()
    for second in range(0, 6000, 600):
        producer.produce(
            deployment.config.topic("ticks"), tick("a", second, 1), partition=0, timestamp=START + 1000 * second
        )
    producer.flush()
    cluster, progress = deployment.cluster, headers.Progress.of(headers.Checkpoint([], -1), deployment.config)
    assert list(new_topic_starts(cluster, cluster.tick_sources(), progress).values()) == [offset, 0]


def test_daily_bars_follow_the_grid_that_a_pipeline_started_with(deploy, tmp_path):
    def bars(*days):
        (path := tmp_path / "bars.csv").write_text("date,a,b\n" + "".join(f"2024-03-{day},{day},1\n" for day in days))
        return path

    first = deploy(PAIRS, top='step = "1d"\nzone = "America/New_York"', client=IMPATIENT)
    first.start("normalizer")
    first.command("replay", bars("08", "09", 10))
    wait_for(lambda: first.closed_steps() == 3, explain=first.explain)
    first.stop()
    # The clocks went forward on the 10th, so the next day starts 23 hours after it.
    moved = deploy(PAIRS, top='step = "1d"\nzone = "Asia/Tokyo"', prefix=first.config.kafka.prefix)
    assert "Stored 2 ticks, up to 2024-03-11 04:00" in moved.command("backfill", bars(10, 11)).stderr.replace("T", " ")
