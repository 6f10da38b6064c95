import io
import json
import re
import subprocess

import numpy as np
import polars as pl
import pytest

from comove import InputError
from comove_cli.common.sentences import in_words
from comove_services.config.pipeline import parse_config
from tests.kafka.deployment import COMOVE, comove

TABLE = "time,=x,y,flat\n" + "".join(f"2024-01-01T00:00:0{n}Z,{n},{-n * n},0.3\n" for n in range(6))
MONITOR = '[[correlation]]\nname = "m"\nwindow = 5\nthreshold = 0.9\ntransform = "none"\n'


def test_pairs_writes_csv_and_a_summary():
    done = comove("pairs", "-", "--window", 5, "--threshold", 0.9, input=TABLE)
    rows = pl.read_csv(io.StringIO(done.stdout)).rows()
    assert [row[:3] for row in rows] == [(f"2024-01-01T00:00:0{n}+00:00", "'=x", "y") for n in (4, 5)]
    assert rows[0][3] == pytest.approx(np.corrcoef(range(5), [-n * n for n in range(5)])[0, 1])
    assert "1 series sat out as constant (1 of them in every window): flat." in done.stderr


def test_without_pairs_the_strongest_is_given():
    done = comove("pairs", "-", "--threshold", 0.99, input=TABLE)
    assert done.stdout == "time,a,b,correlation,overlap\n"
    assert "The strongest r seen was -0.9599, between '=x' and 'y'" in done.stderr


def test_an_output_file_appears_whole_or_not_at_all(tmp_path):
    comove("pairs", "-", "--threshold", 0.9, "--output", tmp_path / "out.parquet", input=TABLE)
    failed = comove("pairs", "-", "--threshold", 9, "--output", tmp_path / "out.parquet", input=TABLE, check=False)
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["out.parquet"]
    assert pl.read_parquet(tmp_path / "out.parquet")["a"].to_list() == ["=x"]


def test_a_closed_pipe_leaves_no_traceback(tmp_path):
    np.savetxt(tmp_path / "wide.txt", np.random.default_rng(0).standard_normal((20, 500)))
    command = [*COMOVE, "pairs", tmp_path / "wide.txt", "--window", "3", "--threshold", "0.5"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"time,a,b,correlation\n"
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()


def test_run_prints_alerts_as_json_lines(tmp_path):
    (tmp_path / "config.toml").write_text('step = "1s"\n' + MONITOR)
    [line] = comove("run", "-", "--config", tmp_path / "config.toml", input=TABLE).stdout.splitlines()
    alert = json.loads(line)
    assert [alert[key] for key in ("type", "ts", "a", "b", "initial")] == [
        "pair.formed",
        1704067204000,
        "=x",
        "y",
        True,
    ]


def test_sentences_are_on_the_clock_of_the_configs_zone():
    alert = b'{"type": "discord", "monitor": "m", "stream": "s", "ts": 1704047400000}'
    assert in_words(alert, "Asia/Kolkata").startswith("2024-01-01 00:00:00 IST  discord")


def test_the_demo_finds_what_was_planted_and_nothing_else():
    story, alerts, _ = comove("demo").stdout.split("\n\n")
    assert "Planted" in story
    events = re.findall(r"^\S+ \S+  (\S+) +(?:\w+: ([a-z]+\.\w+) )?", alerts, re.MULTILINE)
    pairs = [(kind, f"stock.{name}") for kind in ("pair.formed", "pair.broken") for name in ("007", "042", "100")]
    assert events[:2] == [("incident.opened", ""), ("incident.resolved", "")]
    assert sorted(events[2:], key=str) == sorted([*pairs, ("discord", "volume.B"), ("entropy.fall", "")], key=str)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MONITOR, "`step`"),
        ('step = "1s"', "no monitor"),
        ('step = "soon"\n' + MONITOR, "duration such as"),
        ('step = "1s"\n' + MONITOR * 2, "named 'm'"),
        ('step = "1s"\n' + MONITOR + "treshold = 1", "unknown field `treshold`"),
        ('step = "1s"\n' + MONITOR + "release = 0.95", "release must be"),
        ('step = "1s"\n' + MONITOR.replace('transform = "none"', ""), "correlate by chance"),
    ],
)
def test_a_bad_config_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        parse_config(text)
