"""One monitor's pairs between two shards."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Ints
from comove.base.errors import InputError
from comove.pairs.audit import Audit, audit_due
from comove.pairs.filters.exhaustive import ExhaustiveFilter
from comove.pairs.filters.proposal import Proposal
from comove.pairs.filters.settings import Method
from comove.pairs.hysteresis import Changes, Hysteresis
from comove.windows.keys import NO_KEYS, from_keys, lower_first, places_in, to_keys
from comove_services.config.monitors import Correlation
from comove_services.protocol.messages import BreakReason, PairAlert, PairAlertType, WatchPoint, alert_id
from comove_services.stages.inputs.windows import ShardWindows


class Opened(NamedTuple):
    """An open pair, with the stream of the tile's left shard first."""

    left: str
    right: str
    since: int


class Tile:
    """`watched` are the pairs of the watch list that fall in it."""

    def __init__(
        self,
        monitor: Correlation,
        left: ShardWindows,
        right: ShardWindows,
        opened: list[Opened],
        watched: list[tuple[str, str]],
    ) -> None:
        self._monitor = monitor
        self._watched = watched
        self._windows = left.kept[monitor.name].window, right.kept[monitor.name].window
        self._left, self._right = left.kept[monitor.name].selection, right.kept[monitor.name].selection
        self._filter: ExhaustiveFilter | None = None
        self._audit_due = False
        self.hysteresis = Hysteresis(monitor.settings, *self._windows)
        # When each of the hysteresis's open pairs formed.
        self._since: Ints = NO_KEYS
        self._was_open = NO_KEYS
        if opened:
            try:
                columns = np.array([(self._left.column_of[a], self._right.column_of[b]) for a, b, _ in opened])
            except KeyError as error:
                raise InputError(f"the pairs topic has stream {error}, which steps has not; use a new prefix") from None
            order = np.argsort(keys := self._keys(*columns.T))
            self.hysteresis.open, self._since = keys[order], np.array([pair.since for pair in opened])[order]

    def _keys(self, a: Ints, b: Ints) -> Ints:
        return lower_first(to_keys(a, b)) if self._left is self._right else to_keys(a, b)

    def verify(self, method: Method, proposed: Ints, room: bool, figures: Counter[str]) -> Changes:
        """`proposed` are the keys of slots that a sketch found. Any other method searches the whole tile."""
        settings = self._monitor.settings
        if method == "sketch":
            self._filter = None
            a, b = from_keys(proposed)
            proposal = Proposal(self._keys(self._left.columns[a], self._right.columns[b]))
        else:
            if self._filter is None or self._filter.method != method:
                self._filter = ExhaustiveFilter(settings, method, *self._windows, tracking=True)
            proposal = self._filter.propose(room)
        figures["candidates_total"] += len(proposal.keys)
        self._audit_due = method == "sketch" and audit_due(settings, self._windows[0].next_step - 1)
        self._was_open = self.hysteresis.open
        return self.hysteresis.update(proposal.keys, method, proposal.settled, self._watched_keys()[0])

    def audit(self, figures: Counter[str]) -> None:
        if self._audit_due:
            self._audit_due, audit = False, Audit()
            audit.check(self._monitor.settings, *self._windows, self.hysteresis.open)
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
            lags = self.hysteresis.lags(keys).tolist() if has_lag else [None] * len(keys)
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
        keys, seen = self._watched_keys()
        correlations, lags = self.hysteresis.watched(keys) if seen else (NO_KEYS, NO_KEYS)
        found = dict(
            zip(seen, zip(correlations.round(9).tolist(), lags.tolist(), seen.values(), strict=True), strict=True)
        )
        for pair in self._watched:
            r, lag, direction = found.get(pair, (math.nan, 0, 1))
            if math.isnan(r):
                yield WatchPoint(self._monitor.name, time, *pair, None)
            else:
                yield WatchPoint(self._monitor.name, time, *pair, r, direction * lag if self._monitor.max_lag else None)

    def _watched_keys(self) -> tuple[Ints, dict[tuple[str, str], int]]:
        """For the pairs whose streams are both here: keys, and -1 where a key has them the other way round."""
        columns, seen = [], {}
        for pair in self._watched:
            for direction, (a, b) in ((1, pair), (-1, pair[::-1])):
                left, right = self._left.column_of.get(a, -1), self._right.column_of.get(b, -1)
                if min(left, right) >= 0 and (self._left is not self._right or left < right):
                    columns.append((left, right))
                    seen[pair] = direction
        return to_keys(*np.array(columns).T) if columns else NO_KEYS, seen
