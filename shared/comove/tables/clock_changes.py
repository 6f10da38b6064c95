"""Times on a wall clock, which skips an hour in spring and repeats one in autumn."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from comove.base.arrays import Array
from comove.base.errors import InputError
from comove.tables.pieces import Piece

_HALF_HOUR = np.timedelta64(30, "m")


class ClockChanges:
    """The order of the rows tells the two passes of a repeated hour apart. Only a `zone` can place them in UTC."""

    def __init__(self, zone: str | None) -> None:
        self._zone, self._held, self._forward = zone, list[Piece](), 0
        self._last: Array = np.empty(0, "M8[ns]")
        self.has_repeated = self.is_only_repeated = False

    def placed(self, piece: Piece) -> Piece:
        """With a zone: in UTC, less the rows that `repeated` will give."""
        times, streams = np.append(self._last, piece.times), piece.streams
        falls, rises = (np.less(*ends).nonzero()[0] for ends in ((times[1:], times[:-1]), (times[:-1], times[1:])))
        self._last, self._forward = times[-1:], self._forward + len(rises) - len(falls)
        if self._zone:
            utc = self._in_utc(piece.times, "null")
            self._held += [piece.select(np.isnat(utc))] if np.isnat(utc).any() else []
            return piece._replace(times=utc).select(~np.isnat(utc))
        back = falls if self._forward >= 0 else rises
        hours = times[back].astype("M8[h]")
        is_pass = (hours == times[back + 1].astype("M8[h]")) & (abs(times[back] - times[back + 1]) >= _HALF_HOUR)
        rows = back[is_pass] + 1 - (len(times) - len(piece.times))
        # Clocks go back on a weekend night, in the autumn of either hemisphere. Or else it is the next series' start.
        repeats = [
            at.weekday() > 4
            and at.hour in (23, 0, 1, 2, 3)
            and at.month in (2, 3, 4, 9, 10, 11)
            and (streams is None or streams[row] in streams[:row])
            for at, row in zip(hours[is_pass][:99].tolist(), rows, strict=False)
        ]
        self.has_repeated |= any(repeats) and len(back) <= len(times) / 4
        self.is_only_repeated = streams is None and self._forward >= 0 and 0 < sum(repeats) == len(back)
        return piece

    def require_one_pass(self) -> None:
        if self.has_repeated:
            raise InputError(
                "the times go through an hour twice, as when the clocks go back; name their zone with --zone, "
                "such as Europe/Berlin, or to take them as they are pass --zone 'UTC'"
            )

    def repeated(self) -> Iterator[Piece]:
        """The rows that the zone alone could not place. They can be if time goes back once a day, or once a series."""
        if not self._held:
            return
        times, values, *streams = (
            np.concatenate(parts) for parts in zip(*self._held, strict=True) if parts[0] is not None
        )
        rows = pl.DataFrame({"time": times, "day": times.astype("M8[D]"), "stream": streams[0] if streams else 0})
        change = pl.col("time").to_physical().diff() * (1 if self._forward >= 0 else -1)
        for is_back, key in (
            (change < 0, ["day"]),
            ((change < 0) | ((change == 0) & (pl.len() == 2)), ["day", "stream"]),
        ):
            passes = rows.with_columns(passes=is_back.fill_null(False).cum_sum().over(key))
            is_later = passes["passes"].to_numpy() == (self._forward >= 0)
            utc = np.where(is_later, self._in_utc(times, "latest"), self._in_utc(times, "earliest"))
            if (passes.group_by("day").max()["passes"] == 1).all() and not np.isnat(utc).any():
                yield Piece(utc, values, *streams)
                return
        raise InputError(
            f"the clocks of {self._zone} skip {times[np.isnat(utc).argmax()].astype('M8[s]')}, or show it twice and "
            "the rows' order does not tell which is meant; to take the times as they are, pass --zone 'UTC'"
        )

    def _in_utc(self, times: Array, ambiguous: Any) -> Array:
        return pl.Series(times).dt.replace_time_zone(self._zone, ambiguous=ambiguous, non_existent="null").to_numpy()
