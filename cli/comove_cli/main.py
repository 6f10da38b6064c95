"""The entry point, and the one place where errors become messages."""

import gc
import os
import signal
import sys
import threading
from importlib import import_module
from typing import NamedTuple

try:
    import click

    from comove.base import atomic
    from comove.base.errors import InputError
except KeyboardInterrupt:
    sys.exit(128 + signal.SIGINT)


class _Listed(NamedTuple):
    summary: str
    on_kafka: bool = False
    module: str | None = None


_COMMANDS = {
    "pairs": _Listed("List the correlated pairs in each window of a file."),
    "discords": _Listed("List the most unusual stretches of each series."),
    "entropy": _Listed("Follow structural entropy, which falls as series lock together."),
    "clusters": _Listed("Group series by single linkage."),
    "cointegration": _Listed("Test pairs for cointegration."),
    "matrix": _Listed("List every rolling correlation and beta of a small set."),
    "outliers": _Listed("List the series that are like no other."),
    "changes": _Listed("List the series that changed most in a period."),
    "search": _Listed("List the series that move most like a given one."),
    "index": _Listed("Save series for fast searches."),
    "pursuit": _Listed("Explain one series by a few others."),
    "tune": _Listed("Find a filter's cheapest parameters."),
    "report": _Listed("Write one self-contained page about a file.", module="report.command"),
    "init": _Listed("Write a config from a sample of a file or a topic."),
    "run": _Listed("Run the whole pipeline on a file, with no broker."),
    "demo": _Listed("Run the whole pipeline on a made-up market.", on_kafka=True),
    "preview": _Listed("Show how the tick topics' messages would be read.", on_kafka=True),
    "check": _Listed("Try a config against the stored state, changing nothing.", on_kafka=True),
    "backfill": _Listed("Fill a pipeline's windows from a file, without alerting.", on_kafka=True),
    "up": _Listed("Create the topics, and run every service.", on_kafka=True),
    "serve": _Listed("Run one replica of a service.", on_kafka=True),
    "replay": _Listed("Publish a file as ticks.", on_kafka=True),
    "tail": _Listed("Print committed alerts.", on_kafka=True),
    "status": _Listed("Say how far a pipeline has come, and why it may be silent.", on_kafka=True),
    "export": _Listed("Write a pipeline's stored steps to a file.", on_kafka=True),
    "delete": _Listed("Delete a stopped pipeline's topics and groups.", on_kafka=True),
}


class _LazyGroup(click.Group):
    """Imports a command only to run it, so that `--help` is quick and no command pays for another."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"comove_cli.commands.{_COMMANDS[cmd_name].module or cmd_name}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, listed.summary) for name, listed in _COMMANDS.items()])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="comove")
def comove() -> None:
    """Find time series that start or stop moving together, in a file or on Kafka."""
    if not gc.isenabled():  # As `launch` left it.
        gc.freeze()
        gc.enable()


def _stop_at_once_when_asked() -> None:
    """Python would not act on Ctrl-C until a kernel returned, and would show a traceback from within an import.

    So every thread ignores these signals but one, which does nothing else.
    """
    signals = {
        stop for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(stop) != signal.SIG_IGN
    }

    def wait() -> None:
        received = signal.sigwait(signals)
        atomic.abandon()
        os._exit(128 + received)

    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    threading.Thread(target=wait, daemon=True).start()


def main() -> None:
    # comove runs BLAS on its own threads, and starting BLAS's would only delay the first result.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    listed = _COMMANDS.get("".join(sys.argv[1:2]))
    try:
        # The others take their own leave of Kafka.
        if listed and not listed.on_kafka and hasattr(signal, "sigwait"):
            _stop_at_once_when_asked()
        comove()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except (InputError, OSError, MemoryError) as error:
        sys.exit(f"comove: {error or 'out of memory'}")
