import io
import os
import signal
import subprocess
import time

import numpy as np
import polars as pl
import pytest

from comove_cli.common.output import Output
from tests.kafka.deployment import COMOVE, comove

ENDLESS = "pairs --window 5 --threshold 0.1"


@pytest.fixture
def start(tmp_path):
    """Starts a command on a file of noise. Its output and its temporary files go to `start.folder`."""
    np.savetxt(tmp_path / "noise.txt", np.random.default_rng(0).standard_normal((1000, 400)), "%.3f")
    (folder := tmp_path / "folder").mkdir()
    started = []

    def start(command, file="../noise.txt", **environment):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = os.environ | {"TMPDIR": str(folder)} | environment
        started.append(subprocess.Popen([*COMOVE, *command.split(), file], cwd=folder, env=environment, **pipes))
        return started[-1]

    start.folder = folder
    # A test run in the background would hand on its deafness to Ctrl-C.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield start
    signal.signal(signal.SIGINT, before)
    for process in started:
        with process:
            process.kill()


def assert_stops_cleanly(process, stop, folder):
    process.send_signal(stop)
    assert process.wait(20) in (128 + stop, -stop)
    assert b"Traceback" not in process.stderr.read()
    assert not list(folder.iterdir())


def wait_for(process, words):
    assert any(words in line for line in process.stderr)


@pytest.mark.parametrize("module", [b" click.", b" numpy.", b" polars.", b" numba."])
def test_ctrl_c_during_imports(start, module):
    process = start(f"{ENDLESS} -o out.csv", PYTHONPROFILEIMPORTTIME="1")
    wait_for(process, module)
    assert_stops_cleanly(process, signal.SIGINT, start.folder)


def test_ctrl_c_while_reading(start):
    process = start(f"{ENDLESS} -o out.csv", "-")
    process.stdin.write(b"1.5,2.5\n" * 100_000)  # More than a pipe holds, so it returns once reading has begun.
    assert_stops_cleanly(process, signal.SIGINT, start.folder)


def test_ctrl_c_while_compiling(start, tmp_path):
    process = start(f"{ENDLESS} -o out.csv", NUMBA_CACHE_DIR=str(tmp_path / "no kernels"))
    wait_for(process, b"Compiling")
    assert_stops_cleanly(process, signal.SIGINT, start.folder)


def test_ctrl_c_in_a_long_kernel(start, tmp_path):
    np.savetxt(tmp_path / "long.txt", np.random.default_rng(0).standard_normal(400_000), "%.3f")
    process = start("discords --length 2000 -o out.csv", "../long.txt")
    wait_for(process, b"Read ")
    time.sleep(1)
    assert_stops_cleanly(process, signal.SIGINT, start.folder)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_while_writing(start, stop):
    process = start(f"{ENDLESS} -o out.csv")
    while not any(file.stat().st_size for file in start.folder.glob("*.partial")):
        assert process.poll() is None
        time.sleep(0.02)
    assert_stops_cleanly(process, stop, start.folder)


def test_a_closed_pipe(start):
    process = start(ENDLESS)
    assert process.stdout.readline() == b"time,a,b,correlation\n"
    process.stdout.close()
    assert [line for line in process.stderr if not line.startswith((b"Read ", b"Compiling"))] == []


def test_a_late_bad_cell_leaves_the_old_output(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    rows = "a,b\n" + "1.5,2.5\n2.5,4.5\n" * 300_000 + "1.5,oops\n1,2\n"
    failed = comove(*ENDLESS.split(), "-", "-o", tmp_path / "out.csv", input=rows, check=False)
    assert "'oops' in data row 600001" in failed.stderr
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"out.csv": "old"}


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers():
    output = Output(sink := io.BytesIO(), "csv")
    output.write({"=name": ["=1+1", " @x", "-2+3", "-5", "a=b"], "r": np.full(5, -0.5)})
    output.close()
    written = pl.read_csv(sink.getvalue()).to_dict(as_series=False)
    assert written == {"'=name": ["'=1+1", "' @x", "'-2+3", "-5", "a=b"], "r": [-0.5] * 5}
