"""The entry point, and the one place where errors become messages."""

import os
import sys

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
    *pipeline.COMMANDS,
):
    comove.add_command(command)


def main() -> None:
    # comove runs BLAS on its own threads, and starting BLAS's would only delay the first result.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        comove()
    except (ValueError, OSError, MemoryError) as error:
        from comove import InputError

        if isinstance(error, ValueError) and not isinstance(error, InputError):
            raise
        sys.exit(f"comove: {error or 'out of memory'}")
