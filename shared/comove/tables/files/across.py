"""A sheet with a series in each row."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from comove.base.arrays import Array, Floats
from comove.base.errors import InputError, require_choice
from comove.tables.files.columns import are_years, find_column, is_dated
from comove.tables.files.layout import Layout
from comove.tables.files.notes import listed, quoted
from comove.tables.files.numbers import DATE
from comove.tables.files.pieces import Piece, Pieces, tidied
from comove.tables.files.sheet import Sheet
from comove.tables.files.spill import side_by_side
from comove.tables.files.times import TimeParser


def steps_across(sheet: Sheet, layout: Layout) -> list[int] | None:
    """If each row is a series, the columns that are its steps."""
    require_choice("--series-in", layout.series_in or "columns", ("columns", "rows"))
    names = sheet.names
    if layout.series_in == "columns" or (layout.series_in is None and (layout.time or layout.value)):
        return None
    told = {find_column(sheet, name) for name in filter(None, (layout.stream, *layout.ignore))}
    free = [column for column in range(len(names)) if column not in told and column not in sheet.texts]
    headings = pl.Series([names[column] for column in free], dtype=pl.String)
    dated = [free[at] for at in headings.str.contains(rf"^({DATE})").arg_true()]
    years = [free[at] for at in headings.str.contains(r"^(18|19|20)\d\d$").arg_true()]
    steps = dated or (years if sheet.texts and are_years([names[column] for column in years]) else [])
    if layout.series_in == "rows":
        return steps or [column for column in free if names[column]]
    if len(steps) < max(3, len(free) / 2) or any(is_dated(sheet.sample(column)) for column in sheet.texts[:1]):
        return None
    return steps


class AcrossPieces(Pieces):
    def of_rows(self, sheet: Sheet, steps: list[int]) -> Iterator[Piece]:
        layout = self._layout
        ignored = {find_column(sheet, name) for name in layout.ignore}
        leading = sorted(set(range(len(sheet.names))) - set(steps) - ignored, key=lambda at: at not in sheet.texts)
        leading = [find_column(sheet, layout.stream)] if layout.stream else leading
        labels: list[list[pl.Series]] = []

        def tiles() -> Iterator[Floats]:
            for cells, values in sheet.pieces(leading, steps):
                labels.append(cells)
                yield values.T

        headings = pl.Series("the header", [sheet.names[column] for column in steps], pl.String)
        times: Array = np.arange(len(steps), dtype=np.float64)
        are_numbers = not headings.cast(pl.Float64, strict=False).null_count()
        if sheet.has_header and (layout.time_format or are_numbers or is_dated(headings)):
            self.clock = TimeParser(headings, layout, self._notes)
            self.clock.settle([headings])
            times = self.clock.read(headings)
        done = 0
        for values in side_by_side(tiles(), self._scratch):
            if not done:
                self._name_rows([pl.concat(parts) for parts in zip(*labels, strict=True)], values.shape[1])
            yield Piece(times[done : done + len(values)], values)
            done += len(values)

    def _name_rows(self, columns: list[pl.Series], rows: int) -> None:
        """By the first column that has a different name in each."""
        for cells in columns:
            names = [tidied(name) for name in cells.cast(pl.String).fill_null("")]
            if all(names) and len(set(names)) == rows:
                others = [other.name for other in columns if other is not cells and other.count()]
                self._notes.say(f"a series per row, named by {quoted(cells.name)}")
                if others:
                    self._notes.say(f"left out {listed(others)}")
                break
        else:
            if self._layout.stream:
                raise InputError(f"column {quoted(columns[0].name)} does not have a different name in each row")
            self._notes.say("a series per row, named by its number")
            names = list(map(str, range(rows)))
        self._numbers = {name: number for number, name in enumerate(names)}
