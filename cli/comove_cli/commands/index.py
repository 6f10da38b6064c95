"""`comove index`."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from comove.base.wording import counted
from comove.search.build import BuildSummary, build_index, extend_index
from comove.search.index import SearchIndex
from comove.tables.absence import examples
from comove.tables.files.batches import file_batches
from comove_cli.common import options
from comove_cli.common.progress import announce_compiling, note

# A larger file goes through the disk, which takes longer.
_LARGEST_READ_WHOLE = 1 << 26


@click.command()
@click.option("--output", "-o", metavar="INDEX", required=True, help="The index to write, such as stocks.index.")
@click.option("--extend", is_flag=True, help="Add to the index, at its steps and with its transform.")
@options.transform
@options.max_gap
@options.table_file
def index(source: options.Source, output: str, extend: bool, **settings: Any) -> None:
    """Save the series of FILE for fast searches. FILE may be larger than memory, and may be a .npy array."""
    announce_compiling()
    file = Path(source.path)
    small = file.is_file() and file.suffix.lower() != ".npy" and file.stat().st_size <= _LARGEST_READ_WHOLE
    batches = source.table() if small else file_batches(source.path, source.layout, scratch=Path(output).parent)
    if extend:
        SearchIndex(output).require_settings(**settings)
    summary = extend_index(batches, output) if extend else build_index(batches, output, **settings)
    note(*_describe(summary, output))


def _describe(summary: BuildSummary, path: str) -> list[str]:
    lines = [f"{path} holds {summary.series:,} series of {summary.steps:,} steps, {summary.added:,} of them new."]
    for reason, names in summary.left_out.items():
        lines.append(f"{len(names):,} left out {reason}: {examples(np.array(names), np.arange(len(names)))}.")
    if summary.carried or summary.unusable:
        lines.append(f"{counted(summary.carried, 'value')} carried forward; {summary.unusable:,} left as holes.")
    return lines
