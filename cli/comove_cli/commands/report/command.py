"""`comove report`."""

from pathlib import Path
from typing import Any

import click

from comove.base.atomic import whole_file
from comove.report.overview import overview
from comove.tables.lengths import in_steps
from comove.windows.transforms import TRANSFORMS
from comove_cli.commands.report.data import page_data
from comove_cli.commands.report.page import page
from comove_cli.common import options
from comove_cli.common.progress import note


@click.command()
@click.option("--output", "-o", metavar="FILE", default="report.html", help="The page to write.")
@click.option("--transform", type=click.Choice(TRANSFORMS), help="[default: changes, if the levels wander]")
@click.option("--threshold", type=float, help="For clusters and entropy.  [default: from the data]")
@click.option("--window", type=options.length, help="Steps in an entropy window.  [default: from the data]")
@click.option("--length", type=options.length, help="Steps in a discord.  [default: from the data]")
@options.max_gap
@options.min_overlap
@options.table_file
def report(source: options.Source, output: str, **settings: Any) -> None:
    """Write one self-contained page about FILE."""
    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("must end in .html", param_hint="--output")
    with whole_file(output) as sink:
        table = source.table()
        found = overview(table, **in_steps(table, **settings))
        sink.write(page(page_data(Path(source.path).resolve().name, table, found)).encode())
    note(f"Wrote {output}.")
