"""How long each command takes on a small file: `python -m benchmarks.startup [cached | first | first:RACE]`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.command_files import input_file
from benchmarks.commands import RACES, run_comove, run_python
from benchmarks.harness import heading, row, run_parts

_COMMANDS = {name: race.arguments for name, race in RACES.items()} | {"report": "report"}
_RUNS = 3


def cached() -> None:
    heading("Command", "Seconds")
    with TemporaryDirectory() as folder:
        asked = ["-m", "comove_cli", "--help"]
        row("--help", f"{min(run_python(asked, Path(folder) / 'help')[0] for _ in range(_RUNS)):.2f}")
        for name, arguments in _COMMANDS.items():
            runs = [run_comove(arguments, input_file("small"), Path(folder) / f"{name}.html") for _ in range(_RUNS)]
            row(name, f"{min(runs)[0]:.2f}")


def first(only: str | None = None) -> None:
    """Each command starts with an empty cache of its own."""
    heading("Command", "First run, s", "Says it compiles", "Second run, s", "Compiles again")
    for name in only.split(",") if only else _COMMANDS:
        with TemporaryDirectory() as folder:
            run = _COMMANDS[name], input_file("small"), Path(folder) / "output.html"
            runs = [run_comove(*run, NUMBA_CACHE_DIR=folder) for _ in range(2)]
        row(name, *(cell for seconds, said in runs for cell in (f"{seconds:.1f}", "Compiling" in said)))


if __name__ == "__main__":
    run_parts(cached, first)
