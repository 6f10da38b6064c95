import re
import shutil
from contextlib import closing

import click
import polars as pl
import pytest

import comove
from comove_cli import main
from tests.broker import free_port
from tests.deploy.programs import ROOT
from tests.manual.reader import InProcessReader, Reader, blocks_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The first two have tests of their own, and the last is about the code.
JOB_PAGES = [
    page
    for page in PAGES
    if page.stem not in ("README", "tutorial", "architecture")
    and any(language != "console" for _, language, _ in blocks_of(page))
]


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


def test_the_readme_and_the_tutorial_on_kafka(tmp_path, lacking):
    if not (shutil.which("docker") or (shutil.which("java") and shutil.which("mvn"))):
        lacking("a broker needs Docker, or Java and Maven")
    port = str(free_port())
    with closing(Reader(tmp_path, KAFKA_PORT=port, COMOVE_KAFKA_BOOTSTRAP_SERVERS=f"127.0.0.1:{port}")) as reader:
        reader.follow(split("README.md")[1])
        reader.type(".venv/bin/python examples/consumer.py  # keeps running")
        reader.expect("pair.formed pump.east ~ pump.west", "pair.broken pump.east ~ pump.west")
        reader.close(keep=1)
        reader.follow([*tutorial_files(), *split("docs/tutorial.md")[1]])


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
