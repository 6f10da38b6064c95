"""From `init` to `delete`, on a real broker."""

import tomllib

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from comove import InputError
from comove_cli.main import comove
from comove_services.protocol.messages import STATE
from comove_services.runners.kafka.topics import prepare
from tests.kafka.in_process import create, running, topic_names
from tests.kafka.test_end_to_end import PLAIN
from tests.pipeline.test_init import servers, telegraf_lines

pytestmark = pytest.mark.xdist_group("broker")

TELEGRAF = 'stream = "{name}.{tags.*}.{$field}"\ntime = "timestamp"\ntime_unit = "s"\nvalue = "fields.*"\n'


def invoke(deployment, *arguments, **options):
    command = [*map(str, arguments), "--config", str(deployment.path)]
    return CliRunner().invoke(comove, command, catch_exceptions=False, **options)


def test_a_pipelines_life(broker, deploy, tmp_path):
    prefix = deploy(PLAIN).config.kafka.prefix
    topic, neighbour = f"{prefix}.metrics", deploy(PLAIN, prefix=f"{prefix}.eu")

    def configured(monitors, top=""):
        ticks = f'[ticks]\ntopic = "{topic}"\n{TELEGRAF}'
        return deploy(monitors + ticks, top=f'step = "10s"\n{top}', prefix=prefix)

    pipeline = configured(PLAIN)
    create(pipeline, topic, 2)
    before, said = topic_names(pipeline), invoke(pipeline, "check").stdout
    assert f"Would create --topic {prefix}.steps --partitions 3 --config cleanup.policy=delete" in said
    assert topic_names(pipeline) == before

    (file := tmp_path / "sample.jsonl").write_text("\n".join(telegraf_lines()))
    assert "Sent 450 messages" in invoke(pipeline, "replay", file).stderr
    init = ["init", "--topic", topic, "--bootstrap", broker.bootstrap, "--output", "-"]
    written = tomllib.loads(CliRunner().invoke(comove, init, catch_exceptions=False).stdout)
    assert (written["step"], written["ticks"]) == ("10s", {"topic": topic, **tomllib.loads(TELEGRAF)})

    with running(pipeline) as normalizer:
        normalizer.wait_for(lambda: normalizer.metric("step") == 149)
        with pytest.raises(InputError, match="Still running: normalizer"):
            invoke(pipeline, "delete", "--yes")
    invoke(pipeline, "export", "--output", exported := tmp_path / "steps.parquet", "--select", "*.cpu")
    table = pl.read_parquet(exported).pivot("stream", index="time", sort_columns=True)
    assert np.array_equal(table.drop("time").to_numpy(), [[cpu for _, cpu, _ in hosts] for hosts in servers()])
    assert str(table["time"][1]) == "2023-11-14 22:13:30+00:00"

    stored = pipeline.cluster.ends(pipeline.cluster.sources(STATE))
    said = invoke(configured(PLAIN.replace('"m"', '"n"'), 'retired = ["m"]'), "check").stdout.splitlines()
    assert said[:2] == ["Would add correlation 'n'.", "Would retire correlation 'm'."]
    with pytest.raises(InputError, match="transform of correlation 'm' is"):
        invoke(configured(PLAIN.replace("transform = ", "transform = 'rate' #")), "check")
    assert pipeline.cluster.ends(stored) == stored

    prepare(neighbour.cluster)
    before = topic_names(pipeline)
    assert invoke(pipeline, "delete", input="n\n").exit_code == 1
    assert topic_names(pipeline) == before
    assert f"group {prefix}.decoder" in invoke(pipeline, "delete", input="y\n").stdout
    kept = {name for name in before if name == topic or name.startswith(f"{prefix}.eu.")}
    assert {name for name in topic_names(pipeline) if name.startswith(prefix)} == kept
    assert "Nothing has the prefix" in invoke(pipeline, "delete").stdout
