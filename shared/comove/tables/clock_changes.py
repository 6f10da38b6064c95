"""Times on a wall clock, which skips an hour in spring and repeats one in autumn."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from comove.base.arrays import Array
from comove.base.errors import InputError
from comove.tables.sheets.pieces import Piece

_HALF_HOUR = np.timedelta64(30, "m")


class ClockChanges:
    """The order of the rows tells the two passes of a repeated hour apart. Only a `zone` can place them in UTC."""

    def __init__(self, zone: str | None) -> None:
        self._zone, self._held, self._forward = zone, list[Piece](), 0
        self._last: Array = np.empty(0, "M8[ns]")
        self.has_repeated = self.is_only_repeated = False

    def placed(self, piece: Piece) -> Piece:
        """With a zone: in UTC, less the rows that `repeated` will give."""
        times = np.append(self._last, piece.times)
        changes, self._last = np.diff(times).view(np.int64), times[-1:]
        self._forward, self.is_only_repeated = self._forward + int(np.sign(changes).sum()), False
        if self._zone:
            utc = self._in_utc(piece.times, "null")
            self._held += [piece.select(np.isnat(utc))] if np.isnat(utc).any() else []
            return piece._replace(times=utc).select(~np.isnat(utc))
        back = np.flatnonzero(changes < 0 if self._forward >= 0 else changes > 0)
        if not 0 < len(back) <= len(times) / 4:
            return piece
        # Clocks go back on a weekend night, in the autumn of either hemisphere.
        at, hours = pl.Series(times[back]).dt, times.astype("M8[h]")
        nights = (at.weekday() > 5) & at.hour().is_in([23, 0, 1, 2, 3]) & at.month().is_in([2, 3, 4, 9, 10, 11])
        repeats = (
            nights.to_numpy() & (hours[back] == hours[back + 1]) & (abs(times[back] - times[back + 1]) >= _HALF_HOUR)
        )
        if (streams := piece.streams) is not None:  # Unless it is the next series that starts.
            rows = back[repeats] + 1 - (len(times) - len(streams))
            repeats = np.array([streams[row] in streams[:row] for row in rows[:9]])
        self.has_repeated |= bool(repeats.any())
        self.is_only_repeated = streams is None and self._forward >= 0 and bool(repeats.all())
        return piece

    def require_one_pass(self) -> None:
        if self.has_repeated:
            raise InputError(
                "the times go through an hour twice, as when the clocks go back; name their zone with --zone, "
                "such as Europe/Berlin, or to take them as they are pass --zone 'UTC'"
            )

    def repeated(self) -> Iterator[Piece]:
        if not self._held:
            return
        times, values = (np.concatenate([piece[at] for piece in self._held]) for at in (0, 1))
        streams = None if values.ndim > 1 else np.concatenate([piece[2] for piece in self._held])
        rows = pl.DataFrame({"time": times}).with_columns(stream=0 if streams is None else pl.Series(streams))
        change = pl.col("time").to_physical().diff() * (1 if self._forward >= 0 else -1)
        for key in ([], ["stream"]):
            is_back = (change < 0) | ((change == 0) & (pl.len() == 2) & bool(key))
            backs = is_back.fill_null(False).cum_sum().over(pl.col("time").dt.date(), *key)
            found = rows.select(backs=backs).with_columns(
                most=pl.col("backs").max().over(times.astype("M8[D]").view(np.int64))
            )
            is_later = (found["backs"] == int(self._forward >= 0)).to_numpy()
            utc = np.where(is_later, self._in_utc(times, "latest"), self._in_utc(times, "earliest"))
            if (found["most"] == 1).all() and not np.isnat(utc).any():
                yield Piece(utc, values, streams)
                return
        raise InputError(
            f"the clocks of {self._zone} skip {times[np.isnat(utc).argmax()].astype('M8[s]')}, or show it twice and "
            "the rows' order does not tell which is meant; to take the times as they are, pass --zone 'UTC'"
        )

    def _in_utc(self, times: Array, ambiguous: Any) -> Array:
        placed = pl.Series(times).dt.replace_time_zone(self._zone, ambiguous=ambiguous, non_existent="null")
        return placed.to_numpy()
