"""The two inputs of `comove search` and `comove pursuit`: many series, and one in a file of its own."""

import re
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import click
import numpy as np

from comove.base.errors import InputError
from comove.search.index import SearchIndex
from comove.search.index_file import is_index
from comove.tables.absence import examples
from comove.tables.files.read import read_table
from comove.tables.sheets.layout import Layout
from comove.tables.table import Table
from comove_cli.common.options import Source
from comove_cli.common.progress import announce_compiling, note

# The options that reach the second file too. Those of spelling do so only if it cannot be read without them.
_STEPS = ("step", "aggregate", "hours", "days", "zone", "time_unit", "missing", "start", "end")
_SPELLING = ("time_format", "separator", "decimal_comma", "encoding")
_APPLYING = {"--column", *(f"--{name.replace('_', '-')}" for name in _STEPS)}

parts = click.option("--part", "parts", metavar="INDEX", multiple=True, help="Another index to include. Repeatable.")
column = click.option("--column", metavar="COLUMN", help="The series to take, if your own file has several.")


def open_series(source: Source, parts: tuple[str, ...]) -> SearchIndex | Table:
    if source.is_pipeline:
        if parts:
            raise InputError("--part is for an index, not for a pipeline")
        return source.stored()
    if parts or Path(source.path).suffix == ".index" or is_index(source.path):
        if any(source.options[name] for name in ("select", "start", "end")):
            raise InputError("an index is searched whole; pass --select, --from and --to when you build it")
        announce_compiling()
        return SearchIndex(source.path, *parts)
    return source.table()


def one_series(source: Source, path: str, column: str | None) -> Table:
    try:
        table = _read(source, path, column, _STEPS)
    except InputError as error:
        try:
            table = _read(source, path, column, _STEPS + _SPELLING)
        except InputError:
            raise InputError(f"in {path}: {_with_own_remedy(str(error))}") from error
    filled = np.asarray(~np.isnan(table.values).all(axis=0))
    if np.count_nonzero(filled) > 1:
        raise InputError(f"{path} has several series; name one with --column: {examples(table.names, filled)}")
    return replace(table, values=table.values[:, [filled.argmax()]], names=table.names[[filled.argmax()]])


def _read(source: Source, path: str, column: str | None, shared: tuple[str, ...]) -> Table:
    def report(line: str) -> None:
        note(re.sub(r" \([^()]*--[a-z][^()]*\)", "", line))

    return read_table(path, Layout(**{name: source.options[name] for name in shared}, value=column, report=report))


def _with_own_remedy(message: str) -> str:
    """The reader suggests options, most of which would change how the first file is read."""
    clauses = message.replace("--value", "--column").split("; ")
    kept = list(takewhile(lambda clause: set(re.findall(r"--[a-z-]+", clause)) <= _APPLYING, clauses))
    if kept != clauses:
        kept.append("name the series with --column, or save it alone as a plain CSV file with dates like 2024-01-31")
    return "; ".join(kept)
