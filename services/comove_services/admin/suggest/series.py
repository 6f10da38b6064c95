"""What a sample of ticks says of the step, of which streams are counters, and of their labels."""

import fnmatch
import glob
import re
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from comove.base.arrays import Array, Flags, Ints
from comove.base.errors import InputError
from comove.base.units import DAY, SECOND
from comove.tables.steps import Ticks, number_steps, on_grid, parse_duration
from comove.tables.wandering import suitable_transform
from comove.windows.transforms import Transform
from comove_services.config.incidents import labels_in

_ROUND = [
    parse_duration("step", text)
    for text in "10ms 100ms 1s 2s 5s 10s 15s 30s 1m 2m 5m 10m 15m 30m 1h 2h 4h 6h 12h 1d 1w".split()  # noqa: SIM905
]
# Changes that are taken over only a few uneven ticks hardly correlate.
_UNEVEN_TICKS_A_STEP = 20
# Quotes that often repeat their price are snapshots of uneven trades, however evenly they come.
_MOST_REPEATS, _STEP_FOR_QUOTES = 0.2, 60 * SECOND
_FEWEST_RISES, _JUDGED_STREAMS = 8, 200
_BY_NAME = re.compile(r"[^{]*_(total|count|sum|bucket)(\{.*)?", re.DOTALL)
_HOSTS = ("host", "host.name", "hostname", "k8s.pod.name", "pod", "instance", "node", "service.name", "device")


@dataclass
class Findings:
    """`counters` are patterns, which match so many streams. `others` is the transform for the rest."""

    step: int
    is_even: bool
    counters: list[str]
    counter_streams: int
    others: Transform
    label: str | None


def findings_in(names: Array, ticks: Ticks) -> Findings:
    """The ticks are in time order."""
    streams, times, values, *_ = ticks.select(np.argsort(ticks.streams, kind="stable"))
    follows = streams[1:] == streams[:-1]
    owners, gaps, changes = streams[1:][follows], np.diff(times)[follows], np.diff(values)[follows]
    step, is_even = _step(owners[gaps > 0], gaps[gaps > 0])
    rises = np.bincount(owners[changes > 0], minlength=len(names))
    # A counter that starts again falls by most of its value.
    falls = np.bincount(owners[(changes < 0) & (-changes < values[:-1][follows] / 2)], minlength=len(names))
    resets = np.bincount(owners[changes < 0], minlength=len(names))
    can_be = (falls == 0) & (resets <= 1 + rises // 50)
    can_be[streams[values < 0]] = False
    is_named = np.array([bool(_BY_NAME.fullmatch(name)) for name in names])
    patterns, is_counter = _counters(names.tolist(), can_be, can_be & (is_named | (rises >= _FEWEST_RISES)))
    # A rate is a level, and so it is compared with the others' levels.
    others = "none" if patterns else _transform(ticks, len(names), step)
    if others == "returns" and step <= SECOND and np.count_nonzero(changes == 0) > _MOST_REPEATS * len(changes):
        step, is_even = _STEP_FOR_QUOTES, False
    return Findings(step, is_even, patterns, int(is_counter.sum()), others, _label(names.tolist()))


def _step(owners: Array, gaps: Ints) -> tuple[int, bool]:
    """One in which nine streams in ten usually have a tick, and whether their ticks are evenly spaced."""
    if not len(gaps):
        raise InputError("no stream has ticks at two times, so the step is unknown: take a longer sample")
    order = np.lexsort((gaps, owners))
    _, firsts, counts = np.unique(owners[order], return_index=True, return_counts=True)
    medians = gaps[order][firsts + (counts - 1) // 2]
    usual = int(np.quantile(medians, 0.9, method="lower"))
    is_even = bool(np.mean(np.abs(gaps[order] / np.repeat(medians, counts) - 1) < 0.1) > 0.7) or usual >= DAY
    if is_even and abs(usual - (whole := round(usual / SECOND) * SECOND)) < usual / 20 and usual < DAY / 2:
        return next((step for step in _ROUND if abs(step - usual) < usual / 50), whole), True
    least = 0.9 * usual * (1 if is_even else _UNEVEN_TICKS_A_STEP)
    return next((step for step in _ROUND if step >= min(least, max(DAY, 0.9 * usual))), _ROUND[-1]), is_even


def _family(name: str) -> str:
    """A pattern for the streams that are one measurement of different things."""
    if "{" in name:
        return glob.escape(name.partition("{")[0]) + "{*"
    if telegraf := re.fullmatch(r"([^=]*?\.)[^.=]+=.*(\.[^.]+)", name):
        return "*".join(map(glob.escape, telegraf.groups()))
    return "*".join(map(glob.escape, re.split(r"\d+", name)))


def _counters(names: list[str], can_be: Flags, is_sure: Flags) -> tuple[list[str], Flags]:
    """A family is taken as a whole, so that its idle streams and those still to come are counters too."""
    families = defaultdict(list)
    for stream, name in enumerate(names):
        families[_family(name)].append(stream)
    patterns, is_counter, never = set(), np.zeros_like(is_sure), [names[each] for each in np.flatnonzero(~can_be)]
    for family, members in families.items():
        if not (sure := [stream for stream in members if is_sure[stream]]):
            continue
        if len(sure) > 4 * len(fnmatch.filter(never, family)):
            patterns.add(family)
            is_counter[members] = True
        elif not labels_in(names[members[0]]):
            patterns |= {glob.escape(names[stream]) for stream in sure}
            is_counter[sure] = True
    totals = {pattern for pattern in patterns if "_total" in pattern}
    if totals and not any("_total" in names[stream] for stream in np.flatnonzero(~is_counter)):
        patterns = patterns - totals | {"*_total*"}
    return sorted(patterns), is_counter


def _transform(ticks: Ticks, count: int, step: int) -> Transform:
    stride = 1 + count // _JUDGED_STREAMS
    some = ticks.select(ticks.streams % stride == 0)
    starts, rows = number_steps(some.times, step)
    some = some._replace(streams=some.streams // stride)
    return suitable_transform(on_grid(some, rows, (len(starts), count // stride + 1), "last"))


def _label(names: list[str]) -> str | None:
    """One that most streams have, and that says which machine they are of."""
    sampled = names[:: 1 + len(names) // 1000]
    counts = Counter(key for name in sampled for key in labels_in(name))
    return next((key for key in _HOSTS if 2 * counts[key] > len(sampled)), None)
