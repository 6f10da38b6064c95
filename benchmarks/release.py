"""Timing the monitors of another installation of comove, whose Python `COMOVE_RELEASE` names. It runs this file."""

import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

import numpy as np

import comove

PYTHON = os.environ.get("COMOVE_RELEASE")


def environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def seconds_in_release(monitor: str, values: Any, threads: int, **options: Any) -> list[float]:
    """`seconds_of` in the release."""
    assert PYTHON
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := f"{folder}/values.npy", values)
        command = [PYTHON, "-P", __file__, path, json.dumps([monitor, threads, options])]
        return list(json.loads(subprocess.run(command, env=environment(), check=True, stdout=subprocess.PIPE).stdout))


def seconds_of(monitor: str, values: Any, threads: int, window: int, every: int, **options: Any) -> list[float]:
    """Of each evaluation after the first."""
    comove.set_threads(threads)
    running, seconds = getattr(comove, monitor)(values.shape[1], window, every, **options), []
    running.update(values[:window])
    for start in range(window, len(values) - every + 1, every):
        began = time.perf_counter()
        running.update(values[start : start + every])
        seconds.append(time.perf_counter() - began)
    return seconds


if __name__ == "__main__":
    name, count, settings = json.loads(sys.argv[2])
    # So that no timing includes reading a kernel from the cache.
    walks = np.random.default_rng(0).standard_normal((44, 400)).cumsum(axis=0)
    for method in ("exact", "dense", "dft", "sketch") if name == "PairMonitor" else ():
        seconds_of(name, walks, count, 40, 2, threshold=0.95, method=method)
    print(json.dumps(seconds_of(name, np.load(sys.argv[1]), count, **settings)))
