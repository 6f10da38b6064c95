"""`python -m comove_cli.precompile FOLDER` compiles kernels for an image, which names that folder in `COMOVE_KERNELS`.

numba keys compiled code by the exact CPU, so a cache that was merely filled would serve only the build machine's kind.
Commands are run on made-up data to learn which kernels they call, and with what types. Those are then compiled for
every one of `targets`, which the build machine need not be able to run.
"""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, redirect_stderr, redirect_stdout
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from comove_cli.main import comove
from comove_cli.targets import select_target, targets

MONITORS = """step = "1s"
correlation = [
    {name = "auto", window = 256, threshold = 0.9, transform = "returns"},
    {name = "levels", window = 64, every = 8, threshold = 0.95, transform = "none"},
    {name = "sketch", window = 128, every = 8, threshold = 0.9, transform = "returns", method = "sketch"},
    {name = "lags", window = 64, every = 4, threshold = 0.9, transform = "returns", max_lag = 2, remove = "mean"},
    {name = "few", window = 60, threshold = 0.8, transform = "returns", streams = ["s1?"], spread = {}},
]
discord = [{name = "any", streams = ["s1?"]}, {name = "one", streams = ["s1?"], length = 20, window = 100}]
entropy = [
    {name = "all", window = 60, every = 5, threshold = 0.7, transform = "returns"},
    {name = "some", window = 60, threshold = 0.7, transform = "returns", streams = ["s1?"]},
]
"""
_ON_A_FILE = [
    "pairs --threshold 0.8 --transform returns",
    "pairs --threshold 0.8 --transform returns --window 60 --every 5",
    "entropy --threshold 0.8 --transform returns --window 60 --every 5",
    "clusters --threshold 0.8 --transform returns",
    "outliers --transform returns",
    "cointegration --threshold 0.8 --transform returns",
    "discords --select s1",
    "discords --select s1 --length 20 --window 100",
    "changes --from 2024-01-01T00:06",
    "search --like s1",
    "pursuit --like s1",
    "index --output saved.index",
]
COMMANDS = ["demo", "run many.csv --config monitors.toml"]
COMMANDS += [f"{command} {file}" for command in _ON_A_FILE for file in ("many.csv", "few.csv")]

Call = tuple[str, str, Any]
"""A kernel's module and name, and the types of its arguments."""


def _calls_of(commands: Sequence[str]) -> list[Call]:
    random, times = np.random.default_rng(0), np.datetime64("2024-01-01T00:00:00") + np.arange(400)
    returns = random.standard_normal((400, 1500))
    returns[:, 10:20] += 4 * returns[:, :1]
    prices = np.exp(0.01 * returns.cumsum(axis=0))
    prices[:100, 99], prices[200, 99], prices[350, 12] = np.nan, np.nan, 9  # A late start, a gap and a spike.
    for name, series in (("many.csv", 1500), ("few.csv", 20)):
        header = ",".join(["time", *(f"s{number}" for number in range(series))])
        cells = np.column_stack([times.astype(str), prices[:, :series].round(5).astype(str)])
        np.savetxt(name, cells, "%s", ",", header=header, comments="")
    Path("monitors.toml").write_text(MONITORS)
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        for command in commands:
            comove.main(command.split(), standalone_mode=False)
    modules = {name: vars(module) for name, module in sys.modules.items() if name.startswith("comove.kernels.")}
    return [
        (module, name, types)
        for module, members in modules.items()
        for name, member in members.items()
        if hasattr(member, "py_func") and member.__module__ == module
        for types in member.signatures
    ]


def _compile(calls: Sequence[Call]) -> None:
    for module, name, types in calls:
        getattr(import_module(module), name).compile(types)


def _in_new_process(function: Callable[[Any], Any], argument: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, argument).result()


def precompile(folder: Path, commands: Sequence[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        os.environ["NUMBA_CACHE_DIR"] = scratch
        os.environ.pop("COMOVE_KERNELS", None)
        select_target()  # So that what the commands compile is not wasted.
        with chdir(scratch):
            calls = _in_new_process(_calls_of, commands)
        for target in targets():
            os.environ.update(target)
            _in_new_process(_compile, calls)
        for compiled in Path(scratch).rglob("*.entry.*.nbc"):
            shutil.copy(compiled, folder)


if __name__ == "__main__":
    precompile(Path(sys.argv[1]), sys.argv[2:] or COMMANDS)
