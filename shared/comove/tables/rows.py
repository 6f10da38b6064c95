"""The rows of a file or a frame, read once to the end, and then given in time order: as ticks, or as steps."""

import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any, cast

import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove.base.errors import InputError
from comove.base.units import DAY, NANOSECONDS
from comove.tables.clock_changes import ClockChanges
from comove.tables.hours import CLOSED, Hours, hours_for, opening, require_zone
from comove.tables.periods import between
from comove.tables.pieces import Piece, Pieces
from comove.tables.sheets.external_sort import ExternalSort
from comove.tables.sheets.layout import listed, quoted
from comove.tables.sheets.spill import SpillFile, piece_height, require_room
from comove.tables.sheets.times import as_nanoseconds
from comove.tables.steps import (
    Grid,
    Ticks,
    condensed,
    empty_steps,
    on_grid,
    on_the_clock,
    start_of_days,
)

_LARGEST_SPARSE_GRID = 1 << 27


class Rows:
    """With a `zone`, times are in UTC. Under a step of whole days they are those of the local clock."""

    def __init__(self, source: Pieces, pieces: Iterable[Piece]) -> None:
        layout = self.layout = source.layout
        self._source, self.notes, self._scratch = source, source.notes, source.scratch
        self._step = source.step
        if layout.days and not layout.hours:
            raise InputError("--days needs --hours; for whole days, pass --hours 00:00-24:00")
        require_zone(layout.zone or "UTC")
        self._zones, self._kinds, self._hours = set[str](), dict[str, str](), cast(Hours | None, None)
        self._runs, self._changes = ExternalSort(self._scratch), ClockChanges(layout.zone)
        self.has_values = False
        with np.errstate(over="ignore", invalid="ignore"):  # Guessing roles and codes subtracts numbers of any size.
            for piece in pieces:
                self.has_values = self.has_values or not np.isnan(piece.values).all()
                self._add(self._placed(piece))
        for piece in self._changes.repeated():
            self._add(piece)
        if layout.select and not source.names:
            raise InputError(f"no series matches --select {listed(layout.select)}")
        if self.has_values and not len(self._runs):
            raise InputError("no row lies within the times asked for; check --from, --to, --hours, --days and --zone")
        self._is_long, self.is_timed = len(self._runs.spills) > 2, source.clock is not None
        self.zone = (layout.zone or (min(self._zones) if len(self._zones) == 1 else "UTC")) if self._zones else None
        self.names = np.array(list(source.names), object)
        self._places = np.arange(len(self.names), dtype=np.int32)
        if self._is_long:
            self._note_lookalikes()
            self.names, self._places = np.sort(self.names), np.argsort(np.argsort(self.names)).astype(np.int32)

    def _note_lookalikes(self) -> None:
        plain: dict[str, str] = {}
        for name in self._source.names:
            if (other := plain.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)) != name:
                return self.notes.say(f"{listed([other, name])} as different series")

    def _add(self, piece: Piece) -> None:
        self._runs.add([column for column in piece if column is not None], self._changes.is_only_repeated)

    def _placed(self, piece: Piece) -> Piece:
        """Without empty steps or the rows that were not asked for, and in UTC if the zone is known."""
        layout, clock = self.layout, self._source.clock
        if piece.streams is None and len(empty := empty_steps(piece.values)):
            piece = piece.select(np.delete(np.arange(len(piece.times)), empty))
        has_clock = piece.times.dtype == np.dtype("M8[ns]")
        is_absolute = bool(has_clock and clock and clock.is_absolute)
        zone = layout.zone or (clock.zone if clock and has_clock else None)
        if len(piece.times):
            self._require_one_kind(piece.times, is_absolute)
        if layout.start or layout.end:
            piece = piece.select(between(piece.times, layout.start, layout.end, zone, is_absolute))
        if layout.hours:
            if not (clock and has_clock):
                raise InputError("--hours needs a time column with times of day; for numbers, give --time-unit")
            self._hours = self._hours or hours_for(layout.hours, layout.zone, layout.days, is_absolute, clock.zone)
            self._hours.require_step(self._step or 0)
            inside = self._hours.sessions(piece.times.view(np.int64), local=not is_absolute) != CLOSED
            self.notes.count("left out {count} row{s} outside the hours", len(inside) - inside.sum())
            piece = piece.select(inside)
        if (grid := self._source.grid) and piece.times.dtype == "M8[D]":
            return piece._replace(times=start_of_days(self.nanoseconds(piece.times), grid.zone).view("M8[ns]"))
        if self._step and clock:
            piece = piece._replace(times=self.nanoseconds(piece.times).view("M8[ns]"))
            if self._step % DAY == 0:
                return piece._replace(times=_shown(piece.times, zone if is_absolute else None))
        if has_clock and zone:
            self._zones.add(zone)
        return self._changes.placed(piece) if has_clock and not is_absolute else piece

    def _require_one_kind(self, times: Array, is_absolute: bool) -> None:
        kind = "times in UTC" if is_absolute and not self.layout.zone else "times of day"
        kind = {"f": "no dates"}.get(times.dtype.kind, "dates" if times.dtype == np.dtype("M8[D]") else kind)
        self._kinds.setdefault(kind if self._source.clock else "no times", self._source.source)
        kinds = set(self._kinds) - (
            {"dates"} if (self._step or self._source.grid) and "no dates" not in self._kinds else set()
        )
        if len(kinds) > 1:
            advice = "to match them by row pass --time 'none'" if {"no dates", "no times"} & kinds else ""
            advice = advice or ("pass --step '1d'" if "dates" in kinds else "name the zone, such as --zone 'UTC'")
            found = ", and ".join(f"{quoted(name)} has {kind}" for kind, name in self._kinds.items())
            raise InputError(f"different kinds of time cannot be matched: {found}; {advice}")

    def nanoseconds(self, times: Array) -> Ints:
        name = self._source.clock.name if self._source.clock else ""
        if times.dtype.kind != "f":
            return as_nanoseconds(times, name).view(np.int64)
        if (times % 1).any():
            raise InputError(
                f"column {quoted(name)} has times such as {times[times % 1 > 0][0]}; give their --time-unit"
            )
        self.notes.say(f"{quoted(name)} in ms (--time-unit gives another unit)")
        return times.astype(np.int64) * NANOSECONDS["ms"]

    def ticks(self) -> Iterator[tuple[Array, Floats, Array]]:
        """Pieces of times, values and places among the names."""
        self._changes.require_one_pass()
        self.notes.count("rows put in time order", not self._runs.came_in_order and not self._is_long)
        for columns in self._runs.in_order():
            times, values, streams = Piece(*columns) if self._is_long else Piece(*columns).as_ticks(self._places)
            yield times, values, self._places[streams]

    def timed_ticks(self, step: int) -> Iterator[tuple[Array, Ticks]]:
        """The names, and pieces of ticks in time order. Without a time column, rows are `step` apart."""
        for times, values, streams in self.ticks():
            times = self.nanoseconds(times) if self.is_timed else times.astype(np.int64) * step
            yield self.names, Ticks.of(streams, times, values)

    def steps(self) -> dict[str, Any]:
        """The fields of a table."""
        if self._step and not self.is_timed:
            raise InputError("--step needs a time column; name it with --time")
        times, values = self._spilled(self._gridded()) if self._is_long or self._step else self._one_each()
        opens = None
        if self._hours:
            opens = self._spilled(self._opens(times, self._hours), 1)[0].whole()
        elif times.whole().dtype.kind == "f" and not any((piece != np.floor(piece)).any() for piece in times.pieces()):
            [times] = self._spilled(((piece.astype(np.int64),) for piece in times.pieces()), 1)
        elif self._step and self._step % DAY == 0:
            [times] = self._spilled(((piece.astype("M8[D]"),) for piece in times.pieces()), 1)
        found = {"values": np.asarray(values.whole()), "times": np.asarray(times.whole())}
        return found | {"names": self.names, "zone": self.zone, "opens": opens, "step": self._step}

    def _spilled(self, pieces: Iterable[tuple[Array, ...]], columns: int = 2) -> list[SpillFile]:
        spills = [SpillFile(self._scratch) for _ in range(columns)]
        for piece in pieces:
            for spill, column in zip(spills, piece, strict=True):
                spill.append(column)
        return spills

    def _one_each(self) -> list[SpillFile]:
        """A step for each row."""
        times, values = self._runs.spills if self._runs.came_in_order else self._spilled(self._runs.in_order())
        self.notes.count("rows put in time order", not self._runs.came_in_order)
        if self._changes.has_repeated:
            self.notes.say("an hour that the clocks repeat, taken as it comes")
            if not self._runs.came_in_order:
                self._changes.require_one_pass()
        repeats = sum(int(np.count_nonzero(piece[1:] == piece[:-1])) for piece in times.pieces())
        if not self._runs.came_in_order and 3 * repeats > len(times):
            raise InputError(
                "many times are repeated and out of order, as if there were two tables; delete one, or merge the "
                "rows with a step, such as --step '1s'"
            )
        if not self.is_timed and self.layout.time is None:
            _refuse_totals(values)
        self.notes.count("{count} repeated time{s}, each kept as a step (--step merges them)", repeats)
        return [times, values]

    def _starts(self, times: Array) -> Array:
        if self._step is None:
            return times
        grid = Grid.local(self._step, None)
        return grid.starts(grid.numbers(times.view(np.int64))).view("M8[ns]")

    def _gridded(self) -> Iterator[tuple[Array, Floats]]:
        """Steps and their values. A piece's last step may go on in the next, so it is carried over."""
        series, aggregate = len(self.names), self.layout.aggregate
        if len(self._runs) * series > _LARGEST_SPARSE_GRID:  # It could be too large, so it is worth counting the steps.
            count = sum(1 + np.count_nonzero(np.diff(self._starts(times))) for [times] in self._runs.in_order(1))
            what = f"{count:,} steps of {series:,} series (a longer --step makes fewer)"
            require_room(what, 8 * int(count) * series, self._scratch)
            if not self._step and count * series > max(_LARGEST_SPARSE_GRID, 100 * len(self._runs)):
                raise InputError(
                    f"with each distinct time as a step, {series:,} series would take {8e-9 * count * series:,.1f} GB "
                    "and be almost all gaps; pass --step, such as 1s or 1m"
                )
        carried, last, begun = Ticks.joined([]), None, np.zeros(series, np.bool_)

        def grid(ticks: Ticks, top: int, bottom: int) -> Floats:
            values = on_grid(ticks, ticks.times - top, (bottom - top, series), aggregate)
            if aggregate == "sum":  # Once a series has begun, the sum of no ticks is 0.
                since = np.logical_or.accumulate(~np.isnan(values), axis=0) | begun
                begun[:], values[since & np.isnan(values)] = since[-1], 0
            return values

        for times, values, streams in (piece for piece in self.ticks() if len(piece[0])):
            starts = self._starts(times)
            starts = np.concatenate([starts[:1] if last is None else last, starts])
            is_new = np.append(True, starts[1:] != starts[:-1])
            # The ticks are in order, so their step's number is all the time that they need.
            ticks, starts = Ticks.joined([carried, Ticks.of(streams, np.cumsum(is_new[1:]), values)]), starts[is_new]
            for top in range(0, done := len(starts) - 1, piece_height(series)):
                bottom = min(done, top + piece_height(series))
                yield (
                    starts[top:bottom],
                    grid(ticks.select(slice(*ticks.times.searchsorted([top, bottom]))), top, bottom),
                )
            carried = condensed(ticks.select(slice(ticks.times.searchsorted(done), None)), Grid(1), aggregate)
            carried, last = carried._replace(times=np.zeros_like(carried.times)), starts[-1:]
        yield (np.empty(0), np.empty((0, series))) if last is None else (last, grid(carried, 0, 1))

    def _opens(self, times: SpillFile, hours: Hours) -> Iterator[tuple[Array]]:
        before = CLOSED
        for piece in times.pieces():
            sessions = hours.of_steps(piece.view(np.int64), self._step or 1, self.zone is None)
            yield (opening(sessions, before),)
            before = sessions[-1]


def _shown(times: Array, zone: str | None) -> Array:
    return on_the_clock(times.view(np.int64), zone).view("M8[ns]")


def _refuse_totals(values: SpillFile) -> None:
    """With no time and no word beside it, only its values give a row of totals away."""
    last = np.nan_to_num(values.read(max(0, len(values) - 1), len(values))[..., :8])
    if len(values) > 4 and ((np.abs(last) > 100) | (last % 1 > 0)).any():
        with np.errstate(all="ignore"):
            sums = sum(np.nansum(piece[:, :8], axis=0) for piece in values.pieces())
        if np.allclose(sums / 2, last, rtol=1e-9, atol=0):
            raise InputError("the last row is the sum of the others; delete it, or to keep it pass --time 'none'")
