"""Each kind of monitor's evidence, summed over a group and held against that group's own past."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.base.wording import with_and
from comove.discords import KINDS
from comove_services.config.monitors import Correlation, Discord, Entropy
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import RISE_UNIT, AlertsHeader, AlertSummary
from comove_services.protocol.messages import DriftAlert
from comove_services.stages.digest.groups import FAR, Groups, own_group
from comove_services.stages.digest.incidents import Finding, ranked, shortened, some_streams

# How far evidence must stand out, as `Baseline.excess`. `benchmarks.incidents` cross-validates those of discords.
WARNING, CRITICAL = 1.4, 5.4
_PAIRS_WARNING, _PAIRS_CRITICAL = 5.0, 15.0
_DRIFT_CRITICAL = 6.0
# The steps over which discords are summed, and for which they keep an incident open.
_SPAN, HOLD = 3, 16
# The peaks that are kept, that are needed, and below which the highest counts and not the median.
_PEAKS, _LEAST_PEAKS, _SURE_PEAKS = 32, 2, 6
_SHOWN = 3
# The share of a group that must gain a pair, or lose a long-lived one.
_FORMED_SHARE, _BROKEN_SHARE = 0.1, 0.05
# Pairs change again as an event leaves the window. For so many windows, that is no news.
_ECHO = 2
_KIND_WORDS = {"spike": "jumped", "shape": "took an odd shape", "level": "moved to a new level", "flat": "went flat"}


class Baseline:
    """What is usual for each group: the median of its highest amounts in the latest stretches."""

    def __init__(self, name: str, groups: Groups) -> None:
        self._groups = groups
        self._peaks, self._peak, self._usual = f"{name}.peaks", f"{name}.peak", f"{name}.usual"
        groups.add_column(self._peaks, np.nan, np.float32, _PEAKS)
        groups.add_column(self._peak, np.nan, np.float32)
        groups.add_column(self._usual, np.nan, np.float32)

    def excess(self, amounts: Floats) -> Floats:
        """For steps by groups. A sum of rare events varies by its square root. NaN for a group that is warming up."""
        groups = self._groups
        np.fmax(groups[self._peak], amounts.max(axis=0), out=groups[self._peak])
        usual = groups[self._usual].astype(np.float64)
        return (amounts - usual) / np.sqrt(1 + usual)

    def close_stretch(self, active: Flags, grown: Flags) -> None:
        peaks, peak = self._groups[self._peaks], self._groups[self._peak]
        peaks[grown], self._groups[self._usual][grown] = np.nan, np.nan
        rows = np.flatnonzero(active & ~np.isnan(peak))
        peaks[rows] = np.column_stack([peaks[rows, 1:], peak[rows]])
        peak[:] = np.nan
        ordered = np.sort(peaks[rows], axis=1)
        known = np.count_nonzero(~np.isnan(ordered), axis=1)
        # A short past is less sure, and young streams' scores jump together as each length comes into use.
        usual = ordered[np.arange(len(rows)), np.where(known < _SURE_PEAKS, known - 1, known // 2)] + 1 / known
        self._groups[self._usual][rows] = np.where(known >= _LEAST_PEAKS, usual, np.nan)


class Rises(NamedTuple):
    """By how much each of these streams' scores rose at a step."""

    steps: Ints
    amounts: Ints
    kinds: Ints
    streams: Array

    def select(self, wanted: Array) -> "Rises":
        return Rises(*(column[wanted] for column in self))


def _places_by_row(rows: Ints) -> Callable[[int], Ints]:
    """Sorted once, since thousands of groups may stand out in one step."""
    order = np.argsort(rows, kind="stable")
    ordered = rows[order]
    return lambda row: order[slice(*ordered.searchsorted([row, row + 1]))]


def _summed(rises: Rises, rows: Ints, first: int, shape: tuple[int, int]) -> Floats:
    """Steps by groups, each over `_SPAN` steps. The largest rise counts up to 1 less, since noise gives lone ones."""
    sums, largest = np.zeros((2, shape[0] + 2 * _SPAN, shape[1]), np.int64)
    for delay in range(_SPAN):
        places = rises.steps - first + _SPAN + delay, rows
        np.add.at(sums, places, rises.amounts)
        np.maximum.at(largest, places, rises.amounts)
    return np.divide(sums - np.minimum(largest, RISE_UNIT), RISE_UNIT)[_SPAN:-_SPAN]


class DiscordEvidence:
    def __init__(self, monitor: Discord, groups: Groups, saved: list[list[Any]] | None) -> None:
        self._monitor, self._groups = monitor, groups
        self.baseline = Baseline(f"discords.{monitor.name}", groups)
        steps, amounts, kinds, streams = saved or [[]] * 4
        self._recent = Rises._make([*np.array([steps, amounts, kinds], np.int64), np.array(streams, object)])

    def snapshot(self) -> list[list[Any]]:
        return [column.tolist() for column in self._recent]

    def follow(self, first: int, times: Ints, blocks: Sequence[Block[AlertsHeader]]) -> Iterator[Finding]:
        groups, parts, end = self._groups, [self._recent], first + len(times)
        for block in blocks:
            if (array := block.arrays.get(self._monitor.name)) is not None:
                steps, amounts, kinds, places = array[slice(*np.searchsorted(array[:, 0], [first, end]))].T
                names = np.array([block.header.streams[place] for place in places.tolist()], object)
                parts.append(Rises(steps, amounts, kinds, names))
        rises = Rises(*map(np.concatenate, zip(*parts, strict=True)))
        rows = groups.rows_of(rises.streams, self._monitor)
        known = (rows >= 0) & (rises.steps > first - _SPAN)
        rises, rows = rises.select(known), rows[known]
        self._recent = rises.select(rises.steps > end - _SPAN)
        excess = self.baseline.excess(_summed(rises, rows, first, (len(times), len(groups))))
        excess *= self._monitor.sensitivity
        places_of = _places_by_row(rows)
        for index, row in np.argwhere(excess > WARNING).tolist():
            step, own = first + index, rises.select(places_of(row))
            own = own.select((own.steps <= step) & (own.steps > step - _SPAN))
            yield self._finding(step, int(times[index]), row, own, excess[index, row] > CRITICAL)

    def _finding(self, step: int, time: int, row: int, rises: Rises, critical: bool) -> Finding:
        streams: dict[str, float] = {}
        kinds: dict[str, str] = {}
        for amount, kind, stream in sorted(zip(*(column.tolist() for column in rises[1:]), strict=True)):
            streams[stream], kinds[stream] = streams.get(stream, 0) + amount / RISE_UNIT, KINDS[kind]
        group, hold = self._groups.labels[row], max(HOLD, self._monitor.length or 0)
        names, shared = shortened(ranked(streams, _SHOWN), group)
        by_kind = defaultdict(list)
        for stream, name in names.items():
            by_kind[_KIND_WORDS[kinds[stream]]].append(name)
        leaders = "; ".join(f"{with_and(some)} {words}" for words, some in by_kind.items())
        count = some_streams(len(streams), int(self._groups["size"][row]))
        sentence = f"In {{group}}, {count} did something unusual: {leaders}{shared}."
        return Finding(step, time, group, "discords", critical, sentence, streams, self._monitor.name, hold)


def _hold(monitor: Correlation | Entropy) -> int:
    """An event takes a part of the window to unfold."""
    return max(HOLD, monitor.window // 2, 2 * monitor.every)


class PairEvidence:
    """The streams that have lately lost a long-lived pair, or else those that have gained any pair."""

    def __init__(self, monitor: Correlation, formed: bool, groups: Groups, saved: dict[str, list[int]] | None) -> None:
        self.monitor, self.formed, self._groups = monitor, formed, groups
        self.baseline = Baseline(f"{'formed' if formed else 'broken'}.{monitor.name}", groups)
        groups.add_column(f"pairs.{monitor.name}.found_at", -FAR, np.int64)
        # Each stream's last such step, and its pairs since it last had none for a while.
        self._recent = saved or {}

    def snapshot(self) -> dict[str, list[int]]:
        return self._recent

    def follow(self, step: int, time: int, changed: Counter[str]) -> Iterator[Finding]:
        monitor, groups, oldest = self.monitor, self._groups, step - self.monitor.window // 16
        recent = self._recent = {stream: last for stream, last in self._recent.items() if last[0] >= oldest}
        recent |= {stream: [step, count + recent.get(stream, [0, 0])[1]] for stream, count in changed.items()}
        rows = groups.rows_of(recent, monitor)
        counts = np.bincount(rows[rows >= 0], minlength=len(groups))
        [excess] = self.baseline.excess(counts[None].astype(np.float64))
        found_at, hold = groups[f"pairs.{monitor.name}.found_at"], _hold(monitor)
        names, places_of = list(recent), _places_by_row(rows)
        for row in np.flatnonzero(excess > _PAIRS_WARNING).tolist() if changed else ():
            size = int(groups["size"][row])
            # Streams that join, or that come back, form their pairs a window later.
            explained = self.formed and groups["joined_at"][row] >= step - monitor.history
            few = counts[row] < size * (_FORMED_SHARE if self.formed else _BROKEN_SHARE)
            if few or explained or hold < step - found_at[row] <= _ECHO * monitor.window:
                continue
            found_at[row] = step
            streams = {names[at]: recent[names[at]][1] / int(counts[row]) for at in places_of(row).tolist()}
            what = "began to move with others" if self.formed else "stopped moving with long-time peers"
            count = some_streams(int(counts[row]), size)
            leaders, shared = shortened(ranked(streams, _SHOWN), groups.labels[row])
            sentence = f"In {{group}}, {count} {what}, led by {with_and(list(leaders.values()))}{shared}."
            critical = excess[row] > _PAIRS_CRITICAL
            yield Finding(step, time, groups.labels[row], "pairs", critical, sentence, streams, monitor.name, hold)


def drift_finding(step: int, alert: DriftAlert, monitor: Correlation, groups: Groups) -> Finding:
    """A watched pair has been held against its own past already, and someone has asked to hear of it."""
    first, second = groups.rows_of([alert.a, alert.b], monitor).tolist()
    group, size = groups.labels[first] if first == second >= 0 else own_group(monitor), alert.z or 0
    levels = f"r is {alert.correlation:.2f}, from a usual {alert.usual:.2f}"
    sentence = f"In {{group}}, {alert.a} and {alert.b} stopped moving as they used to: {levels}."
    streams, critical = dict.fromkeys([alert.a, alert.b], size), size >= _DRIFT_CRITICAL
    return Finding(step, alert.ts, group, "pairs", critical, sentence, streams, monitor.name, _hold(monitor))


def entropy_finding(alert: AlertSummary, monitor: Entropy, groups: Groups) -> Finding:
    """An entropy alert has been held against its monitor's past already."""
    fell = alert.type == "entropy.fall"
    what = "began to move as one: entropy fell" if fell else "stopped moving together: entropy rose"
    levels = " to {:.1f} bits, from a usual {:.1f} to {:.1f}".format(*alert.levels) if alert.levels else ""
    streams = {stream: 0.001 / rank for rank, stream in enumerate(alert.streams, 1)}
    sentence = f"In {{group}}, streams {what}{levels}."
    entropy, low, high = alert.levels or (0, 0, 0)
    group, critical = groups.holding(monitor), entropy < low / 2 or entropy > 2 * high + 1
    return Finding(alert.step, alert.ts, group, "entropy", critical, sentence, streams, monitor.name, _hold(monitor))
