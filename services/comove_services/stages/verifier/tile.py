"""One monitor's pairs between two shards."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from comove.base.arrays import Ints
from comove.pairs.audit import Audit
from comove.pairs.filters.against import candidates_across
from comove.pairs.filters.proposal import Request
from comove.pairs.hysteresis import Changes, Hysteresis
from comove.windows.keys import NO_KEYS, from_keys, lower_first, places_in, to_keys
from comove_services.config.monitors import Correlation
from comove_services.protocol.messages import BreakReason, PairAlert, PairAlertType, WatchPoint, alert_id
from comove_services.stages.inputs.windows import ShardWindows
from comove_services.stages.verifier.restored import Restored


class Tile:
    """`watched` are the pairs of the watch list that fall in it."""

    def __init__(
        self, monitor: Correlation, left: ShardWindows, right: ShardWindows, watched: list[tuple[str, str]]
    ) -> None:
        self._monitor = monitor
        self._watched = watched
        # The watched pairs whose streams are both here, with -1 for one whose first stream is in the right shard.
        self._directions: dict[tuple[str, str], int] = {}
        self._kept = ours, theirs = left.kept[monitor.name], right.kept[monitor.name]
        self._left, self._right = ours.selection, theirs.selection
        self.hysteresis = Hysteresis(monitor.settings, ours.window, theirs.window)
        self._engine = self.hysteresis.engine
        # When each of the hysteresis's open pairs formed.
        self._since: Ints = NO_KEYS
        self._was_open = NO_KEYS

    def restore(self, restored: Restored) -> int:
        """Open these pairs, and give the number left out for naming a stream that the monitor does not have."""
        a, b = restored.columns(self._left, self._right)
        known = (a >= 0) & (b >= 0)
        order = np.argsort(keys := self._keys(a[known], b[known]))
        self.hysteresis.open, self._since = keys[order], restored.since[known][order]
        return len(known) - len(keys)

    def _keys(self, a: Ints, b: Ints) -> Ints:
        return lower_first(to_keys(a, b)) if self._left is self._right else to_keys(a, b)

    def verify(self, request: Request, proposed: Ints | None, figures: Counter[str]) -> Changes:
        """`proposed` are the keys of slots that the grid-partitioners found. Without them, it filters the tile."""
        keys = None
        if proposed is not None:
            a, b = from_keys(proposed)
            keys = self._keys(self._left.columns[a], self._right.columns[b])
        if self._monitor.against:
            left, right = self._kept
            keys = candidates_across(self._monitor.settings, left.window, right.window, (left.against, right.against))
            request = Request("exact")
        if self._watched:
            self._locate_watched()
        self._was_open = self.hysteresis.open
        changes = self.hysteresis.update(request, keys)
        figures["candidates_total"] += self._engine.candidates
        return changes

    def audit(self, figures: Counter[str]) -> None:
        self._engine.audit(audit := Audit())
        if audit.windows:
            figures.update(audit_pairs_total=audit.pairs, audit_found_total=audit.found)

    def alerts(self, changes: Changes, time: int, initial: bool) -> Iterator[PairAlert]:
        if not len(changes.formed) + len(changes.fell) + len(changes.sat_out):
            return
        name, was_open, were_since = self._monitor.name, self._was_open, np.append(self._since, time)
        self._since = were_since[places_in(was_open, self.hysteresis.open)]
        groups: list[tuple[PairAlertType, BreakReason | None, Ints, Sequence[float | None]]] = [
            ("pair.broken", "sat-out", changes.sat_out, [None] * len(changes.sat_out)),
            ("pair.broken", "fell", changes.fell, changes.fell_r.round(9).tolist()),
            ("pair.formed", None, changes.formed, changes.formed_r.round(9).tolist()),
        ]
        for kind, reason, keys, correlations in groups:
            has_lag = self._monitor.max_lag and reason != "sat-out"
            lags = self._engine.verifier.lags(keys).tolist() if has_lag else [None] * len(keys)
            formed = were_since[np.searchsorted(was_open, keys)].tolist() if reason else [None] * len(keys)
            sides = (side.tolist() for side in from_keys(keys))
            for left, right, r, lag, since in zip(*sides, correlations, lags, formed, strict=True):
                a, b = str(self._left.names[left]), str(self._right.names[right])
                if b < a:
                    a, b, lag = b, a, lag and -lag
                yield PairAlert(
                    alert_id(kind, name, time, a, b), kind, name, time, a, b, r, initial, reason, lag, since
                )

    def watch(self, time: int) -> Iterator[WatchPoint]:
        correlations, lags = self._engine.watch.results(two_pass=True)
        results = zip(correlations.round(9).tolist(), lags.tolist(), strict=True)
        found = dict(zip(self._directions, results, strict=True))
        for pair in self._watched:
            r, lag = found.get(pair, (math.nan, 0))
            if math.isnan(r):
                yield WatchPoint(self._monitor.name, time, *pair, None)
            else:
                lag *= self._directions[pair]
                yield WatchPoint(self._monitor.name, time, *pair, r, lag if self._monitor.max_lag else None)

    def _locate_watched(self) -> None:
        """Streams come and go, and their columns with them."""
        columns, self._directions = [], {}
        for pair in self._watched:
            direction = 1 if pair[0] in self._left.column_of else -1
            a, b = pair[::direction]
            if a in self._left.column_of and b in self._right.column_of:
                columns.append((self._left.column_of[a], self._right.column_of[b]))
                self._directions[pair] = direction
        self._engine.watch.set(np.array(columns, np.int64).reshape(-1, 2))
