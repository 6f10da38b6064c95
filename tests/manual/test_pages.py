import json
import re
import shutil
from contextlib import closing
from itertools import islice

import click
import polars as pl
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

import comove
from comove_cli import main
from tests.broker import free_port
from tests.deploy.programs import ROOT
from tests.kafka.deployment import wait_for
from tests.manual.reader import InProcessReader, Reader, blocks_of, console_commands
from tests.pipeline.test_init import otlp_lines

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The first two have tests of their own, and the last is about the code.
JOB_PAGES = [
    page
    for page in PAGES
    if page.stem not in ("README", "tutorial", "architecture")
    and any(language != "console" for _, language, _ in blocks_of(page))
]
CONSOLE = [(page, line) for page in PAGES for line in console_commands(page)]


def split(page):
    """The blocks that need no broker, and those that do."""
    blocks = list(blocks_of(page))
    return [[block for block in blocks if (block[0] == "On Kafka") == wanted] for wanted in (False, True)]


def tutorial_files():
    """The blocks that write the prices and the config, which other pages use too."""
    blocks = split("docs/tutorial.md")[0]
    return [blocks[0], *(block for block in blocks if block[1] == "toml")]


@pytest.mark.parametrize("page", JOB_PAGES, ids=lambda page: page.stem)
def test_a_page_prints_what_it_shows(tmp_path, page):
    InProcessReader(tmp_path).follow([*tutorial_files(), *blocks_of(page)])


def test_the_tutorial_and_the_readme_on_files(tmp_path):
    reader = Reader(tmp_path)
    reader.follow(split("docs/tutorial.md")[0])
    prices = pl.read_csv(tmp_path / "closes.csv").with_columns(date=pl.from_epoch(60 * pl.int_range(pl.len())))
    prices.unpivot(index="date", variable_name="symbol", value_name="price").write_parquet(tmp_path / "ticks.parquet")
    # This test is part of `make test`, so it can only ask what that would run.
    reader.follow((*block[:2], block[2].replace("make test", "make -n test")) for block in split("README.md")[0])


def test_the_readme_and_the_tutorial_on_kafka(tmp_path, lacking, monkeypatch):
    if not (shutil.which("docker") or (shutil.which("java") and shutil.which("mvn"))):
        lacking("a broker needs Docker, or Java and Maven")
    port = str(free_port())
    with closing(Reader(tmp_path, KAFKA_PORT=port, COMOVE_KAFKA_BOOTSTRAP_SERVERS=f"127.0.0.1:{port}")) as reader:
        reader.follow(split("README.md")[1])
        reader.type(".venv/bin/python examples/consumer.py  # keeps running")
        reader.expect("pair.formed pump.east ~ pump.west", "pair.broken pump.east ~ pump.west")
        reader.close(keep=1)
        reader.follow([*tutorial_files(), *split("docs/tutorial.md")[1]])
        monkeypatch.setenv("COMOVE_KAFKA_BOOTSTRAP_SERVERS", f"127.0.0.1:{port}")
        on_servers = server_metrics(tmp_path / "servers", f"127.0.0.1:{port}")
        for page, line in CONSOLE:
            if line.startswith(("comove demo --web", "comove serve")):
                reader.screen = []
                reader.type(f"{line} --listen 0  # keeps running")
                reader.expect("dashboard is")
            elif line.startswith("comove") and not line.startswith("comove up"):
                (on_servers if page.stem == "metrics" else InProcessReader(tmp_path)).type(line)
        assert "Stored 2 ticks" in "".join(on_servers.screen)


def server_metrics(folder, bootstrap):
    """A reader with what the collector and the query of Prometheus would have left."""
    folder.mkdir()
    (admin := AdminClient({"bootstrap.servers": bootstrap})).create_topics([NewTopic("otlp_metrics", 1)])
    wait_for(lambda: "otlp_metrics" in admin.list_topics(timeout=10).topics)
    with Producer({"bootstrap.servers": bootstrap}) as producer:
        for line in islice(otlp_lines(), 30):
            producer.produce("otlp_metrics", line)
    result = {"metric": {"__name__": "cpu"}, "values": [[1_600_000_005, "1"], [1_600_000_020, "2"]]}
    (folder / "history.json").write_text(json.dumps({"data": {"result": [result]}}))
    return InProcessReader(folder)


def test_only_other_programs_commands_go_unrun():
    """tests/deploy checks the files that they are given, and benchmarks.pipeline.collector runs a collector."""
    programs = {re.sub(r"^\w+=\S+ ", "", line).split()[0] for _, line in CONSOLE}
    assert programs <= {"comove", "curl", "docker", "kind", "kubectl", "otelcol-contrib"}


def test_every_link_leads_to_a_page_and_a_heading():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else []
            anchors = {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
            assert not anchor or anchor in anchors, f"{page.name} links to {target}#{anchor}"


def test_the_reference_has_every_command_and_public_name():
    text = (ROOT / "docs/reference.md").read_text()
    commands = main.comove.list_commands(click.Context(main.comove))
    assert [name for name in commands if f"`comove {name}" not in text] == []
    assert [name for name in comove.__all__ if f"`{name}" not in text] == []
