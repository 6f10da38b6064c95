"""The entry point, and the one place where errors become messages."""

import os
import signal
import sys
import threading

try:
    import click

    from comove_cli import (
        clusters,
        cointegration,
        discords,
        entropy,
        outliers,
        pairs,
        pipeline,
        pursuit,
        report,
        search,
        tune,
    )
except KeyboardInterrupt:
    sys.exit(128 + signal.SIGINT)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="comove")
def comove() -> None:
    """Find time series that start or stop moving together, in a file or on Kafka."""


for command in (
    pairs.pairs,
    discords.discords,
    entropy.entropy,
    clusters.clusters,
    cointegration.cointegration,
    outliers.outliers,
    search.search,
    search.index,
    pursuit.pursuit,
    tune.tune,
    report.report,
):
    comove.add_command(command)
# The others use Kafka, and take their own leave of it.
_ON_FILES = {*comove.commands, "run"}
for command in pipeline.COMMANDS:
    comove.add_command(command)


def _stop_at_once_when_asked() -> None:
    """Python would not act on Ctrl-C until a kernel returned, and would show a traceback from within an import.

    So every thread ignores these signals but one, which does nothing else.
    """
    signals = {
        stop for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(stop) != signal.SIG_IGN
    }

    def wait() -> None:
        received = signal.sigwait(signals)
        if abandon := getattr(sys.modules.get("comove.atomic"), "abandon", None):
            abandon()
        os._exit(128 + received)

    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    threading.Thread(target=wait, daemon=True).start()


def main() -> None:
    # comove runs BLAS on its own threads, and starting BLAS's would only delay the first result.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        if _ON_FILES.intersection(sys.argv[1:2]) and hasattr(signal, "sigwait"):
            _stop_at_once_when_asked()
        comove()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except (ValueError, OSError, MemoryError) as error:
        from comove import InputError

        if isinstance(error, ValueError) and not isinstance(error, InputError):
            raise
        sys.exit(f"comove: {error or 'out of memory'}")
